package core

import (
	"time"

	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/defaults"
)

// advance is the evidence table: it gives a verdict if the evidence allows one, and else seeks
// what is missing. It may be called at any time.
func (c *Core) advance(a *attempt) {
	switch {
	case a.done:
		return
	case a.late && !a.IsLost():
		c.unwatch(a)
	case a.marker != nil:
		c.weighMarker(a)
	case a.notice != nil:
		if c.idle(a) {
			c.read(a, true)
		}
	case a.late:
		if !a.busy {
			c.unwatch(a)
		}
	case a.fence == Fenced:
		c.weighFence(a)
	case a.Cancelling && a.fenceable():
		c.fence(a)
	case a.job.over():
		c.weighSilence(a)
	case (a.job.relapsed || a.job.outOfReach) && a.fenceable():
		c.fence(a)
	case a.job.outOfReach && a.Cancelling:
		c.giveUp(a)
	default:
		c.awaitJob(a)
	}
	if !a.done && !a.late && a.Cancelling && !a.job.over() && !a.job.outOfReach && (a.claimed() || a.fenceTried) {
		c.cancelJob(a)
		c.hurry(a, min(c.hurriedPoll(), defaults.Gather))
	}
}

func (a *attempt) fenceable() bool { return !a.claimed() && a.fence == FenceUnanswered }

// giveUp ends a cancelled attempt whose job cannot be reached, perhaps ever again, after a last look for its marker.
func (c *Core) giveUp(a *attempt) {
	if a.missed.final {
		c.finish(a, &ledger.Verdict{State: ledger.Failed, Cause: ledger.Lost, Detail: textf("given up by a cancel, and it may still run; %s", a.Reason)})
	} else if !a.busy && (a.failures == 0 || c.due(a.retryAt)) {
		c.read(a, true)
		a.reading.final = true
	}
}

// awaitJob waits for an attempt whose job may be alive.
func (c *Core) awaitJob(a *attempt) {
	if a.job.absences > 0 || a.job.relapsed {
		c.hurry(a, c.hurriedPoll())
	}
	switch {
	case a.job.submitted != never && a.Job().ID == "" && !a.job.outOfReach:
		c.hurry(a, c.hurriedPoll())
		c.note(a, "its submit was uncertain; looking for its job by its token")
	case a.failures == 0:
		c.note(a, "")
	}
}

// weighMarker judges an attempt that has a whole marker, or a notice in its place.
func (c *Core) weighMarker(a *attempt) {
	m := a.marker
	killedForMemory := m.OOMKill && (!a.Settings.AllowOOM || m.Code != 0)
	// Where a cancel signals every process, the command can die before the wrapper hears of it.
	interrupted := m.Signal != "" || a.job.cancelSent && a.Cancelling && m.Code > 128
	switch {
	case m.NotStarted && a.Cancelling:
		c.finish(a, &ledger.Verdict{State: ledger.Cancelled, Detail: cancelledUnstarted})
	case m.NotStarted:
		c.finish(a, a.byMarker(ledger.NeverStarted))
	case killedForMemory:
		c.finish(a, a.byMarker(ledger.OutOfMemory))
	case m.TimeLimit:
		c.finish(a, a.byMarker(ledger.TimeLimit))
	case interrupted:
		if a.late || c.awaitReason(a) {
			c.finish(a, a.byInterruption())
		} else {
			c.note(a, "it was signalled; waiting for the scheduler to say why")
		}
	case m.Code != 0:
		c.finish(a, a.byMarker(ledger.Exit))
	case m.MissingOutput:
		c.finish(a, a.byMarker(ledger.MissingOutput))
	case c.awaitOutputs(a):
		c.finish(a, a.byMarker(""))
	}
}

// awaitReason reports whether the scheduler has said, or never will, why a job was signalled.
func (c *Core) awaitReason(a *attempt) bool {
	j := &a.job
	if j.outOfReach {
		return true
	}
	if j.over() {
		return j.cancelSent && a.Cancelling || c.awaitRecord(a)
	}
	if !j.awaited {
		j.awaited, j.markerClock, j.hurried = true, c.poller.clock, false
	}
	c.hurry(a, c.hurriedPoll())
	return c.poller.clock-j.markerClock >= c.cfg.MarkerTimeout
}

// weighFence judges an attempt that never started. A cancel is not done until the job has gone too.
func (c *Core) weighFence(a *attempt) {
	if !a.Cancelling {
		c.finish(a, a.neverStarted())
	} else if a.job.over() || a.job.outOfReach {
		c.finish(a, &ledger.Verdict{State: ledger.Cancelled, Detail: cancelledUnstarted, Fenced: true})
	}
}

// weighSilence judges an attempt whose job is over, and which has neither a marker nor a notice.
func (c *Core) weighSilence(a *attempt) {
	j := &a.job
	if a.missed.began < j.overAt || !a.missed.thorough && a.fenceable() {
		// With its notice in hand, a marker that blocks holds nothing up.
		if c.inboxListedSince(j.overAt) && c.idle(a) {
			c.read(a, true)
		}
		return
	}
	if a.fenceable() {
		c.fence(a)
		return
	}
	// Only the scheduler's clock can tell a job that is gone from a scheduler that is.
	settled := a.usableRecord() != nil || j.cancelSent && a.Cancelling ||
		c.awaitRecord(a) && c.poller.clock-j.overClock >= c.cfg.MarkerTimeout
	final := settled && a.waited >= c.patience(a)
	if final && a.missed.final {
		c.finish(a, a.byScheduler(c.cfg.MarkerTimeout))
		return
	}
	if a.failures == 0 && j.disputed {
		c.note(a, "its job has ended; waiting for its marker, or for accounting, which fails or still calls it alive")
	} else if a.failures == 0 {
		c.note(a, "its job has ended; waiting for its marker")
	}
	if !a.busy && (final && a.failures == 0 || c.due(a.retryAt)) {
		c.read(a, final)
		a.reading.final = final
	}
}

// patience is how long the marker of an ended job is waited for.
func (c *Core) patience(a *attempt) time.Duration {
	record := a.usableRecord()
	// After a node failure or a requeue the command may live on, and a partial marker may yet be whole.
	mayCome := a.missed.partial || a.job.requeued || record != nil && record.Ending == grid.NodeFailure
	if mayCome || record == nil && (!a.job.cancelSent || !a.Cancelling) {
		return c.cfg.MarkerTimeout
	}
	return min(defaults.RecordGrace, c.cfg.MarkerTimeout)
}

// ranNothing is the exit code of a job that found its attempts taken, or could not reach them.
const ranNothing = 125

// usableRecord returns the job's final record if it is of the very run that claimed the attempt, and of nothing else.
func (a *attempt) usableRecord() *grid.Job {
	r := a.job.record
	if r == nil || r.Ending == grid.Unexplained || !a.claimed() || r.Restarted || len(a.Submit.Jobs[a.Index]) > 1 {
		return nil
	}
	if r.Ending == grid.Exited && r.Code == ranNothing {
		return nil
	}
	return r
}
