// Package sim runs the real core, journal and baton against a simulated clock, filesystem and
// scheduler, all drawn from one seed, and checks the promises against what truly happened.
package sim

import (
	"container/heap"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/gridexec/gridexec/executor/internal/rundir"
)

// The owner's limits are short, to keep a history short. What matters is how they compare with the faults.
const (
	poll          = 3 * time.Second
	markerTimeout = 20 * time.Second
	fileDeadline  = 4 * time.Second
	// patience is how long after the last fault the run may take to end.
	patience = 30 * time.Minute
	forever  = 1000 * time.Hour
)

// Safeguard is something that a history can be run without, to show that the checks would notice.
type Safeguard string

// The safeguards.
const (
	Claim       Safeguard = "claim"
	TokenLookUp Safeguard = "token look-up"
	Refresh     Safeguard = "refresh"
	Baton       Safeguard = "baton"
	ListingRule Safeguard = "listing rule"
	Fence       Safeguard = "fence"
	OutageRule  Safeguard = "outage rule"
)

// Options chooses a history.
type Options struct {
	Seed uint64
	// Without is empty for the product as it is.
	Without Safeguard
	// Transcript, if set, is told all that happens.
	Transcript io.Writer
	// Tally, if set, counts each kind of fault and verdict.
	Tally map[string]int
}

type world struct {
	Options
	rng    *rand.Rand
	now    time.Duration
	events eventQueue
	serial int
	// calm is when faults stop.
	calm time.Duration
	// broken is the first promise that was broken.
	broken error

	files     files
	scheduler scheduler
	host      host
	truths    map[rundir.AttemptID]*truth
}

// Run plays one history, and returns the first promise that it breaks.
func Run(o Options) error {
	w := &world{Options: o, rng: rand.New(rand.NewPCG(o.Seed, 0)), truths: map[rundir.AttemptID]*truth{}}
	w.calm = w.between(10*time.Second, 90*time.Second)
	w.setUpFiles()
	w.setUpScheduler()
	w.setUpHost()
	for w.broken == nil && !w.finished() {
		if w.now > w.calm+patience {
			w.breaks("never lost: %s", w.unfinished())
			break
		}
		e := w.events[0]
		heap.Pop(&w.events)
		w.now = e.at
		e.happen()
	}
	if w.broken == nil {
		w.checkJournal()
	}
	return w.broken
}

func (w *world) breaks(format string, args ...any) {
	if w.broken == nil {
		w.broken = fmt.Errorf(format, args...)
		w.log("BROKEN: %v", w.broken)
	}
}

func (w *world) log(format string, args ...any) {
	if w.Transcript != nil {
		fmt.Fprintf(w.Transcript, "%9.3f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) count(what string) {
	if w.Tally != nil {
		w.Tally[what]++
	}
}

func (w *world) between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.rng.Int64N(int64(most-least)+1))
}

func (w *world) chance(p float64) bool { return w.rng.Float64() < p }

// rate draws how common a fault is in this history. Most have none of it, so that rare ones are not drowned.
func (w *world) rate() float64 { return []float64{0, 0, 0, 0.1, 0.4}[w.rng.IntN(5)] }

// fault reports whether a fault of some rate strikes now.
func (w *world) fault(rate float64, what string) bool {
	if rate == 0 || w.now >= w.calm || !w.chance(rate) {
		return false
	}
	w.count(what)
	w.log("fault: %s", what)
	return true
}

// latency is that of a call: mostly short, and now and then long enough to be overtaken by much else.
func (w *world) latency() time.Duration {
	if w.now < w.calm && w.chance(0.1) {
		return w.between(0, 2*poll)
	}
	return w.between(0, 40*time.Millisecond)
}

// outage is a stretch of time in which something does not answer.
type outage struct{ from, until time.Duration }

func (w *world) outage(what string) outage {
	if !w.chance(0.25) {
		return outage{}
	}
	o := outage{from: w.between(0, w.calm)}
	o.until = o.from + w.between(time.Second, 3*markerTimeout)
	w.count(what)
	w.log("plan: %s from %v to %v", what, o.from, o.until)
	return o
}

func (o outage) covers(t time.Duration) bool { return o.from <= t && t < o.until }

func (w *world) after(d time.Duration, happen func()) {
	w.serial++
	w.events = append(w.events, event{w.now + d, w.serial, happen})
	heap.Fix(&w.events, len(w.events)-1)
}

type event struct {
	at     time.Duration
	serial int
	happen func()
}

// eventQueue is a heap whose elements are added and read in place, which saves an allocation each.
type eventQueue []event

func (q eventQueue) Len() int      { return len(q) }
func (q eventQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q eventQueue) Less(i, j int) bool {
	return q[i].at < q[j].at || q[i].at == q[j].at && q[i].serial < q[j].serial
}
func (q *eventQueue) Push(e any) { *q = append(*q, e.(event)) }
func (q *eventQueue) Pop() any {
	*q = (*q)[:len(*q)-1]
	return nil
}
