package longrun_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/internal/testkit/e2e"
	"github.com/gridexec/gridexec/internal/testkit/lab"
	"github.com/gridexec/gridexec/internal/testkit/shim"
)

func TestOwnersInJobsOfTheirOwn(t *testing.T) {
	t.Parallel()
	cluster := lab.Slurm(t, lab.SlurmOptions{Nodes: 1, Set: []string{
		"PartitionName=brief Nodes=ALL MaxTime=5",
	}})
	for name, behaviour := range map[string]func(*testing.T, login){
		"one hands over to the next":                handover,
		"owners that are killed end the chain":      killedOwners,
		"a signal to an owner cancels no task":      signalledOwner,
		"a signal with no successor is told":        signalWithNoSuccessor,
		"a signal before the takeover is told":      signalBeforeTakeover,
		"an early successor's end is not the run's": earlySuccessor,
		"the limit on failures outlasts an owner":   failuresAcrossOwners,
		"a cancel between owners ends the run":      cancelBetweenOwners,
		"a resume takes a queued owner's place":     resumeBetweenOwners,
		"runs and a twin name a queued owner":       namedBetweenOwners,
		"a job that is refused submits no task":     refusedOwner,
		"owners that fill the queue are named":      ownersFillTheQueue,
		"nodes that cannot submit stop the chain":   nodesCannotSubmit,
		"nodes that lack sbatch say so":             nodesLackTheCommands,
		"root's cancel runs no user's hook":         cancelByRoot,
		"nodes that lack the program end the chain": nodesLackTheProgram,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			behaviour(t, newLogin(t, cluster))
		})
	}
}

// detachToJob starts the tasks of the file "tasks" in the run "run". The run's end is noted in the file "ends".
func (l login) detachToJob(status int, flags ...string) *e2e.Process {
	return l.Run(l.t, status, slices.Concat([]string{
		"batch", "--detach=job", "--workdir=run", "--poll=1s", `--on-end=echo "$GRIDEXEC_EXIT_STATUS $(cat)" >>ends`,
	}, flags, []string{"tasks"})...)
}

var tookOver = regexp.MustCompile(`job (\S+) owns the run, as pid (\d+)`)

// awaitOwner returns the job and the process of the run's nth owner in a job, once that has queued a successor.
func (l login) awaitOwner(n int) (job string, pid int) {
	e2e.Await(l.t, fmt.Sprint("owner ", n), func() bool { return strings.Count(l.read("run/owner.log"), "is queued to own") >= n })
	owner := tookOver.FindAllStringSubmatch(l.read("run/owner.log"), -1)[n-1]
	pid, err := strconv.Atoi(owner[2])
	require.NoError(l.t, err)
	return owner[1], pid
}

// jobs lists those of this login that are in one of these states.
func (l login) jobs(states string) (lines []string) {
	for line := range strings.Lines(l.slurm.Run(l.t, "squeue", "-h", "-t", states, "-O", "JobID,Name:60,StdOut:300")) {
		if strings.Contains(line, l.Dir+"/") {
			lines = append(lines, line)
		}
	}
	return lines
}

// awaitEnd returns what --on-end was told, once no job is left.
func (l login) awaitEnd() string {
	e2e.Await(l.t, "the end of all jobs", func() bool { return l.jobs("pending,running,completing") == nil })
	return l.read("ends")
}

// processesOutsideJobs lists the run-task processes in this login's directory, or that name it, that no job holds.
func (l login) processesOutsideJobs() (found []string) {
	procs, err := filepath.Glob("/proc/[0-9]*")
	require.NoError(l.t, err)
	for _, proc := range procs {
		program, _ := os.Readlink(proc + "/exe") // it may have ended
		cwd, _ := os.Readlink(proc + "/cwd")
		line, _ := os.ReadFile(proc + "/cmdline")
		env, _ := os.ReadFile(proc + "/environ")
		ours := cwd == l.Dir || strings.Contains(string(line), l.Dir)
		if program == e2e.Binary(l.t) && ours && len(env) > 0 && !strings.Contains(string(env), "SLURM_JOB_ID=") {
			found = append(found, string(line))
		}
	}
	return found
}

