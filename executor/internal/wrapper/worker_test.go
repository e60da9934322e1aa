package wrapper

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/internal/jobtable"
	"github.com/gridexec/gridexec/internal/rundir"
	"github.com/gridexec/gridexec/internal/testkit/lab"
)

const token = "gx-1-1"

var programs string

var buildWorker = sync.OnceValues(func() ([]byte, error) {
	build := exec.Command("go", "build", "-o", programs, "./cmd/gridexec-worker")
	build.Dir, build.Env = lab.Root(), append(os.Environ(), "CGO_ENABLED=0")
	return build.CombinedOutput()
})

func TestMain(m *testing.M) {
	programs, _ = os.MkdirTemp("", "worker")
	defer os.RemoveAll(programs)
	m.Run()
}

// withWorker is a fixture whose jobs the worker runs.
func withWorker(t *testing.T, keep jobtable.Keep) *fixture {
	t.Helper()
	if runtime.GOOS != "linux" {
		lab.Skip(t, "the worker runs only on Linux")
	}
	out, err := buildWorker()
	require.NoError(t, err, "%s", out)
	f := newFixture(t)
	f.write(f.Dir.Format(), "gridexec 2\n"+runID+"\n")
	f.Worker = &Worker{Program: filepath.Join(programs, "gridexec-worker"), Token: token, Claim: 1, Keep: keep, HelpWindow: time.Hour}
	return f
}

func inParallelWithWorker(t *testing.T, keep jobtable.Keep) *fixture {
	t.Helper()
	t.Parallel()
	return withWorker(t, keep)
}

// records reads the log of the job at f.index, whose attempts are in the first's shard.
func (f *fixture) records() (records []rundir.LogRecord) {
	f.Helper()
	content, _ := os.ReadFile(f.Dir.WorkerLog(token, f.index, first))
	for log := rundir.NewLogReader(bytes.NewReader(content), 0); ; {
		r, err := log.Next()
		if errors.Is(err, io.EOF) || errors.Is(err, rundir.ErrPartialRecord) {
			return records
		}
		require.NoError(f, err)
		records = append(records, r)
	}
}

// last is the latest record of the nth attempt, and has no kind if there is none.
func (f *fixture) last(n int) (last rundir.LogRecord) {
	for _, r := range f.records() {
		if r.Attempt == nth(n) {
			last = r
		}
	}
	return last
}

func (f *fixture) fence(n int) { f.write(f.Dir.Claim(nth(n)), "") }

// outcome is all that a user can learn of an attempt, but for its times.
type outcome struct {
	rundir.Report
	Outputs        []rundir.Output
	Stdout, Stderr string
	Repeats        bool
}

func (f *fixture) outcomeOf(n int) (o outcome) {
	f.Helper()
	r := f.last(n)
	if o.Stdout, o.Stderr = string(r.Stdout), string(r.Stderr); r.Kind != rundir.LogEndedBare {
		o.Stdout, o.Stderr = f.read(f.Dir.File(nth(n), rundir.StdoutFile)), f.read(f.Dir.File(nth(n), rundir.StderrFile))
		m, err := rundir.ParseMarker([]byte(f.read(f.Dir.File(nth(n), rundir.MarkerFile))))
		require.NoError(f, err)
		if f.Worker != nil {
			require.Equal(f, m, r.Marker)
		}
		r.Marker = m
	}
	_, err := os.Stat(f.Dir.File(nth(n), rundir.RepeatFile))
	top := filepath.Dir(f.cwd)
	o.Stdout, o.Stderr = strings.ReplaceAll(o.Stdout, top, ""), strings.ReplaceAll(o.Stderr, top, "")
	o.Report, o.Outputs, o.Repeats = r.Marker.Report, r.Marker.Outputs, err == nil
	return o
}

