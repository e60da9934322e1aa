package core

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/executor/internal/rundir"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/defaults"
)

// submission is a submit that has not returned.
type submission struct {
	token    string
	line     *line
	attempts []*attempt
}

// dispatch sends the next array, if it is time for one.
func (c *Core) dispatch() {
	q := &c.queue
	free := c.cfg.QueueSize - q.inFlight
	if q.held || q.draining || q.sending != nil || q.makingShard || q.waiting == 0 || free <= 0 || !c.due(q.notBefore) {
		return
	}
	if q.round == 0 {
		if free < min(q.waiting, c.largeArray()) && !c.due(q.roundAt+defaults.Refill) {
			return
		}
		q.round, q.roundAt = min(free, q.waiting), c.now
	}
	l := c.nextLine()
	if l == nil {
		q.round = 0
		return
	}
	tasks := c.take(l, min(q.round, free, l.limit, c.room(l.shape)))
	if len(tasks) > 0 {
		q.round -= len(tasks)
		c.send(l, tasks)
	} else if !q.makingShard {
		q.round = 0
	}
}

// largeArray is the size from which an array is worth a submit at once.
func (c *Core) largeArray() int {
	if c.cfg.Traits.CPUs > 0 {
		return 1
	}
	return c.cfg.QueueSize / 10
}

// room is how many more jobs of a shape fit on a back end that has no queue.
func (c *Core) room(s ledger.Shape) int {
	t, q := &c.cfg.Traits, &c.queue
	room := c.cfg.QueueSize
	if t.CPUs > 0 {
		room = (t.CPUs - q.cpus) / max(s.CPUs, 1)
	}
	if t.Memory > 0 && s.Memory > 0 {
		room = min(room, int((t.Memory-q.memory)/s.Memory))
	}
	if q.cpus == 0 {
		return max(room, 1) // what can never fit is for the back end to refuse
	}
	return room
}

// nextLine returns the line with the earliest task among those that may go now.
func (c *Core) nextLine() *line {
	var next *line
	// Backwards, because head moves the last line into the place of one that it empties.
	for i := len(c.queue.busy) - 1; i >= 0; i-- {
		l := c.queue.busy[i]
		if c.head(l) == nil || !c.due(l.notBefore) {
			continue
		}
		if len(l.tasks) < c.largeArray() && c.queue.inFlight > 0 && !c.due(l.gatherUntil) {
			continue
		}
		if next == nil || l.tasks[0] < next.tasks[0] {
			next = l
		}
	}
	return next
}

// take removes up to n tasks from a line. A shard must exist before the intent is recorded,
// or a crash would leave attempts that cannot be fenced; if one has to be made, it takes none.
func (c *Core) take(l *line, n int) []*ledger.Task {
	var tasks []*ledger.Task
	for size := 0; len(tasks) < n; {
		t := c.head(l)
		if t == nil {
			break
		}
		if size += t.Definition.Size() + len(t.Name); size > defaults.MaxTableBytes && len(tasks) > 0 {
			break
		}
		if shard := (rundir.AttemptID{Task: t.ID}).Shard(); !c.queue.shards[shard] {
			for _, taken := range tasks {
				c.enqueue(taken)
			}
			c.queue.makingShard = true
			c.act(MakeShard{Shard: shard, MayCreate: c.mayCreate(shard)})
			return nil
		}
		c.queue.pop(l)
		tasks = append(tasks, t)
	}
	return tasks
}

// mayCreate reports whether no job could still run an attempt whose claim or fence was in the shard.
func (c *Core) mayCreate(shard int) bool {
	for id := shard * defaults.ShardSize; id < (shard+1)*defaults.ShardSize; id++ {
		if t := c.ledger.Task(id); t != nil && len(t.Attempts) > 0 && (t.Live() != nil || c.mayHaveStrays()) {
			return false
		}
	}
	return true
}

func (in ShardMade) deliver(c *Core) {
	c.queue.makingShard = false
	c.queue.shards[in.Shard] = in.Err == nil
	if in.Err != nil {
		c.trouble(ledger.Submitting, "cannot submit", in.Err)
		c.backOff()
	}
}

