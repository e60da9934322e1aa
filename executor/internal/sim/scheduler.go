package sim

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/gridexec/gridexec/executor/internal/core"
	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/grid"
)

var errDown = errors.New("down")

// scheduler is the controller and its accounting.
type scheduler struct {
	jobs  []*job
	alive int
	// arriving counts the submits that were cut off and are yet to be accepted, and the wrappers yet to start on lost nodes.
	arriving int
	// remembers is how long an ended job stays in the listing, and lag how long its record takes.
	remembers, lag time.Duration
	accounting     bool
	// listsRestarts says that the listing shows a restart, as accounting always does.
	listsRestarts bool
	// limit bounds the live jobs, as a site's submit limit does.
	limit                int
	down, accountingDown outage

	glitch, uncertain, busy, neverRuns, killed, requeued, nodeDies, lingers, stuck float64
}

func (w *world) setUpScheduler() {
	s := &w.scheduler
	s.remembers = []time.Duration{0, poll, time.Hour}[w.rng.IntN(3)]
	s.accounting, s.lag = w.chance(0.5), w.between(0, markerTimeout/2)
	s.listsRestarts = w.chance(0.5)
	s.limit = []int{1, 3, 100, 100}[w.rng.IntN(4)]
	s.down, s.accountingDown = w.outage("controller down"), w.outage("accounting down")
	for _, rate := range []*float64{&s.glitch, &s.uncertain, &s.busy, &s.neverRuns, &s.killed, &s.requeued, &s.nodeDies, &s.lingers, &s.stuck} {
		*rate = w.rate()
	}
}

func (w *world) submit(a core.SubmitJobs) (core.Input, time.Duration) {
	s := &w.scheduler
	answer := func(r grid.Receipt) (core.Input, time.Duration) { return core.Submitted{Receipt: r}, 0 }
	switch {
	case s.down.covers(w.now) && w.chance(0.5):
		w.acceptLater(a, s.down.until-w.now)
		return answer(grid.Receipt{Outcome: grid.Uncertain, Message: "timed out"})
	case s.down.covers(w.now) || w.fault(s.busy, "refused for now"):
		return answer(grid.Receipt{Outcome: grid.RefusedForNow, Message: "busy"})
	case a.Shape.Queue == noSuchQueue:
		return answer(grid.Receipt{Outcome: grid.Refused, Message: "no such queue"})
	case s.alive+len(a.Jobs) > s.limit:
		return answer(grid.Receipt{Outcome: grid.RefusedForNow, MaxCount: len(a.Jobs) / 2, Message: "limit"})
	case w.fault(s.uncertain, "uncertain submit"):
		if w.chance(0.7) {
			w.acceptLater(a, []time.Duration{0, w.between(0, markerTimeout)}[w.rng.IntN(2)])
		}
		return answer(grid.Receipt{Outcome: grid.Uncertain, Message: "timed out"})
	}
	return answer(grid.Receipt{Outcome: grid.Accepted, IDs: w.accept(a)})
}

func (w *world) acceptLater(a core.SubmitJobs, delay time.Duration) {
	w.scheduler.arriving++
	w.after(delay, func() {
		w.scheduler.arriving--
		w.accept(a)
	})
}

func (w *world) accept(a core.SubmitJobs) (ids []string) {
	s := &w.scheduler
	for i, works := range a.Jobs {
		j := &job{works: works, lanes: max(a.Lanes, 1), window: a.Window}
		j.JobID = grid.JobID{ID: strconv.Itoa(len(s.jobs) + 1), Token: a.Token, Index: i}
		s.jobs, ids = append(s.jobs, j), append(ids, j.ID)
		s.alive++
		w.enqueue(j)
	}
	return ids
}

// list may cut a listing off without a sign, but not two of one owner's in a row.
func (w *world) list(a core.ListJobs, cutOff *bool) (core.Input, time.Duration) {
	s, listed := &w.scheduler, core.Listed{Began: a.Began}
	if s.down.covers(w.now) {
		listed.Err = errDown
		return listed, 0
	}
	for _, j := range s.jobs {
		known := func(id grid.JobID) bool { return id.Token == j.Token && id.ID == "" }
		if w.Without == TokenLookUp && slices.ContainsFunc(a.Expected, known) {
			continue
		}
		row := j.Job
		if row.Unreachable = w.now < j.unreachableUntil; row.Unreachable {
			row.Phase = grid.Unknown
		}
		if j.Phase != grid.Ended || j.Leftover || !j.vanished && w.now < j.endedAt+s.remembers {
			listed.Jobs = append(listed.Jobs, row)
		}
	}
	if *cutOff = !*cutOff && w.fault(s.glitch, "listing cut off"); *cutOff {
		listed.Jobs = listed.Jobs[:w.rng.IntN(len(listed.Jobs)+1)/2]
	}
	return listed, 0
}

func (w *world) history(a core.AskHistory) (core.Input, time.Duration) {
	s := &w.scheduler
	switch {
	case !s.accounting:
		return core.HistoryRead{Err: grid.ErrNoHistory}, 0
	case s.accountingDown.covers(w.now):
		return core.HistoryRead{Err: errDown}, 0
	}
	var read core.HistoryRead
	for _, j := range s.jobs {
		if j.vanished || !slices.ContainsFunc(a.Jobs, j.is) {
			continue
		}
		record := j.Job
		record.Restarted, record.CodeInexact = j.runs > 1, true
		if j.Phase == grid.Ended && w.now < j.endedAt+s.lag {
			record.Phase, record.Ending = grid.Running, grid.Unexplained
		}
		read.Jobs = append(read.Jobs, record)
	}
	return read, 0
}

func (w *world) cancel(a core.CancelJobs) (core.Input, time.Duration) {
	for _, j := range w.scheduler.jobs {
		if j.Phase == grid.Ended && !j.Leftover || w.scheduler.down.covers(w.now) || !slices.ContainsFunc(a.Jobs, j.is) {
			continue
		}
		w.checkCancel(j)
		switch {
		case j.Leftover:
			j.Leftover, j.endedAt = false, w.now
			w.scheduler.alive--
		case j.stuck == ledger.Unreachable:
			w.force(j)
		case j.Phase == grid.Pending:
			j.vanished = w.chance(0.5)
			w.end(j, grid.Cancelled, 0)
		default:
			w.signal(j, grid.Cancelled)
		}
	}
	return core.JobsCancelled{}, 0
}
