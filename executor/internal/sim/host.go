package sim

import (
	"errors"
	"strconv"
	"time"

	"github.com/gridexec/gridexec/executor/internal/baton"
	"github.com/gridexec/gridexec/executor/internal/core"
	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/executor/internal/rundir"
	"github.com/gridexec/gridexec/executor/internal/store"
	"github.com/gridexec/gridexec/internal/defaults"
)

const noSuchQueue = "nowhere"

// The calls that the host makes.
const (
	addCall = iota + 1
	otherCall
)

// host is the user: it submits the same tasks to each new owner, and now and then cancels or changes one.
type host struct {
	journal, batons *store.Memory
	// owner is the latest, and nil between two.
	owner                               *owner
	queueSize, pack, lanes, maxFailures int
	tidy                                bool
	diskFails                           float64
	// mayFinish leaves time for meddling with a run that is already done.
	mayFinish bool
	tasks     []core.NewTask
	// added is the owner that has last acknowledged all the tasks, as they now are.
	added *owner
	// verdicts holds what has been made known of each attempt.
	verdicts map[rundir.AttemptID]*ledger.Verdict
	// cancelled holds the tasks that the user has tried to cancel, and restarts how often each could start afresh.
	cancelled map[int]bool
	restarts  map[int]int
	// shown is the run as the latest owner has made it known.
	shown *ledger.Ledger
}

func (w *world) setUpHost() {
	h := &w.host
	*h = host{
		journal: store.NewMemory(), batons: store.NewMemory(), diskFails: w.rate(),
		queueSize: []int{1, 2, 4, 20}[w.rng.IntN(4)],
		verdicts:  map[rundir.AttemptID]*ledger.Verdict{}, cancelled: map[int]bool{}, restarts: map[int]int{},
	}
	h.tidy, h.maxFailures = w.chance(0.3), max(w.rng.IntN(20)-17, 0)
	tasks := 1 + w.rng.IntN(5)
	switch w.rng.IntN(12) {
	case 0:
		h.pack, h.lanes, tasks = -1, 1+w.rng.IntN(2), defaults.PackSamples+tasks*3
	case 1, 2, 3, 4:
		h.pack, h.lanes, tasks = 2+w.rng.IntN(4), 1+w.rng.IntN(2), tasks+2
	}
	var rules ledger.Kill
	if w.chance(0.5) {
		// Each is above the longest that a healthy job stays so, but not above that and an outage.
		rules = ledger.Kill{Unstarted: 2 * markerTimeout, Blocked: 3 * markerTimeout, Pending: 3 * markerTimeout, Unreachable: 3 * markerTimeout}
	}
	limit := time.Duration(w.rng.IntN(2)) * 2 * markerTimeout
	for i := range tasks {
		t := core.NewTask{
			Name: ledger.Text("t" + strconv.Itoa(i+1)), Definition: &ledger.Definition{Script: "x"},
			Settings: &ledger.Settings{
				Retries: w.rng.IntN(3), FaultRetries: w.rng.IntN(3), Continues: max(w.rng.IntN(6)-3, 0),
				Kill: rules, Shape: ledger.Shape{Time: limit}, MaxTime: 2 * limit,
			},
		}
		if w.chance(0.3) {
			t.Definition.Outputs = []ledger.Text{"out"}
		}
		if w.chance(0.2) {
			t.Settings.Queue = []ledger.Text{"other", "other", noSuchQueue}[w.rng.IntN(3)]
		}
		h.tasks = append(h.tasks, t)
	}
	if err := baton.Create(h.batons); err != nil {
		w.breaks("cannot create the baton: %v", err)
	}
	w.startOwner()
	w.after(w.calm/4, func() { h.mayFinish = true })
	for range w.rng.IntN(4) {
		w.after(w.between(0, w.calm/time.Duration(1+w.rng.IntN(8))), w.meddle)
	}
}

// meddle does something to the owner.
func (w *world) meddle() {
	h := &w.host
	o := h.owner
	if o == nil {
		return
	}
	i := w.rng.IntN(len(h.tasks))
	switch deed := w.rng.IntN(10); {
	case deed < 3:
		w.count("owner killed")
		o.stop(errors.New("killed"))
	case deed < 6:
		w.count("owner frozen")
		o.thawAt = w.now + w.between(time.Second, 2*markerTimeout)
		w.log("owner %d freezes until %v", o.baton.Epoch(), o.thawAt)
		w.after(w.between(0, 2*markerTimeout), func() {
			if h.owner == o {
				w.startOwner()
			}
		})
	case h.added != o:
	case deed < 8:
		w.count("cancel")
		h.cancelled[i+1] = true
		o.later(0, func() { o.step(core.Cancel{Call: otherCall, Names: []ledger.Text{h.tasks[i].Name}}) })
	case deed < 9:
		w.count("rerun")
		h.restarts[i+1]++
		o.later(0, func() {
			o.step(core.Add{Call: otherCall, Tasks: h.tasks[i : i+1], Replace: true, RerunFailed: true, RerunCancelled: true})
		})
	default:
		w.count("replace")
		h.restarts[i+1]++
		changed := *h.tasks[i].Definition
		changed.Script += "x"
		h.tasks[i].Definition, h.added = &changed, nil
		o.later(0, o.addTasks)
	}
}

func (o *owner) addTasks() { o.step(core.Add{Call: addCall, Tasks: o.host.tasks, Replace: true}) }

func (o *owner) replied(r core.Reply) {
	if r.Rejected {
		o.breaks("a call was rejected: %+v", r)
	}
	if r.Call == addCall && o.host.owner == o {
		o.host.added = o
	}
}

// finished reports whether every task has a verdict, and the run has left nothing in the scheduler.
func (w *world) finished() bool {
	h, s := &w.host, &w.scheduler
	return h.mayFinish && h.owner != nil && h.added == h.owner && h.shown.Unfinished == 0 && s.alive+s.arriving == 0
}

func (w *world) unfinished() string {
	if w.host.shown != nil {
		for t := range w.host.shown.Tasks() {
			if t.Verdict == nil {
				return "task " + string(t.Name) + " has no verdict: " + w.host.shown.WaitsFor(t)
			}
		}
	}
	return strconv.Itoa(w.scheduler.alive) + " jobs are left in the scheduler"
}