func (c *Core) send(l *line, tasks []*ledger.Task) {
	q := &c.queue
	q.tokens++
	s := &submission{token: fmt.Sprintf("%s%d-%d", c.cfg.TokenPrefix, c.cfg.Epoch, q.tokens), line: l}
	intent := &ledger.Intent{Token: s.token, At: c.unixMilli()}
	if c.cfg.Route != nil {
		intent.Cluster = c.cfg.Route(l.shape.Resources())
	}
	action := SubmitJobs{Token: s.token, Shape: l.shape}
	for _, t := range tasks {
		id := rundir.AttemptID{Task: t.ID, Number: len(t.Attempts) + 1}
		intent.Jobs = append(intent.Jobs, []rundir.AttemptID{id})
		action.Jobs = append(action.Jobs, Work{id, NewTask{t.Name, t.Definition, t.Settings}})
	}
	if q.inFlight == 0 && c.poller.owed == 0 {
		c.poller.listedAt = c.now - c.cfg.Poll + c.hurriedPoll() // soon, to show why a first job waits
	}
	c.record(ledger.Record{Intent: intent})
	for _, t := range tasks {
		a := c.watch(t.Latest())
		a.job.submitted = never
		s.attempts = append(s.attempts, a)
	}
	q.sending, l.gatherUntil = s, c.now+defaults.Gather
	c.act(action)
}

func (in Submitted) deliver(c *Core) {
	q, s, r := &c.queue, c.queue.sending, in.Receipt
	q.sending = nil
	switch r.Outcome {
	case grid.Accepted:
		c.record(ledger.Record{Accepted: &ledger.Accepted{Token: s.token, Cluster: r.Cluster, IDs: r.IDs, Running: c.cfg.Traits.CPUs > 0}})
		c.trouble(ledger.Submitting, "", nil)
		q.refusals, s.line.refusals = 0, 0
		s.line.limit = min(s.line.limit+s.line.limit/4+1, defaults.MaxArray)
	case grid.Refused:
		c.withdraw(s)
		c.refuse(s.line, r.Message)
	case grid.RefusedForNow:
		c.withdraw(s)
		c.trouble(ledger.Submitting, "the submit was refused for now", errors.New(r.Message))
		c.slowDown(s, r.MaxCount)
	default:
		if r.Cluster != "" {
			c.record(ledger.Record{Accepted: &ledger.Accepted{Token: s.token, Cluster: r.Cluster}})
		}
		c.trouble(ledger.Submitting, "the last submit was uncertain", errors.New(r.Message))
		s.line.limit = max(len(s.attempts)/2, 1) // each job that does not exist costs a fence
		c.slowDown(s, 0)
	}
	for _, a := range s.attempts {
		a.job.submitted = c.moment
		c.advance(a)
	}
}

func (c *Core) withdraw(s *submission) {
	for _, a := range s.attempts {
		if !a.done && a.Cancelling { // its number must not be used again, since it may have been fenced
			c.finish(a, &ledger.Verdict{State: ledger.Cancelled, Detail: cancelledUnstarted})
		}
	}
	c.record(ledger.Record{Withdrawn: &ledger.Withdrawn{Token: s.token}})
	for _, a := range s.attempts {
		if !a.done {
			c.unwatch(a)
		}
	}
	s.line.gatherUntil = 0
	c.queue.round += len(s.attempts)
	clear(c.queue.shards) // a deleted shard is one cause
}

// refuse fails every task in a line, since the scheduler would say the same of each.
func (c *Core) refuse(l *line, message string) {
	refusal := &ledger.Refusal{Message: message}
	for t := c.head(l); t != nil; t = c.head(l) {
		refusal.Tasks = append(refusal.Tasks, t.ID)
		c.queue.pop(l)
	}
	c.queue.round = 0
	c.record(ledger.Record{Refused: refusal})
}

// slowDown tries a smaller array at once if the scheduler suggests one, and else backs off.
func (c *Core) slowDown(s *submission, maxCount int) {
	if 0 < maxCount && maxCount < len(s.attempts) {
		s.line.limit = maxCount
		return
	}
	s.line.notBefore = c.now + doubled(s.line.refusals, defaults.MaxBackOff)
	s.line.refusals++
	c.backOff()
}

// backOff holds back every line, briefly, so that an outage does not cost a submit for each shape.
func (c *Core) backOff() {
	q := &c.queue
	q.notBefore, q.round = c.now+doubled(q.refusals, c.cfg.Poll), 0
	q.refusals++
}

// doubled is a second, doubled n times, up to a limit.
func doubled(n int, limit time.Duration) time.Duration { return min(time.Second<<min(n, 20), limit) }

// expected lists the jobs that the owner is waiting for.
func (c *Core) expected() []grid.JobID {
	var jobs []grid.JobID
	for _, a := range c.watched {
		if !a.done && !a.late && a.job.submitted != never {
			jobs = append(jobs, a.Job())
		}
	}
	return slices.Concat(jobs, c.reaper.suspects)
}
