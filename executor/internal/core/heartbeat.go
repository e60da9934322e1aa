package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/executor/internal/wrapper"
	"github.com/gridexec/gridexec/internal/defaults"
)

// WatchdogRules is the part of an attempt's settings that is judged on the compute node.
func WatchdogRules(s *ledger.Settings) wrapper.Rules {
	var r wrapper.Rules
	k := &s.Kill
	if k.Slow > 0 || k.SlowFactor > 0 {
		r.Step, r.Slow, r.SlowFactor, r.SlowSteps = string(k.Step), k.Slow, k.SlowFactor, cmp.Or(k.SlowSteps, defaults.SlowSteps)
	}
	if k.Idle > 0 {
		r.Idle, r.IgnoreCPU = k.Idle, k.IgnoreCPU || s.Nodes > 1
	}
	if k.Idle > 0 || r.Step != "" {
		r.Watch = k.Watch.Strings()
	}
	if s.Signal != "" {
		r.Signal, r.SignalAfter = s.Signal, s.Time-s.SignalBefore
	}
	return r
}

// pulse reads the watchdogs' heartbeats, one at a time and in turn.
type pulse struct {
	hearts  []*heart
	turn    int
	readAt  time.Duration
	reading *heart
}

type heart struct {
	*attempt
	every time.Duration
	// beat is what was last read, at readAt. still is how long it has been the same while the job ran.
	beat   string
	readAt time.Duration
	still  spell
}

// listenForBeat passes over an attempt that waits its turn in a pack, since there can be very many.
func (c *Core) listenForBeat(a *attempt) {
	if a.Behind {
		return
	}
	if every := WatchdogRules(a.Settings).Beat(); every > 0 {
		c.pulse.hearts = append(c.pulse.hearts, &heart{attempt: a, every: every, readAt: c.now})
	}
}

// listenForNext turns to the attempt that follows one which has just ended.
func (c *Core) listenForNext(ended *attempt) {
	if ended.Behind {
		return
	}
	if next := c.ledger.NextInLane(ended.Attempt); next != nil {
		c.listenForBeat(c.byID[next.ID])
	}
}

// expected reports whether the watchdog should be at work.
func (h *heart) expected() bool {
	return !h.done && h.notice == nil && h.marker == nil && h.job.running.exceeds(h.every)
}

func (c *Core) takePulse() {
	p := &c.pulse
	if len(p.hearts) == 0 || p.reading != nil || !c.every(&p.readAt, defaults.BeatRead) {
		return
	}
	p.hearts = slices.DeleteFunc(p.hearts, func(h *heart) bool { return h.done })
	for range p.hearts {
		p.turn++
		if h := p.hearts[p.turn%len(p.hearts)]; h.expected() && c.now-h.readAt >= h.every {
			p.reading, h.readAt = h, c.now
			c.act(ReadBeat{Attempt: h.ID})
			return
		}
	}
}

func (in BeatRead) deliver(c *Core) {
	h := c.pulse.reading
	if c.pulse.reading = nil; !h.expected() {
		return
	}
	changed := in.Err == nil && in.Beat != h.beat
	// After a suspension or an outage, the count starts again.
	if changed || in.Err != nil || h.still.since < h.job.running.since {
		h.still.note(false, c.poller.clock)
	}
	h.still.note(in.Err == nil, c.poller.clock)
	if changed {
		h.beat = in.Beat
	}
	if silent := h.still.exceeds(defaults.MissedBeats*h.every) || h.Silent && !changed; silent != h.Silent {
		c.record(ledger.Record{Watchdog: &ledger.Watchdog{Attempt: h.ID, Silent: silent}})
	}
}
