package core

import (
	"cmp"
	"time"

	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/defaults"
)

// durations is what a line has learnt of how long its tasks take.
type durations struct {
	samples int
	mean    time.Duration
	// probes counts the single jobs sent, since probingSince, while there were too few samples.
	probes       int
	probingSince time.Duration
}

// pace is how a pack is getting on.
type pace struct {
	// progressAt is when it was last seen to start or to end an attempt.
	progressAt time.Duration
	// planned is how long an automatic pack was meant to take, and spent what its ended attempts took.
	planned, spent time.Duration
	ended          int
	hadOOMKill     bool
}

func (c *Core) packs() bool { return c.cfg.Pack > 1 || c.autoPacks() }

func (c *Core) autoPacks() bool { return c.cfg.Pack < 0 }

// took is how long an attempt held its lane, or 0 if that is not known.
func took(v *ledger.Verdict) time.Duration {
	if v.Started == 0 || v.Ended < v.Started {
		return 0
	}
	return time.Duration(v.Ended-v.Started)*time.Millisecond + defaults.TaskOverhead
}

func (c *Core) learnDuration(a *ledger.Attempt) {
	if d := took(a.Verdict); d > 0 && c.packs() {
		l := c.queue.line(c.kindFor(a.Settings))
		l.samples++
		l.mean += (d - l.mean) / time.Duration(min(l.samples, defaults.PackMemory))
	}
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

// lanes is how many of a line's tasks run at once in a job. Only CPUs and memory can be shared out.
func (c *Core) lanes(l *line) int {
	s := &l.shape
	if !l.packable || c.cfg.Traits.CPUs > 0 || s.GPUs > 0 || s.Nodes > 1 || s.Tasks > 1 {
		return 1
	}
	lanes := max(c.cfg.Lanes, 1)
	if l.maxMemory > 0 && s.Memory > 0 {
		lanes = min(lanes, max(int(l.maxMemory/s.Memory), 1))
	}
	return lanes
}

func (c *Core) probing(l *line) bool {
	return c.autoPacks() && l.packable && l.samples < defaults.PackSamples
}

// probesLeft is how many single jobs a line may send to learn its durations. Their number
// doubles as time passes, since tasks that are slow to end need no packs.
func (c *Core) probesLeft(l *line) int {
	if l.probes == 0 {
		l.probingSince = c.now
	}
	doublings := min(int((c.now-l.probingSince)/defaults.PackProbing), 20)
	left := 2*defaults.PackSamples<<doublings - l.probes
	if left <= 0 {
		c.due(l.probingSince + time.Duration(doublings+1)*defaults.PackProbing)
	}
	return left
}

// packSize is the number of tasks in each of a line's next jobs.
func (c *Core) packSize(l *line) int {
	switch {
	case !l.packable || c.probing(l):
		return 1
	case !c.autoPacks():
		return c.cfg.Pack
	}
	lanes, slots, shortest := c.lanes(l), c.cfg.QueueSize, defaults.ShortestPack
	if cpus := c.cfg.Traits.CPUs; cpus > 0 {
		slots, shortest = min(slots, max(cpus/max(l.shape.CPUs, 1), 1)), defaults.ShortestLocalPack
	}
	// The work is spread over the slots, in jobs that are neither too short to be worth one nor long.
	aim := clamp(min(l.mean, defaults.PackAim)*time.Duration(len(l.tasks))/time.Duration(lanes*slots), shortest, defaults.PackAim)
	if limit := l.shape.Time; limit > 0 {
		aim = min(aim, limit/defaults.PackSlowness)
	}
	return min(max(int(aim/l.mean), 1)*lanes, defaults.MaxPack)
}

// fitPacks makes a submit, whose largest job has size attempts, ask for what its packs need.
func (c *Core) fitPacks(l *line, s *SubmitJobs, size int) {
	s.Lanes = min(c.lanes(l), size)
	if s.Lanes > 1 {
		s.Shape.CPUs, s.Shape.Memory = s.Lanes*max(l.shape.CPUs, 1), int64(s.Lanes)*l.shape.Memory
	}
	limit, turns := l.shape.Time, time.Duration((size+s.Lanes-1)/s.Lanes)
	switch {
	case c.autoPacks(): // it asks for no more time than the user did, which may be all that the queue allows
		s.Window = min(2*defaults.PackAim, cmp.Or(limit/2, 2*defaults.PackAim))
	case limit == 0 || c.cfg.Traits.CPUs > 0:
	default:
		most := max(limit, cmp.Or(l.maxTime, defaults.LongestPack))
		if limit <= most/turns {
			s.Shape.Time = limit * turns
		} else {
			s.Shape.Time, s.Window = most, max(most-limit, most/2)
		}
	}
}

// recallTails takes the unstarted attempts out of slow packs, when they would start sooner in another job.
func (c *Core) recallTails() {
	q := &c.queue
	idle := q.waiting == 0 && c.poller.pending == 0 && q.inFlight < c.cfg.QueueSize
	for _, j := range c.jobs {
		if !j.running.holds {
			j.progressAt = c.now
		}
		if !idle || j.live <= j.submit.Lanes || !j.running.holds || j.metOutage || c.room(j.settings.Shape) <= 0 || !c.slow(j) {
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