func TestTheWorkerGivesWhatBashGives(t *testing.T) {
	skipIfShort(t)
	const sortedEnv = `env | grep -v '^OLDPWD=' | sort`
	attempts := []Attempt{
		{Script: "echo out; echo err >&2"},
		{Script: "echo out; exit 125"},
		{Script: "false | true"},
		{Script: "kill -SEGV $$", Env: []string{"A=1"}},
		{Script: sortedEnv, Name: "a b", Env: []string{"A=1", "B=own", "IFS=x", "a.b=c"}, CPUs: 2, Memory: 1<<20 + 1},
		{Argv: []string{"printenv", "B", "PWD", "GRIDEXEC_ATTEMPT", "SHLVL"}, Uncounted: 1},
		{Script: "ls /proc/$$/fd; grep -E '^Sig(Ign|Blk)' /proc/self/status; umask; ulimit -n; cat; pwd"},
		{Script: "head -c 100000 /dev/zero | tr '\\0' a; echo >&2"},
		{Script: "#" + strings.Repeat("x", maxInlineScriptBytes) + "\necho long"},
		// These need no shell, or only seem not to.
		{Script: "printenv _ SHLVL PWD B"},
		{Script: "expr 'a  b'c : '\\(.*\\)'\n"},
		{Script: "B=2 printenv B"},
		{Script: "echo -e a"},
		{Script: "exported x"},
		{Script: "nosuch a"},
		{Script: "./plain a"},
		{Script: "./unrunnable"},
		{Script: "printenv B", Env: []string{"BASH_ENV=./rc"}},
		{Script: "plain b", Env: []string{"PATH=/bin:"}},
		{Argv: []string{"./plain", "a b"}},
		{Script: "sleep 600", Time: time.Millisecond},
		{Script: "echo new >made; cp -p old copied", Outputs: []string{"made", "old", "copied", "."}, Optional: []string{"absent"}},
		{Script: "true", Outputs: []string{"absent"}},
		{Script: "sleep 600 & echo left"},
		{Script: "timeout 600 sleep 600 & sleep 0.1"},
		{Script: "echo $S", Setup: "S=set"},
		{Argv: []string{"printenv", "S"}, Setup: "export S=set; trap 'echo end' EXIT"},
		{Script: "echo ran", Setup: "false && true; S=set"},
		{Script: "echo ran", Setup: "exit 0"},
		{Script: "echo saved; cat new/dir/out >&2", Outputs: []string{"new/dir/out"}, SavesStdout: true, Setup: "echo loading"},
		{Argv: []string{"echo", "ran"}, Outputs: []string{"old/out"}, SavesStdout: true},
	}
	run := func(f *fixture) (outcomes []outcome) {
		f.write(f.in("plain"), "echo plain $1")
		f.write(f.in("rc"), "B=rc")
		f.write(f.in("old"), "old")
		require.NoError(f, os.WriteFile(f.in("unrunnable"), nil, 0o600))
		f.eventually("the filesystem's clock to move on", func() bool {
			f.write(f.in("now"), "")
			old, _ := os.Stat(f.in("old"))
			now, _ := os.Stat(f.in("now"))
			return now.ModTime().After(old.ModTime())
		})
		given := slices.Clone(attempts)
		for i := range given {
			given[i].EnvHash = f.envFile("B=shared", "SHLVL=3", "BASH_FUNC_exported%%=() { echo function; }")
		}
		require.Equal(f, 0, f.run(given...))
		for i := range given {
			outcomes = append(outcomes, f.outcomeOf(i))
		}
		return outcomes
	}
	want := run(parallel(t))
	for _, keep := range []jobtable.Keep{jobtable.KeepAll, jobtable.KeepFailed, jobtable.KeepLog} {
		for i, got := range run(withWorker(t, keep)) {
			assert.Equal(t, want[i], got, "keep %s: %.80s %q", keep, attempts[i].Script, attempts[i].Argv)
		}
	}
}

func TestALineThatNeedsNoShellGetsNone(t *testing.T) {
	f := inParallelWithWorker(t, jobtable.KeepLog)
	// A shell would warn of this locale.
	env := []string{"LC_ALL=nowhere"}
	require.Equal(t, 0, f.run(Attempt{Script: "sleep 0", Env: env}, Attempt{Script: "sleep 0;", Env: env}))
	assert.Empty(t, f.outcomeOf(0).Stderr)
	assert.Contains(t, f.outcomeOf(1).Stderr, "setlocale")
}

func TestWhichAttemptsLeaveFiles(t *testing.T) {
	for keep, want := range map[jobtable.Keep][]bool{
		jobtable.KeepAll:    {true, true, true, true},
		jobtable.KeepFailed: {false, true, true, true},
		jobtable.KeepLog:    {false, false, true, true},
	} {
		f := withWorker(t, keep)
		require.Equal(t, 0, f.run(Attempt{Script: "true"}, Attempt{Script: "echo small"}, Attempt{Script: "seq 100000"}, Attempt{Script: "false"}))
		for n, hasFiles := range want {
			_, err := os.Stat(f.Dir.Attempt(nth(n)))
			assert.Equal(t, hasFiles, err == nil, "keep %s, attempt %d", keep, n)
		}
		length := len(f.read(f.Dir.WorkerLog(token, 0, first)))
		assert.Equal(t, []string{rundir.LogNotice{Token: token, Length: int64(length)}.Name()}, f.notices())
	}
}

