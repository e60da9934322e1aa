package core

import (
	"fmt"
	"time"

	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/executor/internal/rundir"
	"github.com/gridexec/gridexec/internal/defaults"
)

// attempt is the evidence gathered on one attempt. After a restart it is gathered again.
type attempt struct {
	*ledger.Attempt
	job  job
	done bool
	// late says that the attempt is lost, and only a late marker is sought. It holds no slot.
	late bool

	// notice is the one seen in the inbox, and noticeName its file.
	notice     *rundir.Report
	noticeName string
	// marker is a whole one or, when evidence says so, a notice standing in for it.
	marker   *rundir.Marker
	evidence ledger.Evidence
	// claimedAt is when the claim was first known. It is 0 if that was before this owner, or never.
	claimedAt Moment

	// busy says that a read, a fence or a check of outputs is under way. The next waits for retryAt.
	busy    bool
	retryAt time.Duration
	// failures counts the file calls in a row that gave no answer, and misses the reads that
	// did not find the marker which a notice announced.
	failures, misses int
	// waited adds up the pauses that ended in an answer, so it stands still while the filesystem does.
	waited, pause time.Duration
	// reading is the read under way, and missed the last one that found no whole marker.
	reading, missed read
	// refreshedAt is when the last thorough read began or, before any, when the attempt was first watched.
	refreshedAt time.Duration

	// fence is the last answer to a fence. One was first wanted at fenceWanted.
	fence       FenceResult
	fenceWanted Moment
	fenceTried  bool
	// outputsSeen says that the wait for the outputs is over, for outputsErr if that is set.
	outputsSeen bool
	outputsErr  error
}

type read struct {
	began    Moment
	thorough bool
	partial  bool
	// final says that it began after the wait for the marker was over.
	final bool
}

func (c *Core) track(la *ledger.Attempt) *attempt {
	a := &attempt{Attempt: la, refreshedAt: c.now}
	c.watched = append(c.watched, a)
	c.byID[la.ID] = a
	return a
}

func (c *Core) watch(la *ledger.Attempt) *attempt {
	c.queue.inFlight++
	c.queue.occupy(la.Settings.Shape, 1)
	c.inbox.stirredAt = c.now
	return c.track(la)
}

func (c *Core) watchLate(la *ledger.Attempt) *attempt {
	a := c.track(la)
	a.late = true
	return a
}

// unwatch frees the attempt's slot, and queues its task if that needs another attempt.
func (c *Core) unwatch(a *attempt) {
	a.done = true
	delete(c.byID, a.ID)
	if !a.late {
		c.queue.inFlight--
		if !a.job.outOfReach {
			c.queue.occupy(a.Settings.Shape, -1)
		}
		c.inbox.stirredAt = c.now
		c.enqueue(a.Task)
	}
}

// answered returns the attempt that a file call was made for, unless it is done.
func (c *Core) answered(id rundir.AttemptID) *attempt {
	a := c.byID[id]
	if a == nil || !a.busy {
		return nil
	}
	a.busy = false
	return a
}

// idle reports whether the attempt's next file call may start.
func (c *Core) idle(a *attempt) bool { return !a.busy && c.due(a.retryAt) }

// unanswered backs off from a file call that proved nothing.
func (c *Core) unanswered(a *attempt, what string, err error) {
	a.retryAt, a.pause = c.now+doubled(a.failures, defaults.Sweep), 0
	a.failures++
	c.note(a, fmt.Sprintf("%s: %v", what, err))
}

// wait counts the pause that an answer has just ended, and starts a longer one.
func (c *Core) wait(a *attempt, limit time.Duration) {
	a.failures = 0
	a.waited += a.pause
	a.pause = clamp(a.waited, defaults.FollowPoll, defaults.Sweep)
	if left := limit - a.waited; left > 0 {
		a.pause = min(a.pause, left)
	}
	a.retryAt = c.now + a.pause
}

func (a *attempt) resetWait() { a.waited, a.pause, a.retryAt, a.failures = 0, 0, 0, 0 }

// note records what the attempt waits for, and that it was claimed, if either is news.
func (c *Core) note(a *attempt, text string) {
	claimed := a.claimedAt != 0 && !a.Claimed
	if !a.late && (claimed || a.Note != ledger.Text(text)) {
		c.record(ledger.Record{Note: &ledger.Note{Attempt: a.ID, Text: ledger.Text(text), Claimed: claimed}})
	}
}

func (a *attempt) claimed() bool { return a.Claimed || a.claimedAt != 0 }

func (c *Core) sawClaim(a *attempt) {
	if !a.claimed() {
		a.claimedAt = c.moment
	}
}
