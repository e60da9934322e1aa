package core

import (
	"fmt"
	"math"
	"time"

	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/internal/rundir"
)

// tickShare is the least pause between two ticks for each attempt that a tick looks at: about a hundred times its cost.
const tickShare = 10 * time.Microsecond

// Config is fixed for one owner. Nothing in it has a default.
type Config struct {
	// TokenPrefix is the same for all owners of a run, and Epoch is different for each.
	TokenPrefix string
	Epoch       uint64
	Dir         string
	// Host is the owner's machine, and Label the user's name for the run.
	Host, Label string
	Traits      grid.Traits
	MemoryMode  grid.MemoryMode
	// Route is that of a grid.Router, or nil. It is a pure function.
	Route func(grid.Resources) string
	// BeatInterval is the longest time between two heartbeats of an attempt's watchdog, or 0 if it has none. It is pure too.
	BeatInterval func(*ledger.Settings) time.Duration

	// DefaultQueueSize says that QueueSize was not chosen, so one that the run was steered to stands.
	DefaultQueueSize bool
	QueueSize        int
	Poll             time.Duration
	MarkerTimeout    time.Duration
	// Pack is the number of tasks in a job, and negative for automatic packs. Below 2, Lanes does nothing.
	// A negative Lanes lets a worker fill its job.
	Pack, Lanes int
	// Workers says that packs are for the worker, where it can run. OldJobsMayLive says that the
	// jobs of earlier owners might not run in a work directory that has been prepared for it.
	Workers, OldJobsMayLive bool
	// LimitsAddressSpace says that a task's memory bounds the virtual memory of its whole job, of which the worker and its guard would take over 2 GB.
	LimitsAddressSpace bool
	// packsUnasked says that Pack has been made automatic for the brief tasks of a back end that has no queue.
	packsUnasked bool
	// MaxFailures and MaxFirstFailures are off at 0.
	MaxFailures, MaxFirstFailures int
	// KeepLog adds to KeepOnlyFailed that the error output of a success stays.
	KeepOnlyFailed, KeepLog bool
	// Gather makes a new task wait for others, even with nothing in flight.
	Gather bool
	// Hold keeps waiting tasks back until the first Add.
	Hold bool
	// NoticesLost says that the attempts which are live at the start may have had notices that are gone.
	NoticesLost bool

	// Miscounted is for tests. If it is set, each step ends by counting everything afresh, and tells it of any counter that is wrong.
	Miscounted func(error)
}

// chain reports whether each task may start only once the one before it has succeeded.
func (cfg *Config) chain() bool { return cfg.QueueSize == 1 && cfg.MaxFailures == 1 }

// Moment counts steps. It says which of two events came first, where times could be equal.
type Moment uint64

// never is a time that does not come.
const never = math.MaxInt64

// Core is the state of an owner: the ledger, and what is not worth keeping across a restart.
type Core struct {
	cfg    Config
	ledger *ledger.Ledger

	start  time.Time
	now    time.Duration // since start, like every time that the core keeps
	moment Moment
	out    Output
	ready  bool
	// wake is the first time that anything waits for, and tickedAt that of the last Tick.
	wake, tickedAt time.Duration

	// byID holds the attempts that evidence is sought for, and seekingLate counts the lost ones among them.
	byID        map[rundir.AttemptID]*attempt
	seekingLate int
	// jobs holds those that have a live attempt, oldest first, and some that no longer have.
	jobs []*job
	// recheck holds the attempts that are advanced at every Tick and listing. The rest cost nothing until there is news of them.
	recheck []*attempt
	// lost holds the attempts that were given the verdict lost, though a late marker or a rerun may have replaced it since.
	lost []*ledger.Attempt

	queue      queue
	ordering   ordering
	inputs     inputs
	link       linkChoice
	poller     poller
	inbox      inbox
	cancels    cancels
	spotChecks spotChecks
	stopping   stopping
	heartbeats heartbeats
	cleanup    cleanup
	exitFiles  exitFiles
	workers    workers
}

// New takes over a ledger, which nobody else may then change. The first input must be a Tick.
func New(cfg Config, l *ledger.Ledger, now time.Time) *Core {
	if cfg.chain() {
		cfg.Pack = 0 // a pack goes on after a failure
	} else if cfg.Pack == 0 && cfg.Workers && cfg.Traits.NoQueue && cfg.MaxFailures == 0 && cfg.QueueSize >= defaults.QueueSize {
		cfg.Pack, cfg.packsUnasked = -1, true
	}
	return &Core{
		cfg: cfg, ledger: l, start: now,
		byID:      map[rundir.AttemptID]*attempt{},
		queue:     newQueue(cfg),
		ordering:  ordering{parked: map[*ledger.Awaited][]int{}, whole: map[*ledger.Awaited]bool{}},
		inputs:    inputs{seen: map[int]Stamps{}},
		inbox:     inbox{handled: map[string]Moment{}},
		cancels:   cancels{strays: map[jobKey]time.Duration{}},
		stopping:  stopping{failed: map[int]bool{}},
		cleanup:   cleanup{byJob: map[jobKey]*jobFiles{}},
		exitFiles: exitFiles{byDir: map[ledger.Text]*dueFiles{}},
		workers:   newWorkers(cfg),
	}
}