func TestTheOutputOfALongTaskCanBeFollowed(t *testing.T) {
	skipIfShort(t)
	f := inParallelWithWorker(t, jobtable.KeepLog)
	j := f.start(Attempt{Script: "echo early; " + awaitsFileGo + "; echo late"})
	f.eventually("the output's file", func() bool {
		text, _ := os.ReadFile(f.file(rundir.StdoutFile))
		return string(text) == "early\n"
	})
	assert.Equal(t, rundir.LogStarted, f.last(0).Kind)
	f.write(f.in("go"), "")
	require.Equal(t, 0, j.wait())
	assert.Equal(t, "early\nlate\n", f.stdout())
}

func TestADaemonThatHoldsThePipeDoesNotHoldTheTaskAndOutlivesTheWorker(t *testing.T) {
	f := inParallelWithWorker(t, jobtable.KeepLog)
	j := f.start(Attempt{Script: "setsid -f bash -c '" + awaitsFileGo + "; seq 100000 && echo $$ >alive'; until [[ -s pid ]]; do :; done; echo done"})
	assert.Equal(t, 0, j.wait())
	assert.Equal(t, outcome{Stdout: "done\n"}, f.outcomeOf(0))
	f.write(f.in("go"), "")
	f.pid("alive")
}

func TestAFreeSlotTakesTheNextAttempt(t *testing.T) {
	f := inParallelWithWorker(t, jobtable.KeepFailed)
	f.Lanes = 2
	f.fence(2)
	require.Equal(t, 0, f.run(Attempt{Script: awaitsFileGo}, leavesTrace, leavesTrace, leavesTrace, Attempt{Script: ": >go"}))
	assert.Equal(t, "\n\n", f.read(f.in("ran")))
	assert.Empty(t, f.last(2).Kind)
}

func TestWorkersShareTheRowsOfASubmitAndRunEachAttemptOnce(t *testing.T) {
	skipIfShort(t)
	f := inParallelWithWorker(t, jobtable.KeepFailed)
	f.Lanes, f.Worker.Claim, f.returnAfter = 2, 3, time.Hour
	var want []string
	rows := make([][]Attempt, 4)
	for i := range 80 {
		rows[i/20] = append(rows[i/20], Attempt{ID: nth(i), Dir: f.cwd, Name: fmt.Sprint(i), Script: "echo $GRIDEXEC_TASK >>ran"})
		want = append(want, fmt.Sprint(i))
	}
	f.Jobs = rows[:3]
	var jobs []*job
	for _, f.index = range []int{0, 2} { // the other two never leave the queue
		jobs = append(jobs, f.start(rows[3]...))
	}
	for _, j := range jobs {
		assert.Equal(t, 0, j.wait())
	}
	assert.ElementsMatch(t, want, strings.Fields(f.read(f.in("ran"))))
	require.NoError(t, os.Remove(f.Dir.Claim(nth(40))))
	assert.Equal(t, 125, f.run(rows[3]...), "a job that is run again")
	assert.Len(t, strings.Fields(f.read(f.in("ran"))), len(want))
}

func TestAWorkerShortOfTimeBeginsNothingMore(t *testing.T) {
	f := inParallelWithWorker(t, jobtable.KeepFailed)
	f.Window, f.Worker.HelpWindow, f.index = time.Millisecond, time.Millisecond, 1
	f.Jobs = [][]Attempt{{{ID: nth(5), Dir: f.cwd, Script: leavesTrace.Script}}}
	require.Equal(t, 0, f.run(Attempt{Script: "sleep 0.01"}, leavesTrace))
	assert.Equal(t, rundir.LogEndedBare, f.last(0).Kind)
	assert.NoFileExists(t, f.in("ran"))
}

func TestAWorkerReturnsWhatWaitsBehindALongTask(t *testing.T) {
	f := inParallelWithWorker(t, jobtable.KeepFailed)
	f.Worker.Claim, f.returnAfter = 2, 10*time.Millisecond
	j := f.start(Attempt{Script: awaitsFileGo}, leavesTrace)
	f.eventually("the return", func() bool { return f.last(1).Kind == rundir.LogReturned })
	f.write(f.in("go"), "")
	require.Equal(t, 0, j.wait())
	assert.NoFileExists(t, f.in("ran"))
}

