package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/internal/rundir"
)

const (
	// shortRefill is how long free slots, if under a tenth of the queue, wait for others.
	shortRefill = 5 * time.Second
	// backlogRefill replaces shortRefill while there are tasks enough for a large array.
	backlogRefill = 30 * time.Second
	// pendingRefill replaces it while a large array's worth is pending too, and more would only queue.
	pendingRefill = 2 * time.Minute
	// maxPackTableBytes replaces maxTableBytes for packs, whose jobs are few.
	maxPackTableBytes = 768 << 10
	// rowBytes is about what a task takes in a script, besides its own text.
	rowBytes = 100
	// maxTableBytes splits an array whose script, which goes to every element, would be large.
	maxTableBytes = 256 << 10
)

// submission is a submit that has not returned.
type submission struct {
	token string
	group *group
	jobs  []*job
}

// dispatch sends the next array, if it is time for one.
func (c *Core) dispatch() {
	q := &c.queue
	c.enqueueDelayed(c.now)
	free := c.cfg.QueueSize - q.inFlight
	if !c.maySubmit() || q.sending != nil || q.makingShard || c.inputs.looking != nil || c.workers.state == workerPreparing || q.waiting == 0 || free <= 0 {
		return
	}
	if c.now < q.notBefore {
		c.wakeAt(q.notBefore)
		return
	}
	if q.round == 0 {
		urgent := q.nonEmpty[0].tasks[0].priority() > q.lastPriority
		if at := q.roundAt + c.refill(); free < min(q.waiting, c.largeArray()) && c.now < at && !urgent {
			c.wakeAt(at)
			return
		}
		q.round, q.roundAt = min(free, q.waiting), c.now
	}
	g := c.nextGroup()
	if g == nil {
		q.round = 0
		return
	}
	count := within(min(q.round, free, g.arraySize, c.room(g.shape)), g.site.mostJobs)
	if c.probing(g) {
		count = min(count, c.probesLeft(g))
	}
	size := within(c.packSize(g), g.site.mostTasks)
	if size > 1 && c.prepareWorker() {
		return
	}
	if size > 1 && c.autoPacks() {
		count = min(count, c.roomForAttempts()/size)
	}
	jobs := c.take(g, count, size)
	if size > 1 && len(jobs) > 0 && c.cfg.packsUnasked && !c.suitWorker(jobs) {
		g.needsBash = true
		c.giveBack(slices.Concat(jobs...))
		jobs = c.take(g, count, 1)
	}
	if c.lookAtInputs(jobs) {
		return
	}
	if len(jobs) > 0 {
		q.round -= len(jobs)
		c.send(g, jobs)
	} else if !q.makingShard {
		q.round = 0
	}
}

// maySubmit reports whether nothing but the scheduler could hold a task back.
func (c *Core) maySubmit() bool {
	q := &c.queue
	return !q.held && !q.draining && !c.stopped() && c.pauseReason() == "" && (!c.inOrder() || len(q.delayed) == 0)
}

// inOrder reports whether no task may overtake another.
func (c *Core) inOrder() bool { return c.cfg.QueueSize == 1 }

// refill is how long a few free slots wait for more.
func (c *Core) refill() time.Duration {
	switch large := c.largeArray(); {
	case c.queue.waiting < large:
		return shortRefill
	case c.poller.pending >= large:
		return pendingRefill
	}
	return backlogRefill
}

// largeArray is the size from which an array is worth a submit at once.
func (c *Core) largeArray() int {
	if c.cfg.Traits.NoQueue {
		return 1
	}
	return c.cfg.QueueSize / 10
}

