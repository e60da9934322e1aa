package sge

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gridexec/gridexec/internal/testkit/e2e"
	"github.com/gridexec/gridexec/internal/testkit/lab"
)

func TestHowGridEngineHoldsAJob(t *testing.T) {
	t.Parallel()
	cell := lab.GridEngine(t)
	for name, test := range map[string]func(run){
		"a suspension reaches a task":          func(r run) { suspensionReachesTasks(r) },
		"a suspension reaches a worker's pack": func(r run) { suspensionReachesTasks(r, "--pack=2", "--pack-slots=2") },
		"a suspension reaches a pack in bash":  func(r run) { suspensionReachesTasks(r, "--pack=2", "--pack-slots=2", "--scratch") },
		"a suspended job can be cancelled":     aSuspendedJobCanBeCancelled,
		"a pack leaves --mem to its tasks":     func(r run) { packLeavesVirtualMemoryToTasks(r, 1, "--mem=2G") },
		"a pack leaves h_vmem to its tasks":    func(r run) { packLeavesVirtualMemoryToTasks(r, 2, "--submit-arg=-l h_vmem=2G") },
		"the owner's job has room for Go":      ownersJobHasRoomForTheRuntime,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRun(t, cell))
		})
	}
}

// setSuspension gives qmod an option for the jobs of these tasks, and waits for their processes to be stopped or not.
func (r run) setSuspension(stopped bool, pids []string, tasks ...string) {
	jobs := map[string]bool{}
	for _, name := range tasks {
		jobs[strings.TrimSpace(r.read(name+".job"))] = true
	}
	for job := range jobs {
		e2e.Await(r, "the qmaster to know of the start", func() bool { return strings.Contains(r.cell.Run(r, "qstat", "-j", job), "usage") })
		r.cell.Run(r, "qmod", map[bool]string{true: "-sj", false: "-usj"}[stopped], job)
	}
	for _, pid := range pids {
		e2e.Await(r, fmt.Sprint("process ", pid, " to be stopped: ", stopped), func() bool {
			stat, _ := os.ReadFile("/proc/" + pid + "/stat")
			return strings.Contains(string(stat), ") T ") == stopped
		})
	}
}

// gated is a task with a child in a process group of its own, which both end once there is a file "go".
func (r run) gated(name string) e2e.Line {
	return r.task(name, fmt.Sprintf(`echo $JOB_ID >%[1]s.job; timeout 900 sh -c 'until [ -e go ]; do sleep 0.3; done' & echo $$ $! >%[1]s.pids; wait`, name))
}

func suspensionReachesTasks(r run, flags ...string) {
	p := r.batch(flags, r.gated("a"), r.gated("b"))
	pids := append(r.awaitFamily("a"), r.awaitFamily("b")...)
	r.setSuspension(true, pids, "a", "b")
	r.setSuspension(false, pids, "a", "b")
	r.StartProgram(r, "touch", "go").Ends(0)
	p.Ends(0)
	assert.Equal(r, map[string]int{"a": 1, "b": 1}, r.starts.Read(r))
}

func aSuspendedJobCanBeCancelled(r run) {
	p := r.batch(nil, r.gated("a"))
	pids := r.awaitFamily("a")
	r.setSuspension(true, pids, "a")
	r.User.Run(r, 0, "cancel", "--workdir=run")
	p.Ends(1)
	r.awaitDeath(pids)
}

// packLeavesVirtualMemoryToTasks looks for the worker, since only Open Cluster Scheduler would kill the job for it.
func packLeavesVirtualMemoryToTasks(r run, submits int, flag string) {
	const text = "cat /proc/$PPID/comm >>parents; sleep 1"
	p := r.batch([]string{"--pack=2", "--fault-retries=0", "--log-level=info", flag}, r.task("a", text), r.task("b", text))
	p.Ends(0)
	assert.NotContains(r, r.read("parents"), "worker")
	assert.Equal(r, submits, p.Calls("submits"))
}

func ownersJobHasRoomForTheRuntime(r run) {
	r.User.Run(r, 0, "--scheduler=sge", "--detach=job", "--workdir=run", "--poll=1s", "--on-end=ulimit -v >limit", "--", "true")
	e2e.Await(r, "the run's end", func() bool { return r.read("limit") != "" })
	assert.Equal(r, fmt.Sprintln(2<<20), r.read("limit"))
}
