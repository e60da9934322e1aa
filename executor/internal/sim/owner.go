package sim

import (
	"errors"
	"fmt"
	"time"

	"github.com/gridexec/gridexec/executor/internal/baton"
	"github.com/gridexec/gridexec/executor/internal/core"
	"github.com/gridexec/gridexec/executor/internal/journal"
	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/defaults"
)

var epoch = time.Unix(1_800_000_000, 0)

// owner does what the engine does, in steps between any two of which it can die or freeze.
type owner struct {
	*world
	core              *core.Core
	baton             *baton.Baton
	writer            *journal.Writer
	dead              bool
	startedAt, thawAt time.Duration
	// tickAt is when the next Tick is planned, and is negative if none is.
	tickAt        time.Duration
	listingCutOff bool

	// submitted is the step in which a submit last returned.
	steps, submitted core.Moment

	committing bool
	records    []ledger.Record
	effects    []core.Action
}

// later runs happen after a delay, or once the owner thaws, or never if it has died.
func (o *owner) later(d time.Duration, happen func()) {
	o.after(d, func() {
		switch {
		case o.dead:
		case o.now < o.thawAt:
			o.later(o.thawAt-o.now, happen)
		default:
			happen()
		}
	})
}

// startOwner takes the baton from whoever holds it, which is safe however alive they are.
func (w *world) startOwner() {
	h := &w.host
	o := &owner{world: w, startedAt: w.now, tickAt: -1}
	h.owner = o
	seen, err := baton.Look(h.batons)
	if err == nil {
		o.baton, err = baton.Take(h.batons, seen, baton.Holder{Host: "login", PID: int(seen.Epoch) + 1})
	}
	if err != nil {
		w.breaks("cannot take the baton: %v", err)
		return
	}
	w.log("owner %d starts", o.baton.Epoch())
	state := ledger.New()
	h.shown = ledger.New()
	reader := journal.NewReader(h.journal).Expect(o.baton.Committed())
	if err := reader.Read(ledger.Replay(state, h.shown)); err != nil || len(reader.Damage()) > 0 {
		w.breaks("cannot read the journal: %v %v", err, reader.Damage())
		return
	}
	w.checkResumed(state)
	o.later(w.latency(), func() {
		if o.writer, err = journal.Begin(reader, o.baton.Epoch(), o.baton.Committed()); err != nil {
			o.stop(err)
			return
		}
		if w.chance(0.1) {
			h.pack, h.lanes = w.rng.IntN(5)-1, 1+w.rng.IntN(2)
		}
		o.core = core.New(core.Config{
			TokenPrefix: "gx-", Epoch: o.baton.Epoch(), Traits: grid.Traits{Name: "sim"}, Hold: w.chance(0.5),
			QueueSize: h.queueSize, Poll: poll, MarkerTimeout: markerTimeout,
			Pack: h.pack, Lanes: h.lanes, KeepOnlyFailed: h.tidy, MaxFailures: h.maxFailures,
		}, state, epoch.Add(w.now))
		o.step(core.Tick{})
		o.later(defaults.BatonBeat, o.beat)
	})
}

func (o *owner) beat() {
	if o.pass(o.baton.Committed()) {
		if o.host.owner == o {
			o.checkReasons()
		}
		o.later(defaults.BatonBeat, o.beat)
	}
}

func (o *owner) pass(committed uint64) bool {
	if err := o.baton.Pass(committed); err != nil && o.Without != Baton {
		o.count("deposed owner")
		o.stop(err)
	}
	return !o.dead
}

func (o *owner) stop(why error) {
	o.log("owner %d stops: %v", o.baton.Epoch(), why)
	o.dead = true
	if o.host.owner == o {
		o.host.owner = nil
		o.after(o.between(0, 2*markerTimeout), func() {
			o.host.journal.FailWrites(0, nil)
			o.startOwner()
		})
	}
}

