package core

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/gridexec/gridexec/executor/internal/ledger"
)

// packReturns is how often in a row packs may leave a task unstarted before it gets a job of its own.
// It is more than a few slow tasks or preemptions cause, and keeps attempts from growing with the square of a pack.
const packReturns = 5

// planRetry adds to a verdict whether another attempt follows, from which budget, and with what more.
func (c *Core) planRetry(a *attempt, v *ledger.Verdict) {
	v.Retry = a.budget(v)
	if v.Cause == ledger.NeverStarted && (c.lacksWorker(a) || c.mayHaveMetFullDisk(a.job)) && !a.Task.Cancelling {
		v.Retry = ledger.Free
	}
	if v.Retry != ledger.Free {
		c.stopIfBroken() // an earlier verdict of this step may have reached a limit
		if c.stopped() {
			v.Retry = ""
		}
	}
	if v.Cause == ledger.NeverStarted && v.Retry != ledger.Free && !a.Task.Cancelling {
		if c.blamesName(a) {
			v.Retry = ledger.Free
		}
		c.tryOtherName(a)
	}
	var next ledger.Next
	s := a.Task.Settings
	switch {
	case v.Retry == "":
	case a.cutShort(v):
		next.Alone = true
	case v.Cause == ledger.OutOfMemory && s.MemoryFactor > 1:
		next.Memory = multiplied(a.Settings.Memory, s.MemoryFactor, 1<<20)
	case v.Cause == ledger.TimeLimit && s.TimeFactor > 1 && v.Retry == ledger.Failures:
		next.Time = multiplied(a.Settings.Time, s.TimeFactor, time.Second)
	case v.Cause == ledger.Unreachable || v.Cause == ledger.NeverStarted && a.job.givenUp && !a.job.violation.ownersFault:
		next.Avoid = ledger.Text(a.job.host)
	}
	if v.Retry != "" && a.job.givenUp && a.job.violation.tooLarge != "" {
		next.Smaller = true
	} else if v.Retry != "" && v.Cause == ledger.NeverStarted && a.packsUnstarted() >= packReturns {
		next.Alone = true
	}
	if next != (ledger.Next{}) {
		v.Next = &next
	}
}

// mayHaveMetFullDisk reports whether the disk was full at some time since a job was sent.
// The job's own fence cannot tell, since there may be room again by the time it is tried.
func (c *Core) mayHaveMetFullDisk(j *job) bool { return c.stopping.diskFullUntil > j.submittedAt }

// packsUnstarted counts the packs in a row that have left the task unstarted, this attempt's being the last.
func (a *attempt) packsUnstarted() (n int) {
	for _, sent := range slices.Backward(a.Task.Counting()) {
		if !sent.Packed() || sent.Verdict != nil && sent.Verdict.Cause != ledger.NeverStarted {
			break
		}
		if v := sent.Verdict; !sent.Unfound && (v == nil || v.Next == nil || !v.Next.Smaller) {
			n++
		}
	}
	return n
}

// multiplied rounds up to a whole unit, and stays far from overflow.
func multiplied[T ~int64](amount T, factor float64, unit T) T {
	return T(math.Ceil(min(float64(amount)*factor, 1<<61)/float64(unit))) * unit
}

// budget returns what pays for another attempt, if one follows.
func (a *attempt) budget(v *ledger.Verdict) ledger.Budget {
	t, s := a.Task, a.Task.Settings
	switch {
	case t.Cancelling || v.State == ledger.Succeeded || v.Cause == ledger.Lost || v.Cause == ledger.Blocked:
	case v.State == ledger.Cancelled:
		if a.Cancelling || v.Reason == ledger.TakenBack {
			return ledger.Free // with the first, the task was submitted again while this attempt was being cancelled
		}
	case v.Cause == ledger.NeverStarted && a.retryIsFree(v):
		return ledger.Free
	case (v.Cause == ledger.TimeLimit || v.Cause == ledger.Preempted) && int(t.Continues) < s.Continues:
		return ledger.Continue
	case slices.Contains(faults, v.Cause) || a.cutShort(v):
		if int(t.Faults) < s.FaultRetries {
			return ledger.Faults
		}
	case int(t.Failures) < s.Retries:
		return ledger.Failures
	}
	return ""
}

var faults = []ledger.Cause{ledger.NodeFailure, ledger.Preempted, ledger.NeverStarted, ledger.Unreachable}

// retryIsFree reports whether an attempt that never started is sent again without spending a retry.
// In a pack only the first attempt spends one, which is enough to end a run whose jobs never start.
func (a *attempt) retryIsFree(v *ledger.Verdict) bool {
	if a.job.givenUp && a.job.violation.ownersFault || (a.takenBack || a.sharedFence) && !a.job.givenUp {
		return true // it was the owner that kept it from starting
	}
	return v.Fenced && a.Unfound || a.Place > 0 || a.Moved
}

// cutShort reports whether it was its pack's time that ran out, before the attempt had had its own.
func (a *attempt) cutShort(v *ledger.Verdict) bool {
	return v.Cause == ledger.TimeLimit && a.Packed() && (int(a.Place) >= a.Submit.Lanes || a.Moved) && (a.marker == nil || !a.marker.TimeLimit)
}

// delayedRetry is a task that backs off before its retry.
type delayedRetry struct {
	until time.Duration
	task  int
}

// queueRetry puts a task back in the queue, after a pause that doubles with each retry that it has spent.
func (c *Core) queueRetry(t *ledger.Task, paid ledger.Budget) {
	spent := int(t.Failures + t.Faults)
	if paid != ledger.Failures && paid != ledger.Faults || spent == 0 || !t.NeedsAttempt() {
		c.enqueue(t)
		return
	}
	c.delay(t, c.now+doubled(spent-1, maxBackOff))
}

// delay keeps a waiting task out of the queue until a time.
func (c *Core) delay(t *ledger.Task, until time.Duration) {
	q := &c.queue
	q.backingOff[t.ID] = true
	i, _ := slices.BinarySearchFunc(q.delayed, until+1, func(r delayedRetry, at time.Duration) int { return cmp.Compare(r.until, at) })
	q.delayed = slices.Insert(q.delayed, i, delayedRetry{until, t.ID})
}

// enqueueDelayed puts back in the queue the tasks whose pause is over by some time.
func (c *Core) enqueueDelayed(by time.Duration) {
	q := &c.queue
	for len(q.delayed) > 0 && q.delayed[0].until <= by {
		delete(q.backingOff, q.delayed[0].task)
		c.enqueue(c.ledger.Task(q.delayed[0].task))
		q.delayed = q.delayed[1:]
	}
	if len(q.delayed) > 0 {
		c.wakeAt(q.delayed[0].until)
	}
}