func handover(t *testing.T, l login) {
	l.write("tasks", `echo a >>starts; until [[ -e go || ! -e starts ]]; do sleep 0.3; done
echo cancelled >>starts
echo b >>starts; env >env; exit 3
`)
	l.Env = append(l.Env, "TOOL=loaded", "SBATCH_MEM_PER_CPU=7")
	said := l.detachToJob(0, "--owner-time=1m", "--owner-mem=321M", "--queue-size=1", "--on-failure=cat >>failures; env >hook-env")
	assert.Equal(t, "run\n", said.Output())
	assert.Empty(t, l.processesOutsideJobs())
	wait := l.Start(t, "wait", "--workdir=run")
	first, _ := l.awaitOwner(1)
	assert.Contains(t, said.Errors(), "detached to job "+first)
	assert.Regexp(t, `owned by .*, in job `+first, l.Run(t, 0, "status", "--workdir=run").Output())
	l.Run(t, 0, "cancel", "--workdir=run", "#2")

	second, _ := l.awaitOwner(2)
	assert.Contains(t, l.read("run/owner.log"), "handing over to job "+second)
	assert.Empty(t, l.read("ends"))
	l.write("go", "")
	wait.Ends(1)
	assert.Regexp(t, `^1 3 tasks: 1 succeeded, 1 failed, 1 cancelled`, l.awaitEnd())
	assert.Equal(t, 1, strings.Count(l.read("ends"), "3 tasks:"))
	assert.Equal(t, 1, strings.Count(l.read("failures"), "failed (exit 3)"))
	assert.Equal(t, "a\nb\n", l.read("starts"))
	assert.Len(t, tookOver.FindAllString(l.read("run/owner.log"), -1), 2, "the third job was not cancelled")
	assert.Contains(t, l.read("env"), "TOOL=loaded")
	assert.NotRegexp(t, `(?m)^SLURM_\w+=(321|owner-.*|afterany.*)$`, l.read("env"))
	assert.NotContains(t, l.read("hook-env"), "SLURM_JOB_ID")
	assert.Contains(t, l.slurm.Run(t, "scontrol", "show", "job", second), "MinMemoryNode=321M")
}

func killedOwners(t *testing.T, l login) {
	l.write("tasks", gated)
	l.detachToJob(0, "--queue-size=1")
	wait := l.Start(t, "wait", "--workdir=run")
	for n := 1; n <= 3; n++ {
		_, pid := l.awaitOwner(n)
		require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	wait.Ends(2)
	assert.Contains(t, wait.Errors(), "3 owners in a row have ended soon after their start")
	l.write("go", "")
	assert.Regexp(t, `^2 the run has stopped: 3 owners in a row.*to go on: run-task resume.*\n$`, l.awaitEnd())

	l.Run(t, 0, "resume", "--workdir=run", "--detach=job")
	l.Run(t, 0, "wait", "--workdir=run")
	assert.Contains(t, l.awaitEnd(), "2 succeeded")
	assert.Equal(t, "a\nb \n", l.read("starts"))
}

func signalledOwner(t *testing.T, l login) {
	l.Run(t, 0, "--detach=job", "--workdir=run", "--poll=1s", "--on-end=cat >>ends", "-c", "echo a >>starts; until [[ -e go || ! -e starts ]]; do sleep 0.3; done; echo said; exit 99")
	wait := l.Start(t, "wait", "--workdir=run")
	for n, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		_, pid := l.awaitOwner(n + 1)
		require.NoError(t, syscall.Kill(pid, sig))
	}
	l.awaitOwner(3)
	l.write("go", "")
	wait.Ends(99)
	assert.Equal(t, "said\n", wait.Output())
	assert.Regexp(t, `^task \S+ failed \(exit 99\).*\n$`, l.awaitEnd())
	assert.Equal(t, "a\n", l.read("starts"))
}

func signalWithNoSuccessor(t *testing.T, l login) {
	l.refuseInJobs("sbatch: error: QOSMaxSubmitJobPerUserLimit")
	l.write("tasks", "true\n")
	l.detachToJob(0)
	e2e.Await(t, "a full queue", func() bool { return strings.Contains(l.read("run/owner.log"), "is not accepted yet") })
	l.slurm.Run(t, "scancel", "--batch", "--signal=TERM", tookOver.FindStringSubmatch(l.read("run/owner.log"))[1])
	assert.Regexp(t, `^2 the run has stopped: .*SIGTERM, and no successor was queued.*run-task resume`, l.awaitEnd())
}

// startSuccessor lets the second owner's job start while the first still runs.
func (l login) startSuccessor() (job string) {
	job = regexp.MustCompile(`job (\d+) is queued to own`).FindStringSubmatch(l.read("run/owner.log"))[1]
	l.slurm.Run(l.t, "scontrol", "update", "job", job, "Dependency=")
	return job
}

