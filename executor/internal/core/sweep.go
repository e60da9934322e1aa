package core

import (
	"slices"
	"time"

	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/internal/defaults"
)

// sweeper reads markers that nothing has announced, one at a time and in turn, in case
// a notice cannot be seen and the scheduler never says that its job has ended.
type sweeper struct {
	liveAt, lostAt     time.Duration
	liveTurn, lostTurn int
}

func (c *Core) sweep() {
	s := &c.sweeper
	if len(c.lost) == 0 {
		s.lostAt = c.now
	} else if c.every(&s.lostAt, defaults.Sweep) {
		c.sweepLost()
	}
	stuck := c.ledger.Troubles[ledger.Inbox] != ""
	pause := defaults.Sweep
	if stuck {
		pause = defaults.StuckSweep
	}
	if c.queue.inFlight == 0 {
		s.liveAt = c.now
	} else if c.every(&s.liveAt, pause) {
		c.sweepLive(stuck)
	}
}

// every reports whether a pause has passed since last, and then starts the next.
func (c *Core) every(last *time.Duration, pause time.Duration) bool {
	if !c.due(*last + pause) {
		return false
	}
	*last = c.now
	c.due(c.now + pause)
	return true
}

func (c *Core) sweepLost() {
	if c.lost = slices.DeleteFunc(c.lost, func(a *ledger.Attempt) bool { return !a.IsLost() }); len(c.lost) == 0 {
		return
	}
	c.sweeper.lostTurn++
	if lost := c.lost[c.sweeper.lostTurn%len(c.lost)]; c.byID[lost.ID] == nil {
		c.read(c.watchLate(lost), true)
	}
}

// sweepLive leaves young attempts alone while the inbox works, since looking early plants a stale "not found".
func (c *Core) sweepLive(stuck bool) {
	blind := stuck || c.ledger.Troubles[ledger.Listing] != ""
	for range c.jobs {
		c.sweeper.liveTurn++
		j := c.jobs[c.sweeper.liveTurn%len(c.jobs)]
		if j.live == 0 || j.over() || j.submitted == never {
			continue
		}
		a := j.nextToSweep()
		if a == nil || !a.Ran && !blind || a.busy || a.retryAt > c.now {
			continue
		}
		if thorough := c.now-a.refreshedAt >= c.cfg.MarkerTimeout; thorough || stuck {
			c.read(a, thorough)
			return
		}
	}
}

// nextToSweep takes turns between the first attempts of a job, which are the likeliest to have
// ended, and all the others, which a marker that cannot be read must not hide.
func (j *job) nextToSweep() *attempt {
	var silent []*attempt
	for a := range j.each {
		if a.marker == nil && a.notice == nil && a.fence != Fenced {
			silent = append(silent, a)
		}
	}
	if silent == nil {
		return nil
	}
	if j.sweeps++; j.sweeps%2 == 1 {
		silent = silent[:min(len(silent), j.submit.Lanes)]
	}
	return silent[j.sweeps/2%len(silent)]
}