func TestASignalEndsEverySlotAndReturnsTheRest(t *testing.T) {
	f := inParallelWithWorker(t, jobtable.KeepFailed)
	f.Lanes, f.Worker.Claim, f.returnAfter = 2, 3, time.Hour
	j := f.start(sleeper("a"), Attempt{Script: "trap 'exit 0' TERM; echo $$ >b; while :; do sleep 0.01; done"}, leavesTrace, leavesTrace)
	f.asleep("a")
	f.pid("b")
	j.signal(syscall.SIGTERM)
	assert.Equal(t, 143, j.wait())
	assert.Equal(t, rundir.Report{Code: 143, Signal: "TERM"}, f.last(0).Marker.Report)
	assert.Equal(t, rundir.Report{Signal: "TERM"}, f.last(1).Marker.Report)
	assert.Equal(t, rundir.LogReturned, f.last(2).Kind)
	assert.NoFileExists(t, f.Dir.Claim(nth(3)))
}

func TestACommandKilledBeforeItsWorkerIsNoSuccess(t *testing.T) {
	f := inParallelWithWorker(t, jobtable.KeepFailed)
	f.signalWait = patience
	j := f.start(Attempt{Script: "echo $$ >shell; bash -c '" + sleeper("child").Script + "'; :"})
	require.NoError(t, syscall.Kill(f.asleep("child"), syscall.SIGTERM))
	shell := f.pid("shell")
	f.eventually("the shell's end", func() bool { return state(shell) == "Z" })
	j.signal(syscall.SIGTERM)
	j.wait()
	assert.Equal(t, rundir.Report{Signal: "TERM"}, f.last(0).Marker.Report)
}

func TestNoCommandOutlivesItsWorkerOrTheJobsShell(t *testing.T) {
	for _, victim := range []string{"shell", "worker"} {
		f := withWorker(t, jobtable.KeepFailed)
		j := f.start(Attempt{Script: "echo $PPID >worker; bash -c '" + sleeper("child").Script + "'; :"}, leavesTrace)
		child := f.asleep("child")
		f.eventually("its record, by when the guard knows of it", func() bool { return f.last(0).Kind == rundir.LogStarted })
		if victim == "shell" {
			j.signal(syscall.SIGKILL)
		} else {
			require.NoError(t, syscall.Kill(f.pid("worker"), syscall.SIGKILL))
		}
		f.eventually("the command's end", func() bool { return state(child) == "Z" })
		j.wait()
		assert.NoFileExists(t, f.in("ran"))
		assert.NotContains(t, f.notices(), rundir.NoWorkerNotice)
	}
}

func TestAWorkerEndsOneCancelledAttempt(t *testing.T) {
	f := inParallelWithWorker(t, jobtable.KeepFailed)
	f.cancelFirst = time.Millisecond
	j := f.start(sleeper("a"), leavesTrace)
	f.asleep("a")
	f.write(f.Dir.Stop(first), "")
	require.Equal(t, 0, j.wait())
	assert.Equal(t, rundir.Report{Code: 143, Cancelled: true}, f.last(0).Marker.Report)
	assert.FileExists(t, f.in("ran"))
}

func TestAJobThatCannotRunTheWorkerSaysSoAndRunsNothing(t *testing.T) {
	for name, spoil := range map[string]func(f *fixture){
		"absent": func(f *fixture) { f.Worker.Program = "absent" },
		"of another architecture": func(f *fixture) {
			program := []byte(f.read(f.Worker.Program))
			program[18]++ // the machine, in the header of an ELF file
			f.Worker.Program = f.in("other")
			f.write(f.Worker.Program, string(program))
		},
		"without the right to run": func(f *fixture) { f.Worker.Program = os.DevNull },
		"under ulimit -v":          func(f *fixture) { f.prelude = "ulimit -v 100000" },
	} {
		f := withWorker(t, jobtable.KeepAll)
		spoil(f)
		assert.Equal(t, 125, f.run(leavesTrace), name)
		assert.Equal(t, []string{rundir.NoWorkerNotice}, f.notices(), name)
		assert.NoFileExists(t, f.Dir.Claim(first), name)
	}
}

