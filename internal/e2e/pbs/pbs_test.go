// Package pbs_test runs the built run-task on the stand-in for PBS.
package pbs_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/internal/testkit/e2e"
	"github.com/gridexec/gridexec/internal/testkit/standin"
	"github.com/gridexec/gridexec/internal/testkit/standin/pbs"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so the number of cores is too low a default. -parallel still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	e2e.Main(m)
}

// site is a user on a cluster of their own.
type site struct {
	*pbs.Cluster
	t       *testing.T
	user    e2e.User
	starts  e2e.Starts
	history bool
}

func newSite(t *testing.T, o pbs.Options) site {
	t.Helper()
	if testing.Short() {
		t.Skip("it builds run-task")
	}
	t.Parallel()
	dir := t.TempDir()
	c := pbs.Start(t, o)
	return site{c, t, e2e.User{Dir: dir, Env: c.Env()}, e2e.Starts(filepath.Join(dir, "starts")), o.History}
}

// withAndWithoutHistory runs a test on two clusters.
func withAndWithoutHistory(t *testing.T, o pbs.Options, test func(*testing.T, site)) {
	t.Parallel()
	for _, history := range []bool{true, false} {
		o.History = history
		t.Run(fmt.Sprint("history=", history), func(t *testing.T) { test(t, newSite(t, o)) })
	}
}

// task counts its own starts.
func (s site) task(name, command string) e2e.Line {
	return e2e.Line{"name": name, "command": s.starts.Count(name) + "; " + command}
}

// patientMarkers is for a job that writes a marker when it is killed. That timeout also bounds the wait for the job's end.
const patientMarkers = "--marker-timeout=1m"

func (s site) batch(flags []string, tasks ...e2e.Line) *e2e.Process {
	args := []string{"batch", "--scheduler=pbs", "--json", "--poll=300ms", "--marker-timeout=3s", "--workdir=a b:c"}
	return s.user.Start(s.t, slices.Concat(args, flags, []string{e2e.WriteTasks(s.t, s.user.Dir, tasks...)})...)
}

func (s site) awaitStarts(n int) {
	e2e.Await(s.t, "the tasks to start", func() bool { return len(s.starts.Read(s.t)) == n })
}

func (s site) idle() bool {
	return !slices.ContainsFunc(s.Jobs(), func(j standin.Job) bool { return j.Phase != standin.Ended })
}

func TestAStrayBackslashLosesNoJob(t *testing.T) {
	withAndWithoutHistory(t, pbs.Options{Variable: `LIST=a,b\c`}, func(t *testing.T, s site) {
		s.user.Env = append(s.user.Env, "MINE=a,b", "PBS_JOBID=1.outer", "NCPUS=64")
		const wait = "until [[ -e go ]]; do sleep 0.1; done; "
		p := s.batch([]string{"--cpus=2"},
			s.task("ok", wait+`[[ $MINE == a,b && $NCPUS == 2 && $PBS_JOBID == *.head1 && $TMPDIR == */pbs.* ]]`), s.task("bad", wait+"exit 3"))
		s.awaitStarts(2)
		e2e.Await(t, "a listing that shows both", func() bool {
			status := s.user.Status(t, "a b:c")
			return status["ok"].State == "running" && status["bad"].State == "running"
		})

		require.NoError(t, os.WriteFile(filepath.Join(s.user.Dir, "go"), nil, 0o600))
		p.Ends(1)
		assert.Equal(t, "succeeded", p.Tasks()["ok"].State)
		assert.Equal(t, new(3), p.Tasks()["bad"].ExitCode)
		assert.Equal(t, map[string]int{"ok": 1, "bad": 1}, s.starts.Read(t))
	})
}

func TestATaskInASlotHasTheThreadsOfAPlainJob(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		site    pbs.Options
		flags   []string
		threads string
	}{
		"worker":     {threads: "2"},
		"bash":       {flags: []string{"--kill-idle=1h"}, threads: "2"}, // the worker leaves that rule to bash
		"ompthreads": {flags: []string{"--submit-arg=-lselect=1:ompthreads=3"}, threads: "3"},
		"set-up":     {flags: []string{"--setup=export OMP_NUM_THREADS=4"}, threads: "4"},
		"profile":    {site: pbs.Options{Profile: "export OMP_NUM_THREADS=5"}, threads: "5"},
		"site":       {site: pbs.Options{DefaultArguments: "-l ompthreads=1"}, threads: "1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.site)
			check := "[[ $OMP_NUM_THREADS == " + c.threads + " ]]"
			s.batch(append(c.flags, "--cpus=2", "--pack=3", "--pack-slots=3"), s.task("a", check), s.task("b", check), s.task("c", check)).Ends(0)
			assert.Len(t, s.Jobs(), 1)
		})
	}
}

func TestAWalltimeKillIsTimeLimit(t *testing.T) {
	t.Parallel()
	for _, flavour := range []pbs.Flavour{pbs.Professional, pbs.OpenPBS20} {
		t.Run(string(flavour), func(t *testing.T) {
			s := newSite(t, pbs.Options{Flavour: flavour, History: true, Options: standin.Options{Minute: 10 * time.Second}})
			p := s.batch([]string{"--time=1m", patientMarkers}, s.task("a", "sleep 300"), s.task("b", "sleep 300"))
			p.Ends(1)
			assert.Equal(t, "time-limit", p.Tasks()["a"].Cause)
			assert.Equal(t, "time-limit", p.Tasks()["b"].Cause)
		})
	}
}

