package core

import (
	"container/heap"
	"slices"
	"time"

	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/internal/defaults"
)

// queue holds the waiting tasks, and counts what the live attempts use.
type queue struct {
	held, draining bool
	// lines has a line for each shape ever seen; busy has those that are not empty.
	lines   map[ledger.Shape]*line
	busy    []*line
	waiting int // entries in all lines

	inFlight int
	cpus     int
	memory   int64

	// round is how many more tasks may go out before the free slots are counted again.
	round   int
	roundAt time.Duration
	// sending is the one submit that is under way.
	sending *submission
	tokens  int
	// refusals counts the submits in a row that were not accepted; none is made before notBefore.
	refusals  int
	notBefore time.Duration

	// shards holds those seen to exist since the last refusal.
	shards      map[int]bool
	makingShard bool
}

// line is the waiting tasks of one shape.
type line struct {
	shape ledger.Shape
	// tasks may hold a number twice, or one whose task no longer waits in this line.
	tasks numbers
	// limit is the size of the next array, which shrinks while the scheduler refuses.
	limit    int
	refusals int
	// notBefore holds back any array, and gatherUntil a small one.
	notBefore, gatherUntil time.Duration
}

func newQueue(cfg Config) queue {
	return queue{held: cfg.Hold, lines: map[ledger.Shape]*line{}, shards: map[int]bool{}}
}

// enqueue puts a task in line, if it needs an attempt.
func (c *Core) enqueue(t *ledger.Task) {
	if !t.NeedsAttempt() {
		return
	}
	q := &c.queue
	l := q.lines[t.Settings.Shape]
	if l == nil {
		l = &line{shape: t.Settings.Shape, limit: defaults.MaxArray}
		q.lines[l.shape] = l
	}
	if len(l.tasks) == 0 {
		q.busy = append(q.busy, l)
	}
	heap.Push(&l.tasks, t.ID)
	q.waiting++
}

// head returns the line's first task, or nil when it has none.
func (c *Core) head(l *line) *ledger.Task {
	for len(l.tasks) > 0 {
		if t := c.ledger.Task(l.tasks[0]); t.NeedsAttempt() && t.Settings.Shape == l.shape {
			return t
		}
		c.queue.pop(l)
	}
	return nil
}

// pop removes the line's first task, however often it is there.
func (q *queue) pop(l *line) {
	for id := l.tasks[0]; len(l.tasks) > 0 && l.tasks[0] == id; q.waiting-- {
		heap.Pop(&l.tasks)
	}
	if len(l.tasks) == 0 {
		i := slices.Index(q.busy, l)
		q.busy[i] = q.busy[len(q.busy)-1]
		q.busy = q.busy[:len(q.busy)-1]
	}
}

// occupy adds n jobs of a shape to what is used of a back end that has no queue.
func (q *queue) occupy(s ledger.Shape, n int) {
	q.cpus += n * max(s.CPUs, 1)
	q.memory += int64(n) * s.Memory
}

// numbers is a heap of task numbers, so that tasks go out in order and a retry goes first.
type numbers []int

func (n numbers) Len() int           { return len(n) }
func (n numbers) Less(i, j int) bool { return n[i] < n[j] }
func (n numbers) Swap(i, j int)      { n[i], n[j] = n[j], n[i] }
func (n *numbers) Push(x any)        { *n = append(*n, x.(int)) }
func (n *numbers) Pop() any {
	*n = (*n)[:len(*n)-1]
	return nil
}