// signalBeforeTakeover starts a successor while a frozen owner has the baton, as one on a dead node has for a minute.
func signalBeforeTakeover(t *testing.T, l login) {
	l.write("tasks", gated)
	l.detachToJob(0)
	_, pid := l.awaitOwner(1)
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	next := l.startSuccessor()
	e2e.Await(t, "the successor", func() bool { return strings.Contains(l.read("run/owner.log"), "waiting to see whether") })
	l.slurm.Run(t, "scancel", next)
	e2e.Await(t, "--on-end", func() bool { return l.read("ends") != "" })
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	l.write("go", "")
	assert.Regexp(t, `^2 the run has stopped: the owner's job cannot open it: it was signalled`, l.awaitEnd())
}

func earlySuccessor(t *testing.T, l login) {
	l.write("tasks", gated)
	l.detachToJob(0)
	l.awaitOwner(1)
	next := l.startSuccessor()
	e2e.Await(t, "the successor", func() bool { return strings.Contains(l.read("run/owner.log"), "has started early") })
	l.slurm.Run(t, "scancel", next)
	e2e.Await(t, "its end", func() bool { return strings.Contains(l.read("run/owner.log"), "before the run was opened") })
	l.write("go", "")
	assert.Regexp(t, `^0 2 tasks: 2 succeeded.*\n$`, l.awaitEnd())
}

func failuresAcrossOwners(t *testing.T, l login) {
	l.write("tasks", "false\nuntil [[ -e go || ! -e tasks ]]; do sleep 0.3; done; false\ntrue\n")
	l.detachToJob(0, "--queue-size=1", "--max-failures=2")
	_, pid := l.awaitOwner(1)
	e2e.Await(t, "a failure", func() bool { return strings.Contains(l.Run(t, 0, "status", "--workdir=run").Output(), "1 failed") })
	require.NoError(t, syscall.Kill(pid, syscall.SIGTERM))
	l.awaitOwner(2)
	l.write("go", "")
	assert.Contains(t, l.Run(t, 1, "wait", "--workdir=run").Output(), "2 failed, 1 cancelled")
}

// queueHeldOwner leaves the run with an owner's job that does not start.
func (l login) queueHeldOwner() (job string) {
	l.write("tasks", "echo a >>starts\n")
	said := l.detachToJob(0, "--owner-submit-arg=--hold").Errors()
	return regexp.MustCompile(`detached to job (\d+)`).FindStringSubmatch(said)[1]
}

func cancelBetweenOwners(t *testing.T, l login) {
	e2e.InstallTop(t)
	queued := "job " + l.queueHeldOwner() + " is queued to own it next"
	wait := l.Start(t, "wait", "--workdir=run")
	e2e.Await(t, "wait to name the job", func() bool { return strings.Contains(wait.Errors(), queued) })
	for _, command := range [][]string{{"status"}, {"top", "--once"}, {"explain", "#1"}, {"set", "--queue-size=3"}} {
		said := l.Run(t, 0, append(command, "--workdir=run")...)
		assert.Contains(t, said.Output()+said.Errors(), queued)
		assert.NotContains(t, said.Output()+said.Errors(), "run-task resume")
	}
	assert.Contains(t, l.Run(t, 1, "clean", "--workdir=run").Errors(), queued)

	l.Run(t, 0, "cancel", "--workdir=run")
	assert.Regexp(t, `^1 1 task: 1 cancelled`, l.read("ends"))
	wait.Ends(1)
	l.awaitEnd()
	l.Run(t, 0, "clean", "--workdir=run")
	assert.NoDirExists(t, l.path("run"))
}

func resumeBetweenOwners(t *testing.T, l login) {
	job := l.queueHeldOwner()
	assert.Contains(t, l.Run(t, 0, "resume", "--workdir=run").Errors(), "takes the place of job "+job)
	assert.Regexp(t, `^0 1 task: 1 succeeded`, l.awaitEnd())
	assert.Equal(t, "a\n", l.read("starts"))
}

func namedBetweenOwners(t *testing.T, l login) {
	l.Env = append(l.Env, "XDG_STATE_HOME="+l.path("state"))
	task := []string{"--detach=job", "--owner-submit-arg=--hold", "--", "true"}
	l.Run(t, 0, task...)
	assert.Regexp(t, `is queued to own it next.*to rejoin it: run-task wait`, l.Run(t, 125, task...).Errors())
	runs := l.Run(t, 0, "runs")
	assert.Regexp(t, `job \d+ next`, runs.Output())
	assert.Empty(t, runs.Errors())
	assert.Regexp(t, `"next_owner":"job \d+"`, l.Run(t, 0, "runs", "--json").Output())
	l.Run(t, 0, "cancel")
}

