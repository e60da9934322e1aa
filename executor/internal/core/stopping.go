package core

import (
	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/grid"
)

// mostUnreached is how many jobs must fail to start, with none that did, before the work directory is blamed.
const mostUnreached = 3

// stopping is what decides to pause a run, or to stop one that is broken before it spends the user's allocation.
// A pause ends by itself. A stop cancels the waiting tasks, and lasts until the run is given tasks again.
type stopping struct {
	// why is set while the run is stopped.
	why ledger.Text
	// paused says that a pause has been recorded, and its end has not.
	paused bool
	// packsEmptiedAt is how many submits had returned when the stop last took attempts out of their packs.
	packsEmptiedAt int

	// failed holds the failed tasks among those that this owner was given or has judged.
	// In a chain, a task whose attempt was cancelled counts too.
	failed       map[int]bool
	anySucceeded bool
	// workdirSeen says that some job is known to have reached the work directory, and unreached counts those that did not.
	workdirSeen bool
	unreached   int
	// diskFull counts the attempts that cannot be fenced for want of space.
	diskFull int
	// diskFullUntil is when a fence of such an attempt last returned, or 0.
	diskFullUntil Moment
}

// pauseOrStop records a pause or its end, and gives up the unstarted work of a run that has stopped.
func (c *Core) pauseOrStop() {
	if c.queue.held {
		return
	}
	if why := c.pauseReason(); why != "" || c.stopping.paused {
		c.stopping.paused = why != ""
		c.warn(ledger.Submitting, why)
	}
	c.stopIfBroken()
	if c.stopped() {
		c.emptyPacks()
		c.cancelWaiting()
	}
}

// pauseReason says why nothing is submitted for now, if that is so.
func (c *Core) pauseReason() ledger.Text {
	switch {
	case c.ledger.Steering.Paused:
		return ledger.PausedByUser
	case c.stopping.diskFull > 0:
		return "submitting is paused: the disk or the quota of the work directory is full"
	case c.doubtsWorkdir() && c.queue.inFlight > 0:
		return "submitting is paused because " + c.unseenWorkdir()
	}
	return ""
}

func (c *Core) stopped() bool { return c.stopping.why != "" }

func (c *Core) stopIfBroken() {
	s := &c.stopping
	switch failed := len(s.failed); {
	case c.stopped():
	case c.cfg.MaxFailures > 0 && failed >= c.cfg.MaxFailures:
		s.why = textf("the run stopped at its limit on failed tasks, which is %d", c.cfg.MaxFailures)
	case c.cfg.MaxFirstFailures > 0 && failed >= c.cfg.MaxFirstFailures && !s.anySucceeded:
		s.why = textf("the run stopped because its first %d results were all failures", c.cfg.MaxFirstFailures)
	case c.doubtsWorkdir() && c.queue.inFlight == 0:
		s.why = "the run stopped because " + c.unseenWorkdir()
	}
}

// emptyPacks takes every unstarted attempt out of its pack, which would otherwise go on starting them.
// A submit that is under way has its turn when it returns.
func (c *Core) emptyPacks() {
	returned := c.queue.submits
	if c.queue.sending != nil {
		returned--
	}
	if c.stopping.packsEmptiedAt == returned {
		return
	}
	c.stopping.packsEmptiedAt = returned
	for _, j := range c.jobs {
		for a := range j.each {
			if j.packed() && j.phase != jobSubmitting && a.fenceable() {
				c.takeBack(a)
			}
		}
	}
	c.recheckAll()
}

// cancelWaiting cancels all the tasks that wait, so that a stopped run ends and a later Submit can repeat them.
func (c *Core) cancelWaiting() {
	c.enqueueDelayed(never)
	cancel := &ledger.Cancel{Reason: ledger.RunStopped, Why: "not submitted: " + c.stopping.why}
	for len(c.queue.nonEmpty) > 0 {
		cancel.Tasks = append(cancel.Tasks, c.takeAll(c.queue.nonEmpty[0])...)
	}
	if cancel.Tasks != nil {
		c.warn(ledger.Submitting, "")
		c.warn(ledger.Stopped, c.stopping.why)
		c.record(ledger.Record{Cancel: cancel})
	}
}

// countResult counts a task towards the limits on failures, or no longer does, by where it now stands.
func (c *Core) countResult(t *ledger.Task) {
	s := &c.stopping
	if c.cfg.MaxFailures == 0 && c.cfg.MaxFirstFailures == 0 {
		return
	}
	state := t.State()
	breaksChain := c.cfg.chain() && state == ledger.Cancelled && t.Verdict.Attempt.Number > 0
	s.anySucceeded = s.anySucceeded || state == ledger.Succeeded
	// A task that was not run says nothing of whether the batch is broken, and one that came after a failure has been counted in that.
	notRun := state == ledger.Failed && (t.Verdict.Cause == ledger.Dependency || t.Verdict.Cause == ledger.MissingInput && c.cfg.MaxFailures == 0)
	if !t.Dropped && !notRun && (state == ledger.Failed || breaksChain) {
		s.failed[t.ID] = true
	} else {
		delete(s.failed, t.ID)
	}
}

// liftStop gives a run that is stopped, or doubts its work directory, another chance with the tasks of an Add.
func (c *Core) liftStop(given *ledger.Batch) {
	if c.stopped() || c.doubtsWorkdir() {
		c.stopping.why = ""
		c.stopping.unreached, c.stopping.packsEmptiedAt = 0, 0
		c.warn(ledger.Stopped, "")
	}
	for i := range given.Len() {
		c.countResult(c.ledger.Named(ledger.Text(given.Name(i))))
	}
}

// doubtsWorkdir reports whether the compute nodes seem unable to see the work directory.
func (c *Core) doubtsWorkdir() bool {
	return !c.stopping.workdirSeen && c.stopping.unreached >= mostUnreached
}

func (c *Core) unseenWorkdir() ledger.Text {
	return textf("no job has started a task: the compute nodes do not seem to see the work directory %q, or the tasks' own; put both on a shared filesystem", c.cfg.Dir)
}

// countUnreached counts a job that failed by itself before its first task, and returns a hint for the verdict.
func (c *Core) countUnreached(a *attempt, r *grid.Job) ledger.Text {
	failedItself := r.Ending == grid.Exited && r.Code != 0 || r.Ending == grid.Signalled || r.Ending == grid.Unexplained
	if failedItself && c.blamesName(a) {
		return "; a symbolic link gives the work directory two names, and the next jobs get the other"
	}
	if c.stopping.workdirSeen || !failedItself || c.cfg.Traits.NoQueue {
		return ""
	}
	if a.Place == 0 && a.Task.Faults == 0 { // a pack counts once, and a task's retries not at all
		c.stopping.unreached++
	}
	return "; no job has started a task yet, so check that the compute nodes see the work directory"
}