// Step takes one input, and returns what to record and to do.
func (c *Core) Step(now time.Time, in Input) Output {
	c.now = now.Sub(c.start)
	c.moment++
	c.out = Output{}
	if c.moment == 1 {
		c.resume()
	}
	in.deliver(c)
	c.followSteering()
	c.followOrder()
	c.pauseOrStop()
	c.dispatch()
	c.followOrder() // those two may have ended a task, or found one in the queue that has to wait after all
	c.sendCancels()
	c.spotCheck()
	c.checkHeartbeats()
	c.readLogs()
	c.listInbox()
	c.listJobs()
	c.announceReady()
	c.writeExitFiles()
	if c.cfg.Miscounted != nil {
		c.checkCounters()
	}
	return c.out
}

// Wake is when the next Tick is needed. It reports false when none is.
// A Tick advances all of recheck, so where that is long, attempts whose times are close share a Tick.
func (c *Core) Wake() (time.Time, bool) {
	earliest := c.tickedAt + time.Duration(len(c.recheck))*tickShare
	return c.start.Add(max(c.wake, earliest)), c.wake != never
}

// wakeAt asks for a Tick at a time, unless that has come. A Tick forgets all such requests, so whatever still waits asks again.
func (c *Core) wakeAt(at time.Duration) {
	if at > c.now {
		c.wake = min(c.wake, at)
	}
}

// every calls do if a pause has passed since last, which it then sets, and asks for a Tick at the end of the pause.
func (c *Core) every(last *time.Duration, pause time.Duration, do func()) {
	if c.now >= *last+pause {
		*last = c.now
		do()
	}
	c.wakeAt(*last + pause)
}

func (Tick) deliver(c *Core) {
	c.wake, c.tickedAt = never, c.now
	c.recheckAll()
}

func (c *Core) recheckAll() {
	attempts := c.recheck
	c.recheck = make([]*attempt, 0, len(attempts))
	for _, a := range attempts {
		a.inRecheck = false
		c.advance(a)
	}
}

func (c *Core) addToRecheck(a *attempt) {
	if !a.inRecheck && !a.ended() {
		a.inRecheck = true
		c.recheck = append(c.recheck, a)
	}
}

// record applies a record to the ledger at once, and hands it out to be journalled. Only a record can end a task.
func (c *Core) record(r ledger.Record) {
	c.out.Records.Add(r)
	c.apply(r)
}

func (c *Core) apply(r ledger.Record) {
	c.ledger.ForgetChanges()
	c.ledger.Apply(c.ledger.Seq+1, r)
	for t := range c.ledger.ChangedAfter(ledger.Position{Seq: c.ledger.Seq}) {
		if t.Verdict != nil && r.ExitWritten == nil {
			c.taskEnded(t)
		}
	}
}

func (c *Core) act(a Action) { c.out.Actions = append(c.out.Actions, a) }

func (c *Core) unixMilli() int64 { return c.start.Add(c.now).UnixMilli() }

// trouble records what a source's latest answer was, if that is news. A nil error ends the trouble.
func (c *Core) trouble(source ledger.Source, what string, err error) {
	var text ledger.Text
	if err != nil {
		text = ledger.Text(fmt.Sprintf("%s: %v", what, err))
	}
	c.warn(source, text)
}

func (c *Core) warn(source ledger.Source, text ledger.Text) {
	if c.ledger.Troubles[source] != text {
		c.record(ledger.Record{Trouble: &ledger.Trouble{Source: source, Text: text}})
	}
}

// resume picks up where the last owner stopped. A submit that it left unanswered is uncertain.
func (c *Core) resume() {
	c.record(ledger.Record{Opened: &ledger.Opened{
		Dir: ledger.Text(c.cfg.Dir), Scheduler: c.cfg.Traits.Name, MemoryMode: string(c.cfg.MemoryMode), At: c.unixMilli(),
		Host: c.cfg.Host, Label: c.cfg.Label, QueueSize: c.cfg.QueueSize, DefaultQueueSize: c.cfg.DefaultQueueSize,
	}})
	c.takeQueueSize()
	watched := map[jobKey]bool{}
	for t := range c.ledger.Tasks() {
		last := t.Latest()
		switch {
		case t.NeedsAttempt():
			c.enqueue(t)
		case last == nil:
		case last.Verdict == nil:
			if key := keyOf(last.Job()); !watched[key] {
				watched[key] = true
				c.watch(last.Submit, key.index)
			}
		case last.IsLost():
			c.lost = append(c.lost, last)
			c.read(c.watchLate(last), thoroughRead)
		default:
			c.learnDuration(last)
			c.planCleanup(t)
		}
		c.planExitFile(t)
		if last != nil && hasStarted(last) {
			c.noteStart(last.Submit)
		}
	}
	if c.cfg.NoticesLost {
		c.loseNotices()
	}
	c.queue.submits = c.ledger.Submits()
	if c.queue.submits > 0 { // the last owner may have left strays and notices
		c.poller.extraListings, c.inbox.extraListing = goneAfter, true
	}
}

// announceReady waits for one look at each lost attempt, so that nobody is shown a verdict that a late marker is about to replace.
func (c *Core) announceReady() {
	if c.ready {
		return
	}
	if len(c.lost) > 0 && (c.inbox.answered == 0 || c.seekingLate > 0) {
		return
	}
	c.ready = true
	c.act(Ready{})
}

func clamp(d, least, most time.Duration) time.Duration { return min(max(d, least), most) }