func TestEachSlotHasItsOwnGPUsAndCPUs(t *testing.T) {
	f := inParallelWithWorker(t, jobtable.KeepLog)
	f.need("taskset")
	if exec.Command("taskset", "-c", "0", "true").Run() != nil || exec.Command("taskset", "-c", "1", "true").Run() != nil {
		lab.Skip(t, "it needs the CPUs 0 and 1")
	}
	f.via, f.jobEnv = []string{"taskset", "-c", "0,1"}, append(f.jobEnv, "CUDA_VISIBLE_DEVICES=4,5,6,7,8,9", "JOB_CPUS=2")
	f.Worker.FillsJob, f.Worker.GPUs, f.Worker.CPUsVariable = true, 2, "JOB_CPUS"
	f.SlotVariables = []string{"JOB_CPUS=1", "UNSET?=1"}
	meets := Attempt{Script: `: >up$$; until set -- up*; (($# == 2)); do sleep 0.01; done
		echo $JOB_CPUS$UNSET $CUDA_VISIBLE_DEVICES $(grep Cpus_allowed_list /proc/self/status | cut -f2)`}
	require.Equal(t, 0, f.run(meets, meets))
	assert.ElementsMatch(t, []string{"1 4,5 0\n", "1 6,7 1\n"}, []string{f.outcomeOf(0).Stdout, f.outcomeOf(1).Stdout})
}

func TestAWorkerMeasuresEachTaskByItself(t *testing.T) {
	skipIfShort(t)
	f := inParallelWithWorker(t, jobtable.KeepFailed)
	f.Lanes = 2
	const burns = `until read -ra s </proc/$$/stat && ((s[13] + s[14] >= 30)); do :; done; : >go`
	f.fifo(f.in("go"))
	require.Equal(t, 0, f.run(Attempt{Script: burns}, Attempt{Script: ": <go"}, Attempt{Script: "dd if=/dev/zero of=/dev/null bs=64M count=1"}))
	assert.GreaterOrEqual(t, f.last(0).Marker.CPU, 280*time.Millisecond)
	assert.Less(t, f.last(1).Marker.CPU, f.last(0).Marker.CPU)
	assert.Greater(t, f.last(2).Marker.PeakMemory, int64(64<<20))
	assert.Less(t, f.last(1).Marker.PeakMemory, int64(32<<20))
}

func TestADaemonsOOMKillIsNotThatOfALaterTask(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for _, f := range []*fixture{newFixture(t), withWorker(t, jobtable.KeepAll)} {
		f.cgroupList, f.cgroupRoot, f.Traits.JobCgroup = f.in("list"), f.cwd, "/job"
		f.write(f.cgroupList, "0::/job\n")
		f.write(f.in("job/memory.events"), "oom_kill 0\n")
		j := f.start(
			Attempt{Script: "echo oom_kill 1 >job/memory.events"},
			Attempt{Script: "setsid -f bash -c 'echo $$ >job/cgroup.procs; exec sleep 600'; " +
				// In the middle of an exec, a process shows no environment.
				"until [[ -s job/cgroup.procs && $(</proc/$(<job/cgroup.procs)/stat) == *'(sleep) S '* ]]; do sleep 0.01; done"},
			Attempt{Script: "echo oom_kill 2 >job/memory.events"},
			Attempt{Script: "echo oom_kill 3 >job/memory.events; kill -KILL $$"},
		)
		daemon := f.pid("job/cgroup.procs")
		assert.Equal(t, 0, j.wait())
		require.NoError(t, syscall.Kill(daemon, syscall.SIGKILL))
		for n, want := range []bool{true, false, false, true} {
			assert.Equal(t, want, f.outcomeOf(n).OOMKill, "attempt %d, with a worker: %v", n, f.Worker != nil)
		}
	}
}

func TestASuspendedWorkerDoesNotCountThatTime(t *testing.T) {
	if testing.Short() {
		t.Skip("the suspension must outlast a time limit")
	}
	const limit = 20 * time.Second
	f := inParallelWithWorker(t, jobtable.KeepLog)
	j := f.start(Attempt{Script: "echo $PPID >worker; until [[ -e go ]]; do sleep 0.1; done; sleep 0.5", Time: limit}, Attempt{Script: "true"})
	worker := f.pid("worker")
	f.eventually("its timer", func() bool { return f.last(0).Kind == rundir.LogStarted })
	require.NoError(t, syscall.Kill(worker, syscall.SIGSTOP))
	time.Sleep(limit) // the suspension's length is what is tried
	require.NoError(t, syscall.Kill(worker, syscall.SIGCONT))
	f.write(f.in("go"), "")
	require.Equal(t, 0, j.wait())
	assert.False(t, f.last(0).Marker.TimeLimit)
}