func (o *owner) step(in core.Input) {
	o.steps++
	switch answer := in.(type) {
	case core.Submitted:
		o.submitted = o.steps
	case core.Listed:
		if o.Without == ListingRule {
			answer.Began = max(answer.Began, o.submitted)
			in = answer
		}
	case core.InboxListed:
		if o.Without == OutageRule {
			answer.Err = nil
			in = answer
		}
	case core.FenceTried:
		if o.Without == Fence && answer.Result == core.Claimed && o.truth(answer.Attempt).running() {
			answer.Result = core.Fenced
			in = answer
		}
	}
	out := o.core.Step(epoch.Add(o.now), in)
	if o.Transcript != nil {
		o.transcribe(in, out)
	}
	o.records = append(o.records, out.Records...)
	for _, action := range out.Actions {
		if _, isLook := action.(core.Look); isLook {
			o.perform(action)
		} else {
			o.effects = append(o.effects, action)
		}
	}
	o.commit()
	at, needed := o.core.Wake()
	if tickAt := max(at.Sub(epoch), o.now); needed && (o.tickAt < 0 || tickAt < o.tickAt) {
		o.tickAt = tickAt
		o.later(tickAt-o.now, func() {
			if o.tickAt == tickAt {
				o.tickAt = -1
				o.step(core.Tick{})
			}
		})
	}
}

func (o *owner) transcribe(in core.Input, out core.Output) {
	if _, tick := in.(core.Tick); !tick {
		o.log("owner %d < %T%.300s", o.baton.Epoch(), in, fmt.Sprintf("%+v", in))
	}
	payloads, _ := ledger.Encode(out.Records)
	for _, payload := range payloads {
		o.log("owner %d + %s", o.baton.Epoch(), payload)
	}
	for _, action := range out.Actions {
		o.log("owner %d > %T%.300s", o.baton.Epoch(), action, fmt.Sprintf("%+v", action))
	}
}

func (o *owner) idle() bool { return !o.committing }

// commit syncs a group, then passes the baton, then acts.
func (o *owner) commit() {
	if o.committing || len(o.records)+len(o.effects) == 0 {
		return
	}
	records, effects := o.records, o.effects
	o.committing, o.records, o.effects = true, nil, nil
	o.later(o.latency()/4, func() {
		if err := o.write(records); err != nil {
			o.stop(err)
			return
		}
		o.later(o.latency()/4, func() {
			if !o.pass(o.writer.Seq()) {
				return
			}
			o.publish(records)
			for _, effect := range effects {
				o.perform(effect)
			}
			o.committing = false
			o.commit()
		})
	})
}

var errPower = errors.New("power cut")

func (o *owner) write(records []ledger.Record) error {
	if len(records) == 0 {
		return nil
	}
	payloads, err := ledger.Encode(records)
	if err != nil {
		return err
	}
	h := &o.host
	switch {
	case h.owner == o && o.fault(h.diskFails/8, "full disk"):
		h.journal.FailWrites(o.rng.IntN(300), errors.New("disk full"))
	case h.owner == o && o.fault(h.diskFails/8, "torn tail"):
		h.journal.FailSyncs(errPower)
		defer h.journal.FailSyncs(nil)
		defer h.journal.Crash(func(_ string, unsynced int) int { return o.rng.IntN(unsynced + 1) })
	}
	_, err = o.writer.Commit(payloads)
	return err
}

// perform carries an action out after a delay, and answers it after another.
func (o *owner) perform(action core.Action) {
	work := func() {
		if answer, extra := o.work(action); answer != nil {
			o.later(extra+o.latency(), func() { o.step(answer) })
		}
	}
	if _, command := action.(core.SubmitJobs); command && o.chance(0.5) {
		o.scheduler.arriving++ // the submit command outlives its owner
		o.after(o.latency(), func() {
			o.scheduler.arriving--
			work()
		})
		return
	}
	o.later(o.latency(), work)
}

func (o *owner) work(action core.Action) (core.Input, time.Duration) {
	switch a := action.(type) {
	case core.ListInbox:
		return o.listInbox()
	case core.ReadMarker:
		return o.readMarker(a)
	case core.Fence:
		return o.fence(a)
	case core.CheckOutputs:
		return o.checkOutputs(a)
	case core.RemoveNotice:
		o.removeNotice(a)
	case core.AskToStop:
		return o.askToStop(a)
	case core.RemoveFiles:
		return o.removeFiles(a)
	case core.MakeShard:
		if o.files.frozen.covers(o.now) {
			return core.ShardMade{Shard: a.Shard, Err: errStuck}, fileDeadline
		}
		return core.ShardMade{Shard: a.Shard}, 0
	case core.SubmitJobs:
		return o.submit(a)
	case core.ListJobs:
		return o.list(a, &o.listingCutOff)
	case core.AskHistory:
		return o.history(a)
	case core.CancelJobs:
		return o.cancel(a)
	case core.Ready:
		o.addTasks()
	case core.Reply:
		o.replied(a)
	}
	return nil, 0
}
