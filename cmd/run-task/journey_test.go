package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"

	"github.com/gridexec/gridexec/cmd/run-task/internal/cli"
	"github.com/gridexec/gridexec/cmd/run-task/internal/top"
	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/internal/proc"
	"github.com/gridexec/gridexec/internal/testkit/e2e"
	"github.com/gridexec/gridexec/internal/testkit/lab"
)

const patience = time.Minute

func TestMain(m *testing.M) {
	testscript.Main(e2e.WithOwnIndex{M: m}, map[string]func(){
		"run-task":     main,
		"run-task-top": func() { os.Exit(cli.Top(os.Args[1:], top.Show)) },
	})
}

func TestJourneys(t *testing.T) { journeys(t, "never") }

func TestJourneysBehindAFront(t *testing.T) {
	if testing.Short() {
		t.Skip("-short runs the journeys once")
	}
	journeys(t, "always")
}

// hold is a task that runs until it is let go, or its test's directory is gone.
const hold = `#!/bin/sh
echo $$ >"$WORK/$1.pid"
echo "$1" >>"$WORK/started"
until [ -e "$WORK/go" ] || [ ! -e "$WORK/started" ]; do sleep 0.05; done
`

func journeys(t *testing.T, front string) {
	// Written before any process starts, since a program that another holds open for writing cannot run.
	bin := t.TempDir()
	if err := os.WriteFile(filepath.Join(bin, "hold"), []byte(hold), 0o700); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", env.Getenv("PATH")+":"+bin)
			env.Setenv("GRIDEXEC_FRONT", front)
			env.Setenv("RUN_TASK_SITE_CONFIG", "") // leaves out this machine's own file
			// Otherwise auto takes an unconfigured Slurm for a cluster whenever its probe is slow.
			env.Setenv("SLURM_CONF", filepath.Join(bin, "absent.conf"))
			env.Setenv("XDG_STATE_HOME", filepath.Join(bin, "state", filepath.Base(env.WorkDir)))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("CHECKOUT", lab.Root())
			env.Setenv("WAIT_NOTICE", e2e.WaitNotice)
			env.Values[jobsKey{}] = map[string]*job{}
			return nil
		},
		Condition: func(name string) (bool, error) {
			holds, known := map[string]bool{"root": os.Geteuid() == 0, "front": front == "always"}[name]
			if !known {
				return false, errors.New("unknown condition")
			}
			return holds, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "unhurried": unhurried, "start": start, "signal": signal, "finish": finish, "await": await, "gone": gone,
		},
	})
}

type jobsKey struct{}

// job is a program in a process group of its own, as under an interactive shell.
type job struct {
	*exec.Cmd
	done chan struct{}
}

func jobs(ts *testscript.TestScript) map[string]*job { return ts.Value(jobsKey{}).(map[string]*job) }

// exits STATUS PROGRAM ARG... is exec with the exact exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, not %s", status, args[0])
	}
}

// withoutWaitNotices leaves out the lines that say why a command is taking long, if it has taken long.
func withoutWaitNotices(output string, began time.Time) string {
	if time.Since(began) < defaults.Patience {
		return output
	}
	return e2e.WithoutWaitNotices(output)
}

// unhurried PROGRAM ARG... is exec for a command whose whole standard error is compared. It applies withoutWaitNotices.
func unhurried(ts *testscript.TestScript, _ bool, args []string) {
	began := time.Now()
	ts.Check(ts.Exec(args[0], args[1:]...))
	stdout, stderr := ts.ReadFile("stdout"), ts.ReadFile("stderr")
	_, _ = ts.Stdout().Write([]byte(stdout))
	_, _ = ts.Stderr().Write([]byte(withoutWaitNotices(stderr, began)))
}

// start NAME PROGRAM ARG... runs a job whose output goes to NAME.out and NAME.err.
func start(ts *testscript.TestScript, _ bool, args []string) {
	j := &job{exec.Command(args[1], args[2:]...), make(chan struct{})}
	j.Dir, j.SysProcAttr = ts.MkAbs("."), &syscall.SysProcAttr{Setpgid: true}
	for _, name := range []string{"PATH", "WORK", "GRIDEXEC_FRONT", "GORACE", "GOCOVERDIR", "RUN_TASK_SITE_CONFIG", "SLURM_CONF", "XDG_STATE_HOME"} {
		j.Env = append(j.Env, name+"="+ts.Getenv(name))
	}
	stdout, err := os.Create(ts.MkAbs(args[0] + ".out"))
	ts.Check(err)
	defer stdout.Close()
	stderr, err := os.Create(ts.MkAbs(args[0] + ".err"))
	ts.Check(err)
	defer stderr.Close()
	j.Stdout, j.Stderr = stdout, stderr
	ts.Check(j.Start())
	go func() {
		_ = j.Wait() // finish reads the status
		close(j.done)
	}()
	ts.Defer(func() { _ = j.Process.Kill() })
	jobs(ts)[args[0]] = j
}

// signal NAME SIGNAL sends it to the job's whole group, as a terminal does.
func signal(ts *testscript.TestScript, _ bool, args []string) {
	pid := jobs(ts)[args[0]].Process.Pid
	var children []int
	if args[1] == "KILL" && ts.Getenv("GRIDEXEC_FRONT") == "always" {
		children = proc.Children(pid) // a front's child ends itself a moment later
	}
	ts.Check(syscall.Kill(-pid, unix.SignalNum("SIG"+args[1])))
	for _, child := range children {
		awaitEnd(ts, child)
	}
}

// finish NAME STATUS waits for a job, and makes its output that of the last command. Death by a signal is -1.
func finish(ts *testscript.TestScript, _ bool, args []string) {
	j, status := jobs(ts)[args[0]], "none yet"
	select {
	case <-j.done:
		status = strconv.Itoa(j.ProcessState.ExitCode())
	case <-time.After(patience):
	}
	stdout, stderr := ts.ReadFile(args[0]+".out"), ts.ReadFile(args[0]+".err")
	if status != args[1] {
		ts.Fatalf("exit status %s, not %s\n%s\n%s", status, args[1], stdout, stderr)
	}
	_, _ = ts.Stdout().Write([]byte(stdout))
	_, _ = ts.Stderr().Write([]byte(stderr))
}

// await PATTERN FILE, or await PATTERN run-task ARG..., waits until that file or output matches.
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	eventually(ts, func() (bool, string) {
		text, _ := os.ReadFile(ts.MkAbs(args[1]))
		if args[1] == "run-task" {
			cmd := exec.Command(args[1], args[2:]...)
			cmd.Dir, cmd.Env = ts.MkAbs("."), append(os.Environ(), "XDG_STATE_HOME="+ts.Getenv("XDG_STATE_HOME"))
			text, _ = cmd.CombinedOutput()
		}
		return pattern.Match(text), string(text)
	})
}

// gone NAME... checks that these held tasks are no longer running.
func gone(ts *testscript.TestScript, _ bool, args []string) {
	for _, name := range args {
		pid, err := strconv.Atoi(strings.TrimSpace(ts.ReadFile(name + ".pid")))
		ts.Check(err)
		awaitEnd(ts, pid)
	}
}

func awaitEnd(ts *testscript.TestScript, pid int) {
	eventually(ts, func() (bool, string) {
		stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		return syscall.Kill(pid, 0) != nil || slices.Contains(strings.Fields(string(stat)), "Z"), string(stat)
	})
}

func eventually(ts *testscript.TestScript, check func() (ok bool, seen string)) {
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		ok, seen := check()
		if ok {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("still not so after %v; last seen:\n%s", patience, seen)
		}
	}
}
