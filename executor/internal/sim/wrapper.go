package sim

import (
	"slices"
	"time"

	"github.com/gridexec/gridexec/executor/internal/core"
	"github.com/gridexec/gridexec/executor/internal/rundir"
	"github.com/gridexec/gridexec/grid"
)

// wrapper is one run of a job's script.
type wrapper struct {
	job       *job
	startedAt time.Duration
	// lanes counts those still at work, and running holds the attempts whose commands they run.
	lanes   int
	running []*truth
	// last is the attempt that ended last, if any did.
	last       *truth
	hadOOMKill bool
	// dead says that it begins nothing more, and orphaned that it goes on unseen by the scheduler, which gives it up at givenUpAt.
	dead, orphaned bool
	givenUpAt      time.Duration
}

func (w *world) startWrapper(j *job) {
	j.wrapper = &wrapper{job: j, lanes: j.lanes, givenUpAt: forever}
	w.runLanes(j.wrapper)
}

func (w *world) runLanes(r *wrapper) {
	r.startedAt = w.now
	for lane := range r.job.lanes {
		w.next(r, lane)
	}
}

// next runs the first attempt of a lane, from a place on, that it can claim.
func (w *world) next(r *wrapper, place int) {
	j := r.job
	for ; place < len(j.works) && !r.dead; place += j.lanes {
		if place >= j.lanes && j.window > 0 && w.now-r.startedAt > j.window {
			w.count("pack's window closes")
			break
		}
		t := w.truth(j.works[place].ID)
		if w.Without != Claim && (t.claimed || t.fenced) {
			continue
		}
		if t.claimed = true; w.fault(w.scheduler.neverRuns/2, "wrapper gives up after its claim") {
			w.writeEnd(t, rundir.Report{Code: 125, NotStarted: true}, 0)
			continue
		}
		w.startCommand(r, t, place)
		return
	}
	if r.lanes--; r.lanes == 0 && !r.dead && !r.orphaned && !j.dying {
		w.exit(r)
	}
}

func (w *world) startCommand(r *wrapper, t *truth, place int) {
	w.checkStart(t)
	t.job, t.wrapper, t.place, r.running = r.job, r, place, append(r.running, t)
	takes := w.between(0, 3*time.Second)
	if w.chance(0.25) {
		takes = w.between(0, 3*markerTimeout)
	}
	t.startedAt = w.now
	w.after(takes, func() {
		if !t.ended {
			report, outputs := w.fate(r.job.works[place])
			w.complete(t, report, outputs)
		}
	})
	if !r.orphaned && !r.job.dying {
		w.mishap(r.job, t, takes)
	}
}

// fate is how a command ends by itself, and how many of its outputs are measured.
func (w *world) fate(work core.Work) (report rundir.Report, outputs int) {
	outputs = len(work.Definition.Outputs)
	switch fate := w.rng.IntN(12); {
	case fate < 3:
		report.Code, outputs = []int{1, 3, 125}[fate], 0
	case fate == 3:
		report.OOMKill = true
	case fate == 4:
		report.MissingOutput = outputs > 0
	}
	return report, outputs
}

func (w *world) complete(t *truth, report rundir.Report, outputs int) {
	r := t.wrapper
	w.log("attempt %v ends with %+v", t.id, report)
	t.ended, r.last, r.hadOOMKill = true, t, r.hadOOMKill || report.OOMKill
	r.running = slices.DeleteFunc(r.running, func(other *truth) bool { return other == t })
	w.writeEnd(t, report, outputs)
	w.next(r, t.place+r.job.lanes)
}

func (w *world) exit(r *wrapper) {
	j, t := r.job, r.last
	if t == nil {
		w.end(j, grid.Exited, 125)
		return
	}
	j.turn++
	code := t.report.Code
	switch {
	case len(j.works) > 1:
		code = 0
	case code == 125 || code == 0 && !t.succeeded():
		code = 1
	}
	// Nothing could show that an attempt without a marker has ended, while its job stays.
	written := !slices.ContainsFunc(j.works, func(work core.Work) bool { t := w.truth(work.ID); return t.unwritten || !t.claimed })
	switch {
	case written && j.runs == 1 && w.fault(w.scheduler.lingers, "job lingers after its marker"):
		if w.chance(0.5) {
			w.plan(j, w.between(0, markerTimeout), func() { w.end(j, grid.TimeLimit, 0) })
		}
	case r.hadOOMKill:
		w.plan(j, w.latency(), func() { w.end(j, grid.OutOfMemory, 0) })
	default:
		w.plan(j, w.latency(), func() { w.end(j, grid.Exited, code) })
	}
}

// interrupt ends a wrapper's commands: by a signal that it records, or outright.
func (w *world) interrupt(r *wrapper) {
	if r == nil || r.orphaned {
		return
	}
	recorded := w.chance(0.6)
	for _, t := range r.running {
		if t.ended = true; recorded {
			w.writeEnd(t, rundir.Report{Code: []int{0, 143}[w.rng.IntN(2)], Signal: "TERM"}, 0)
		}
		w.log("attempt %v is killed; marker: %v", t.id, t.marker != nil)
	}
	r.dead, r.running = true, nil
}

// cutOff parts a wrapper from the scheduler. It dies with its node, or lives on.
func (w *world) cutOff(r *wrapper) {
	if r.orphaned = w.chance(0.5); r.orphaned {
		return
	}
	for _, t := range r.running {
		t.ended = true
	}
	r.dead, r.running = true, nil
}

func (w *world) askToStop(a core.AskToStop) (core.Input, time.Duration) {
	if w.files.frozen.covers(w.now) {
		return core.StopAsked{Attempt: a.Attempt, Err: errStuck}, fileDeadline
	}
	t := w.truth(a.Attempt)
	w.after(w.between(0, 2*poll), func() {
		if t.job != nil && !t.ended {
			w.count("one attempt of a pack is stopped")
			w.complete(t, rundir.Report{Code: 143, Cancelled: true}, 0)
		}
	})
	return core.StopAsked{Attempt: a.Attempt}, 0
}