func refusedOwner(t *testing.T, l login) {
	l.write("tasks", "true\n")
	assert.Regexp(t, `not accepted the owner's job: .*(?i:invalid partition).*no task was submitted`, l.detachToJob(2, "--owner-queue=none").Errors())
	assert.Regexp(t, `could never start: .*time`, l.detachToJob(2, "--owner-queue=brief").Errors())
	assert.Empty(t, l.awaitEnd())
	assert.Empty(t, l.Status(t, "run"))
}

func ownersFillTheQueue(t *testing.T, l login) {
	l.refuseIf(`[[ $* != *owner-* ]]`, "sbatch: error: Batch job submission failed: MaxJobCount limit reached")
	l.write("tasks", "true\n")
	l.detachToJob(0)
	e2e.Await(t, "status to name the cause", func() bool {
		return strings.Contains(l.Run(t, 0, "status", "--workdir=run").Output(), "count against your limit on jobs")
	})
	l.Run(t, 0, "cancel", "--workdir=run")
	l.awaitEnd()
}

// refuseInJobs makes sbatch fail with this message when a job calls it.
func (l *login) refuseInJobs(message string) {
	l.refuseIf("grep -qz ^SLURM_JOB_ID= /proc/$PPID/environ", message)
}

func (l *login) refuseIf(condition, message string) {
	require.NoError(l.t, os.Mkdir(l.path("bin"), 0o755))
	shim.WriteProgram(l.t, l.path("bin/sbatch"), []byte(`#!/bin/bash
if `+condition+`; then echo '`+message+`' >&2; exit 1; fi
PATH=${PATH#*:} exec sbatch "$@"
`))
	l.Env = append(l.Env, "PATH="+l.path("bin")+":"+os.Getenv("PATH"))
}

func nodesCannotSubmit(t *testing.T, l login) {
	l.refuseInJobs("sbatch: error: Batch job submission failed: Access/permission denied")
	l.write("tasks", "true\n")
	l.detachToJob(0)
	assert.Contains(t, l.Run(t, 2, "wait", "--workdir=run").Errors(), "Access/permission denied")
	assert.Regexp(t, `^2 the run has stopped: .*Access/permission denied`, l.awaitEnd())
	assert.Equal(t, 1, strings.Count(l.read("run/owner.log"), "owns the run"))
	l.Run(t, 0, "resume", "--workdir=run")
}

func nodesLackTheCommands(t *testing.T, l login) {
	l.write("tasks", "true\n")
	hidden := l
	hidden.hide(l.path("tmp"))
	const start = `ln -s $(which sbatch squeue scancel sinfo scontrol) tmp && mkdir bin && ln -s $(which bash cat) bin &&
		PATH=$PWD/tmp:$PWD/bin exec "$0" batch --detach=job --workdir=run --on-end='cat >>ends' tasks`
	hidden.StartProgram(t, "sh", "-c", start, e2e.Binary(t)).Ends(0)
	l.Run(t, 2, "wait", "--workdir=run")
	assert.Regexp(t, `^the run has stopped: the owner's job cannot open it: .*sbatch.*\n$`, l.awaitEnd())
}

func cancelByRoot(t *testing.T, l login) {
	job := l.queueHeldOwner()
	e2e.User{Dir: l.Dir, Env: l.Env}.Run(t, 0, "cancel", "--workdir=run")
	assert.Empty(t, l.read("ends"))
	l.slurm.Run(t, "chown", "-R", "nobody", l.path("run"))
	assert.Contains(t, strings.Join(l.jobs("pending"), ""), job)
	l.Run(t, 0, "clean", "--workdir=run")
	assert.Empty(t, l.jobs("pending"))
}

func nodesLackTheProgram(t *testing.T, l login) {
	l.write("tasks", "true\n")
	hidden := l
	hidden.hide(l.path("tmp"))
	hidden.StartProgram(t, "sh", "-c", `cp "$0" tmp/run-task && exec tmp/run-task batch --detach=job --workdir=run tasks`, e2e.Binary(t)).Ends(0)
	assert.Regexp(t, `job \d+ has ended .*without taking it over; see run/owner.log`, l.Run(t, 2, "wait", "--workdir=run").Errors())
	assert.Contains(t, l.read("run/owner.log"), "cannot run "+l.path("tmp/run-task"))
	assert.Empty(t, l.awaitEnd())
}
