package core

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/defaults"
)

// ruleState is what the owner's kill rules (for pending, blocked, unstarted and unreachable jobs) know of a job.
type ruleState struct {
	pending, blocked, running, unreachable streak
	// host is where the job was last seen running.
	host string
	// metOutage says that the inbox was stuck at the job's last listing.
	metOutage bool
	// lostTouch says that the job was unreachable when last seen alive, so its command may outlive it.
	lostTouch bool
	// violation is the rule that the job seems to have broken without starting, or nil. It takes effect only
	// once a fence of the job's first attempt has proved that the job has not started. The job is then givenUp.
	violation *violation
	givenUp   bool
}

// violation is a broken rule, as the verdict that it gives to the job's attempts.
type violation struct {
	cause  ledger.Cause
	detail ledger.Text
	// ownersFault says that the owner may have caused it, by keeping the job from a host or by packing it.
	ownersFault bool
	// tooLarge is what the scheduler said of a pack that can never start.
	tooLarge string
}

// streak is how long something has held at every look, by the poller's clock, which stands still in an outage.
type streak struct {
	holds        bool
	since, until time.Duration
}

func (s *streak) note(holds bool, clock time.Duration) {
	if !s.holds || !holds {
		s.since = clock
	}
	s.holds, s.until = holds, clock
}

func (s *streak) length() time.Duration { return s.until - s.since }

// exceeds is false for a limit that is off.
func (s *streak) exceeds(limit time.Duration) bool { return limit > 0 && s.length() >= limit }

// applyRules takes in a job's row, which is nil if a complete listing lacks it.
func (c *Core) applyRules(j *job, row *grid.Job) {
	if row == nil {
		row = &grid.Job{}
	} else if row.Phase != grid.Ended {
		j.lostTouch = row.Unreachable
	}
	clock := c.poller.clock
	pending := row.Phase == grid.Pending && !j.ignoresReason(row)
	j.pending.note(pending, clock)
	j.blocked.note(pending && row.Obstacle != grid.NoObstacle, clock)
	j.unreachable.note(row.Unreachable && row.Phase != grid.Ended, clock)
	if j.metOutage && !c.inboxStuck() {
		j.running.note(false, clock) // the outage that has just ended may have held up the job too
	}
	j.running.note(row.Phase == grid.Running && !row.Suspended, clock)
	j.metOutage, j.host = c.inboxStuck(), cmp.Or(row.Host, j.host)
	if !c.stopping.workdirSeen && j.running.exceeds(2*defaults.VisibilityWait) {
		c.noteStart(j.submit) // a wrapper that could not see the run would have given up
	}

	if j.unreachable.exceeds(j.settings.Kill.Unreachable) || row.Leftover && j.first().Removal != "" {
		c.remove(j, row)
	}
	// A fence that was sent may take effect at any time, so the violation that led to it must stand.
	first := j.first()
	if j.violation != nil && (j.givenUp || first.busy || first.fenceTries != noFenceTried) {
		return
	}
	j.violation = c.findViolation(j, row)
	if j.violation != nil {
		c.addToRecheck(first)
	}
}

// findViolation returns nil for a job that has started, or breaks no rule.
func (c *Core) findViolation(j *job, row *grid.Job) *violation {
	k := &j.settings.Kill
	unstarted := cmp.Or(k.Unstarted, defaults.KillUnstarted)
	if j.metOutage {
		unstarted *= outagePatience
	}
	pending := func(s streak) *violation {
		detail := textf("given up after %v pending; the scheduler says %s", s.length().Round(time.Second), diagnosisOf(row))
		return &violation{cause: ledger.Blocked, detail: detail}
	}
	switch {
	case j.claimed:
	// LSF lets a job pend for ever, with no obstacle, if it was kept from the only host that suits it.
	case (j.blocked.holds || j.pending.exceeds(defaults.KillUnstarted)) && avoided(j.first().Task.Counting(), 1) != "",
		j.blocked.holds && j.submit.Avoids:
		detail := textf("its job was kept from a host, and could not start; the scheduler says %s", diagnosisOf(row))
		return &violation{cause: ledger.NeverStarted, ownersFault: true, detail: detail}
	case j.blocked.holds && row.Obstacle == grid.Hopeless && c.asksForMore(j):
		detail := textf("its pack could never start; the scheduler says %s", diagnosisOf(row))
		return &violation{cause: ledger.NeverStarted, ownersFault: true, tooLarge: diagnosisOf(row), detail: detail}
	case j.blocked.exceeds(k.Blocked):
		return pending(j.blocked)
	case j.pending.exceeds(k.Pending):
		return pending(j.pending)
	case j.running.exceeds(unstarted):
		detail := textf("its job was running on %s for %v without starting it", cmp.Or(j.host, "its host"), j.running.length().Round(time.Second))
		return &violation{cause: ledger.NeverStarted, detail: detail}
	}
	return nil
}

// failsByRule reports whether the attempt is to be fenced for its job's violation. In a pack the first attempt
// is fenced alone, to prove that the job has not started, and the others only then.
func (a *attempt) failsByRule() bool {
	j := a.job
	return j.violation != nil && !j.claimed && (j.givenUp || a == j.first())
}

// failByRule gives a fenced attempt the verdict of its job's violation.
func (c *Core) failByRule(a *attempt) {
	j := a.job
	if !j.givenUp {
		j.givenUp = true
		for other := range j.each {
			c.takeBack(other)
		}
		c.wakeAt(c.now + 1) // to fence the others
		if j.violation.tooLarge != "" {
			c.shrinkPacks(j, j.violation.tooLarge)
		} else if j.violation.ownersFault {
			c.queue.needEveryHost[j.settings.Shape] = true
		}
	}
	c.finishFenced(a, unstartedFailure(j.violation.cause, j.violation.detail))
}

// remove forces an unreachable job out of the scheduler, once the journal says why.
func (c *Core) remove(j *job, row *grid.Job) {
	for a := range j.each {
		if a.Removal == "" {
			why := textf("its job was removed after %v out of touch with %s; the scheduler said %s",
				j.unreachable.length().Round(time.Second), cmp.Or(j.host, "its host"), diagnosisOf(row))
			c.record(ledger.Record{Note: &ledger.Note{Attempt: a.ID, Text: a.Note, Removal: why}})
		}
	}
	c.cancelJob(j)
}

// removed reports whether the attempt's job was removed by force, and did not come back to end in another way.
func (a *attempt) removed() bool {
	r := a.job.final
	endedByItself := r != nil && (r.Ending == grid.TimeLimit || r.Ending == grid.OutOfMemory || r.Ending == grid.Exited && r.Code <= 128)
	return a.Removal != "" && !endedByItself
}

// ignoresReason reports whether the user has exempted the row's reason from the rules for pending jobs.
func (j *job) ignoresReason(row *grid.Job) bool {
	return slices.ContainsFunc(j.settings.Kill.IgnoreReasons.Strings(), func(reason string) bool {
		return strings.Contains(strings.ToLower(diagnosisOf(row)), strings.ToLower(reason))
	})
}