func TestAMemoryKillIsNamedOnlyWhereHistorySaysSo(t *testing.T) {
	withAndWithoutHistory(t, pbs.Options{}, func(t *testing.T, s site) {
		p := s.batch([]string{"--mem=100M", patientMarkers}, s.task("hog", "sleep 300"))
		s.awaitStarts(1)
		s.Each(func(state *standin.State, j *standin.Job) { state.Kill(j, standin.MemoryLimit, syscall.SIGTERM) })
		p.Ends(1)
		assert.Equal(t, map[bool]string{true: "out-of-memory", false: "signal"}[s.history], p.Tasks()["hog"].Cause)
	})
}

func TestARerunElementDoesNotRunItsCommandAgain(t *testing.T) {
	s := newSite(t, pbs.Options{History: true})
	p := s.batch([]string{"--fault-retries=0"}, s.task("a", "sleep 300"), s.task("b", "sleep 300"))
	s.awaitStarts(2)
	s.Each((*standin.State).Requeue)
	p.Ends(1)
	assert.Equal(t, map[string]int{"a": 1, "b": 1}, s.starts.Read(t))
	assert.Equal(t, 2, s.Jobs()[0].Runs)
}

func TestARefusalIsInTheWordsOfPBS(t *testing.T) {
	s := newSite(t, pbs.Options{})
	p := s.batch([]string{"--queue=short", "--time=2h"}, s.task("long", "true"))
	p.Ends(1)
	assert.Equal(t, "refused", p.Tasks()["long"].Cause)
	assert.Contains(t, p.Tasks()["long"].Detail, "Job violates queue and/or server resource limits")
}

func TestPacksShrinkToWhatARoutingQueueCanPassOn(t *testing.T) {
	s := newSite(t, pbs.Options{})
	var tasks []e2e.Line
	for i := range 12 {
		tasks = append(tasks, s.task(fmt.Sprint("t", i), "true"))
	}
	p := s.batch([]string{"--queue=route", "--time=20m", "--pack=6", "--fault-retries=0"}, tasks...)
	p.Ends(0)
	assert.Equal(t, 1, strings.Count(p.Errors(), "smaller packs"), p.Errors())
}

func TestLimitsOnArraysAndOnTheQueueOnlyDelay(t *testing.T) {
	s := newSite(t, pbs.Options{MaxArraySize: 4, MaxQueued: 6})
	s.Hold(true)
	var tasks []e2e.Line
	once := map[string]int{}
	for i := range 9 {
		tasks, once[fmt.Sprint("t", i)] = append(tasks, s.task(fmt.Sprint("t", i), "true")), 1
	}
	p := s.batch(nil, tasks...)
	e2e.Await(t, "a full queue", func() bool { return len(s.Jobs()) == 6 })
	s.Hold(false)
	p.Ends(0)
	assert.Equal(t, once, s.starts.Read(t))
}

func TestTorqueIsRefusedByName(t *testing.T) {
	s := newSite(t, pbs.Options{Flavour: pbs.Torque})
	for _, scheduler := range []string{"pbs", "auto"} {
		s.user.Env = []string{"PATH=" + filepath.Join(s.Dir, "bin")} // without this machine's own schedulers
		p := s.batch([]string{"--scheduler=" + scheduler}, s.task("a", "true"))
		p.Ends(2)
		assert.Contains(t, p.Errors(), "Torque")
	}
	assert.Empty(t, s.starts.Read(t))
}

func TestAutoFindsPBS(t *testing.T) {
	s := newSite(t, pbs.Options{})
	s.user.Env = []string{"PATH=" + filepath.Join(s.Dir, "bin")}
	p := s.user.Run(t, 7, "--scheduler=auto", "-c", "echo $PBS_JOBID; exit 7")
	assert.Equal(t, "101.head1\n", p.Output())
}

func TestCtrlCLeavesNoJob(t *testing.T) {
	withAndWithoutHistory(t, pbs.Options{Options: standin.Options{Slots: 2}}, func(t *testing.T, s site) {
		p := s.batch(nil, s.task("a", "sleep 300"), s.task("b", "sleep 300"), s.task("queued", "sleep 300"))
		s.awaitStarts(2)
		p.Signal(syscall.SIGINT)
		p.Ends(130)
		e2e.Await(t, "the jobs to end", s.idle)
		status := s.user.Status(t, "a b:c")
		require.Len(t, status, 3)
		for name, task := range status {
			assert.Equal(t, "cancelled", task.State, name)
		}
		assert.Len(t, s.starts.Read(t), 2)
	})
}

func TestARefusalInUnknownWordsIsNotRetriedForEver(t *testing.T) {
	s := newSite(t, pbs.Options{History: true})
	s.Inject("qsub", standin.Fault{Arg: "-N", Skip: true, Stderr: "qsub: no manual has these words\n", Code: 127})
	p := s.batch(nil, s.task("a", "true"))
	p.Ends(1)
	assert.Equal(t, "refused", p.Tasks()["a"].Cause)
	assert.Contains(t, p.Tasks()["a"].Detail, "no manual has these words")
}