// room is how many more jobs of a shape fit on a back end that has no queue.
func (c *Core) room(s ledger.Shape) int {
	t, q := &c.cfg.Traits, &c.queue
	room := c.cfg.QueueSize
	if t.NoQueue {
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

// nextGroup returns the group with the earliest task among those that may go now.
func (c *Core) nextGroup() *group {
	q := &c.queue
	for len(q.nonEmpty) > 0 {
		g := c.findReady(0)
		if g == nil {
			return nil
		}
		if c.waitsIn(c.firstOf(g), g) {
			return g
		}
		c.dropStale(g)
	}
	return nil
}

// heldUntil is when one of the things that hold a group back ends, and never if there is none.
func (c *Core) heldUntil(g *group) time.Duration {
	until := time.Duration(never)
	if c.now < g.notBefore {
		until = g.notBefore
	}
	gathered := len(g.tasks) >= within(c.largeArray(), g.site.mostJobs) || c.queue.inFlight == 0 && !c.gathers()
	if !gathered && c.now < g.gatherUntil {
		until = min(until, g.gatherUntil)
	}
	if until == never && c.probing(g) && c.probesLeft(g) <= 0 {
		return c.nextProbesAt(g)
	}
	return until
}

// findReady searches the heap of groups from a place down for the earliest that may go now.
// It goes below only those that are held back, and asks for a Tick for each of them.
func (c *Core) findReady(place int) *group {
	if place >= len(c.queue.nonEmpty) {
		return nil
	}
	g := c.queue.nonEmpty[place]
	until := c.heldUntil(g)
	if until == never {
		return g
	}
	c.wakeAt(until)
	if c.inOrder() {
		return nil
	}
	left, right := c.findReady(2*place+1), c.findReady(2*place+2)
	if left == nil || right != nil && right.tasks[0] < left.tasks[0] {
		return right
	}
	return left
}

// take removes the tasks for up to count jobs from a group. A shard must exist before the intent is
// recorded, or a crash would leave attempts that cannot be fenced; if one has to be made, it takes none.
func (c *Core) take(g *group, count, packSize int) [][]*ledger.Task {
	var tasks []*ledger.Task
	room := maxTableBytes
	if packSize > 1 {
		room = maxPackTableBytes
	}
	giveBack := func(from int) {
		c.giveBack(tasks[from:])
		tasks = tasks[:from]
	}
	for len(tasks) < count*packSize {
		c.dropStale(g)
		t := c.firstOf(g)
		if t == nil {
			break
		}
		room -= t.Definition.Size() + len(t.Name) + t.Settings.Size() + len(c.inputs.seen[t.ID].Text) + rowBytes
		if room < 0 && len(tasks) > 0 {
			if len(tasks) > packSize {
				giveBack(len(tasks) / packSize * packSize) // the next array fills that pack
			}
			break
		}
		if shard := (rundir.AttemptID{Task: t.ID}).Shard(); !c.queue.shards[shard] {
			giveBack(0)
			c.queue.makingShard = true
			c.act(MakeShard{Shard: shard, MayCreate: c.mayCreate(shard)})
			break
		}
		c.queue.pop(g)
		tasks = append(tasks, t)
	}
	return slices.Collect(slices.Chunk(tasks, packSize))
}

func (c *Core) giveBack(tasks []*ledger.Task) {
	for _, t := range tasks {
		c.enqueue(t)
	}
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

func (c *Core) send(g *group, jobs [][]*ledger.Task) {
	q := &c.queue
	q.submits++
	s := &submission{token: fmt.Sprintf("%s%d-%d", c.cfg.TokenPrefix, c.cfg.Epoch, q.submits), group: g}
	action := SubmitJobs{Token: s.token, Label: c.ledger.Opened.Label, Shape: g.shape, Avoid: g.avoid.Strings(), Jobs: make([][]Work, len(jobs))}
	intent := &ledger.Intent{Token: s.token, At: c.unixMilli(), Jobs: make([][]rundir.AttemptID, len(jobs))}
	intent.Avoids = g.avoid != ""
	action.Submitter = c.ledger.Submitters[g.submitter]
	action.ByLink = c.link.inUse && c.hasOtherName(action.Submitter)
	intent.ByLink = action.ByLink
	if size := len(jobs[0]); size > 1 {
		c.fitPacks(g, &action, size, c.suitWorker(jobs))
		intent.Claim, intent.Unasked = action.Claim, c.cfg.packsUnasked
		if action.Lanes > 1 {
			intent.Lanes = action.Lanes
		}
	}
	if c.cfg.Route != nil {
		intent.Cluster = c.cfg.Route(action.Shape.Resources())
	}
	for i, tasks := range jobs {
		for _, t := range tasks {
			id := rundir.AttemptID{Task: t.ID, Number: len(t.Attempts) + 1}
			intent.Jobs[i] = append(intent.Jobs[i], id)
			given := NewTask{Name: t.Name, Definition: t.Definition, Settings: t.NextSettings()}
			action.Jobs[i] = append(action.Jobs[i], Work{id, given, t.Uncounted(), c.takeStamps(t.ID, intent)})
			q.lastPriority = t.Settings.Priority
		}
	}
	if q.inFlight == 0 && c.poller.extraListings == 0 {
		c.poller.listedAt = c.now - c.cfg.Poll + c.hurriedPoll() // soon, to show why a first job waits
	}
	c.record(ledger.Record{Intent: intent})
	for i, tasks := range jobs {
		j := c.watch(c.ledger.Submit(s.token), i)
		j.phase = jobSubmitting
		if c.autoPacks() {
			j.planned = g.mean * time.Duration(len(tasks)/j.submit.Lanes)
		}
		s.jobs = append(s.jobs, j)
	}
	if c.probing(g) {
		if g.probes == 0 {
			g.probingSince = c.now
		}
		g.probes += len(jobs)
	}
	q.sending, g.gatherUntil = s, c.now+defaults.Gather
	c.act(action)
}
