//go:build linux

package worker

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gridexec/gridexec/internal/disk"
	"github.com/gridexec/gridexec/internal/jobtable"
	"github.com/gridexec/gridexec/internal/rundir"
	"github.com/gridexec/gridexec/internal/unpolled"
)

const (
	// longTask is the age at which the log is told that an attempt runs, and at which it is looked after.
	longTask = 250 * time.Millisecond
	// shortTask is the longest that gives up its slot while it waits for a late signal. A crash leaves it in doubt
	// for longer, so a worker that takes one attempt at a time does not do that.
	shortTask = 100 * time.Millisecond
	// outputDelay is how long a running command's output is held before it gets files, where it can be followed.
	outputDelay = 2 * time.Second
	// timeStep is the most that a suspension of the job takes from a task's time, which is counted in such steps.
	timeStep = 2 * time.Second
	// lateWait is far more than a timer is late by, unless the worker was stopped or starved.
	lateWait = 100 * time.Millisecond
)

// task is one attempt, from its claim to its record.
type task struct {
	*worker
	*jobtable.Entry
	cwd      cwd
	group    group
	output   output
	progress *os.File
	marker   rundir.Marker
	// cut holds the places of the declared outputs that a leftover was writing when it was killed.
	cut           []int
	repeatWritten bool

	// ended is closed once the command and its leftovers have ended. ending guards that, and the marker's flags until then.
	ended                       chan struct{}
	ending                      sync.Mutex
	loggedAsStarted, outputLost atomic.Bool
}

// run returns when the slot is free again.
func (t *task) run(s *slot) {
	m := &t.marker
	m.Job, m.Host, t.ended = t.job, t.host, make(chan struct{})
	if len(t.Outputs)+len(t.Optional) > 0 {
		m.Since = t.filesystemTime()
	}
	err := t.output.open(t)
	if err == nil {
		err = t.awaitInputs()
	}
	memory := t.cgroup.before(len(t.slots))
	var pid int
	if m.Started = time.Now(); err == nil {
		pid, err = t.start(s)
	}
	t.output.begin()
	if err != nil {
		t.giveUp(err)
		return
	}
	t.ranAny.Store(true)
	usage := t.await(s, pid)
	m.Ended = time.Now()
	t.output.drain()
	t.checkSetup()
	if t.outputLost.Load() {
		m.Code = max(m.Code, 1) // as a command does whose own write fails
	}
	looksKilled := m.Code > 128 || reportsKill(t.output.tail(&t.output.stderr, killReportBytes))
	t.measure(usage, memory)
	wait := t.waitForSignal(looksKilled && !m.OOMKill)
	switch {
	case wait == 0:
		t.report()
	case m.Ended.Sub(m.Started) < shortTask && wait < t.signalWait && (len(t.slots) > 1 || t.table.Claim > 1):
		t.reports.Go(func() {
			pauseForSignal(t.pause, wait)
			t.report()
		})
	default:
		pauseForSignal(t.pause, wait)
		t.report()
	}
}

// await waits for the command and its leftovers.
func (t *task) await(s *slot, pid int) *unix.Rusage {
	t.guard.tell(pid)
	t.group.set(pid, 0)
	s.task.Store(t)
	if received := t.signal(); received != 0 {
		t.group.signal(received)
	}
	defer time.AfterFunc(longTask, t.attend).Stop()
	if t.Time > 0 {
		defer time.AfterFunc(min(t.Time, timeStep), t.keepTime).Stop()
	}
	var status unix.WaitStatus
	var usage unix.Rusage
	err := unpolled.Uninterrupted(func() error {
		_, err := unix.Wait4(pid, &status, 0, &usage)
		return err
	})
	switch {
	case err != nil:
		panic(err) // it is our child, and the log must not say what is not known
	case status.Signaled():
		t.marker.Code = 128 + int(status.Signal())
	default:
		t.marker.Code = status.ExitStatus()
	}
	t.settleLeftovers(pid)
	t.ending.Lock()
	defer t.ending.Unlock()
	close(t.ended)
	s.task.Store(nil)
	t.group.set(0, 0)
	t.guard.tell(-pid)
	return &usage
}

// keepTime ends the command at its time limit, of which the first step has passed.
func (t *task) keepTime() {
	for left := t.Time - timeStep; left > 0; left -= timeStep {
		if !t.outlasts(min(left, timeStep)) {
			return
		}
	}
	t.end(&t.marker.TimeLimit)
}

// whileRunning calls do unless the command has ended, and keeps it from ending meanwhile.
func (t *task) whileRunning(do func()) {
	t.ending.Lock()
	defer t.ending.Unlock()
	select {
	case <-t.ended:
	default:
		do()
	}
}

