package core

import (
	"time"

	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/defaults"
)

// pace is how a pack is getting on.
type pace struct {
	// progressAt is when it was last seen to start or to end an attempt.
	progressAt time.Duration
	// planned is how long an automatic pack was meant to take, and spent what its ended attempts took.
	planned, spent time.Duration
	ended          int
	hadOOMKill     bool
}

func (c *Core) notePace(a *attempt) {
	j := a.job
	c.learnDuration(a.Attempt)
	if d := took(a.Verdict); d > 0 {
		j.spent, j.ended = j.spent+d, j.ended+1
	}
	if a.claimed() {
		j.progressAt = c.now
	}
	j.hadOOMKill = j.hadOOMKill || a.marker != nil && a.marker.OOMKill
}

// blamedAlready reports whether a pack's record speaks of a kill for memory that an earlier attempt has accounted for.
func (j *job) blamedAlready() bool {
	return j.hadOOMKill && j.record != nil && j.record.Ending == grid.OutOfMemory
}

// recallTails takes the unstarted attempts out of slow packs, when they would start sooner in another job.
func (c *Core) recallTails() {
	q := &c.queue
	idle := c.maySubmit() && q.waiting == 0 && c.poller.pending == 0 && q.inFlight < c.cfg.QueueSize
	for _, j := range c.jobs {
		if !j.running.holds {
			j.progressAt = c.now
		}
		if !idle || j.live < 2 || !j.running.holds || j.metOutage || c.room(j.settings.Shape) <= 0 || !c.slow(j) {
			continue
		}
		for a := range j.each {
			if a.Behind && a.fenceable() {
				a.recalled = true
				c.stir(a)
			}
		}
	}
}

// gatherTail holds a line back while what a pack left is being fenced, so that it goes out together.
func (c *Core) gatherTail(t *ledger.Task) {
	l := c.queue.line(c.kindOf(t))
	l.notBefore = max(l.notBefore, c.now+defaults.TailGather)
}

// slow reports whether a pack is held up by one task, or will take far longer than was planned.
func (c *Core) slow(j *job) bool {
	stalled := min(c.now-j.progressAt, j.running.length())
	l := c.queue.lines[c.kindFor(j.settings)]
	if l == nil || l.samples == 0 {
		// All tasks may be this long, so each recall doubles the patience.
		return stalled >= defaults.PackAim<<min(j.first().ID.Number-1, 10)
	}
	if stalled >= max(defaults.PackStall, defaults.PackSlowness*l.mean) {
		return true
	}
	if j.planned == 0 || j.ended == 0 {
		return false
	}
	left := j.spent / time.Duration(j.ended) * time.Duration(j.live/j.submit.Lanes)
	return left >= defaults.PackSlowness*max(j.planned, defaults.PackStall)
}