// end ends the command, and sets the marker's flag that says why.
func (t *task) end(why *bool) {
	t.whileRunning(func() {
		if !t.marker.TimeLimit && !t.marker.Cancelled {
			*why = true
			t.group.signal(unix.SIGTERM)
			time.AfterFunc(t.killGrace, func() { t.group.signal(unix.SIGKILL) })
		}
	})
}

// outlasts waits, and reports whether the command still runs.
func (t *task) outlasts(d time.Duration) bool {
	select {
	case <-t.ended:
		return false
	case <-time.After(d):
		return true
	}
}

// attend looks after a command that is not short. It reports its start, shows its output, and looks for a cancel.
func (t *task) attend() {
	t.whileRunning(func() {
		t.loggedAsStarted.Store(true)
		t.log.add(rundir.LogRecord{Kind: rundir.LogStarted, Attempt: t.ID})
	})
	go t.showOutput()
	_ = t.log.sync() // it tries again by itself
	stop := t.dir.Stop(t.ID)
	for t.outlasts(min(t.cancelFirst+time.Since(t.marker.Started)/10, t.cancelSlowest)) {
		_ = disk.OS.Refresh(t.dir.Shard(t.ID.Shard())) // to clear a stale "not found"
		if _, err := os.Stat(stop); err == nil {
			t.end(&t.marker.Cancelled)
			_ = os.Remove(stop) // it does no harm if it stays
			return
		}
	}
}

func (t *task) showOutput() {
	for t.outlasts(outputDelay) {
		hasFiles, holds := t.output.state()
		if hasFiles {
			return
		}
		if holds {
			_ = t.output.toFiles() // if that fails, it is held for longer
		}
	}
}

// killReportBytes is how much of the error output is searched for a shell's report of a child that was killed.
const killReportBytes = 4096

var killReports = []string{
	"Terminated", "Killed", "Hangup", "Interrupt", "Quit", "Aborted", "User defined signal", "Alarm clock", "CPU time limit", "timer expired",
}

func reportsKill(text []byte) bool {
	return len(text) > 0 && slices.ContainsFunc(killReports, func(report string) bool { return bytes.Contains(text, []byte(report)) })
}

// waitForSignal is how long the job's own signal may yet take, if a scheduler has killed this command first: see bash/kills.bash.
func (t *task) waitForSignal(looksKilled bool) time.Duration {
	m := &t.marker
	switch ran := m.Ended.Sub(m.Started); {
	case m.TimeLimit || m.Cancelled:
		return 0
	case looksKilled:
		return t.signalWait
	case ran < t.briefCommand:
		return 0
	default:
		return min(min(ran, t.matchedWait)+ran/10, t.signalWait)
	}
}

// pauseForSignal waits once more if its wait has ended late. A signal that came while the
// worker stood still takes longer to pass through the runtime than the timer that is overdue.
func pauseForSignal(pause func(time.Duration) bool, wait time.Duration) {
	if began := time.Now(); pause(wait) && time.Since(began) > wait+lateWait {
		pause(wait)
	}
}

// giveUp reports an attempt whose command could not be started, and halts the worker.
func (t *task) giveUp(err error) {
	t.say("attempt %v: %v; nothing was run", t.ID, err)
	t.halted.Store(true)
	t.output.drain()
	t.marker = rundir.Marker{Report: rundir.Report{Code: ranNothing, NotStarted: true}, Job: t.job, Host: t.host}
	if stale, ok := errors.AsType[staleInput](err); ok {
		t.marker.Why = string(stale)
	}
	t.report()
}

// report writes the attempt's files, if it keeps any, and then its record.
func (t *task) report() {
	m, o := &t.marker, &t.output
	if m.Code == 0 {
		t.checkOutputs()
	}
	m.Signal = t.signalName()
	failed := m.Failed(t.AllowOOM)
	if _, holds := o.state(); failed && !m.NotStarted || holds && t.keep != jobtable.KeepLog {
		_ = o.toFiles() // where there is no room for files, the log takes the output
	}
	r := rundir.LogRecord{Kind: rundir.LogEnded, Attempt: t.ID}
	hasFiles, err := o.close()
	if err != nil && !m.NotStarted {
		t.say("attempt %v: %v", t.ID, err)
	}
	if r.Marker = *m; hasFiles {
		if failed && m.Signal == "" && !m.NotStarted {
			_ = t.writeRepeatScript() // it is only a convenience
		}
		_ = writeFile(t.dir.File(t.ID, rundir.MarkerFile), m.Encode()) // the log is the evidence
	} else {
		r.Kind, r.Stdout, r.Stderr = rundir.LogEndedBare, o.stdout.held, o.stderr.held
	}
	t.log.add(r)
	if t.loggedAsStarted.Load() {
		_ = t.log.sync() // after a crash, such an attempt would be tried again
	}
}
