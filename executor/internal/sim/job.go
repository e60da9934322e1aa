package sim

import (
	"time"

	"github.com/gridexec/gridexec/executor/internal/core"
	"github.com/gridexec/gridexec/executor/internal/rundir"
	"github.com/gridexec/gridexec/grid"
)

// job is one job, and the wrapper inside it.
type job struct {
	grid.Job
	work core.Work
	// runs counts its launches, and turn outdates what was planned for an earlier phase.
	runs, turn int
	endedAt    time.Duration
	// vanished says that it left no trace in the listing or in accounting.
	vanished bool
	// running is the attempt whose command it is running.
	running *truth
	// endings holds all that the scheduler did to it, of which a verdict may name any.
	endings []grid.Ending
	// relapsed says that it went back to the queue, and orphaned that its command lives on without it.
	relapsed, orphaned bool
	dying              bool
}

func (j *job) is(id grid.JobID) bool { return id.Token == j.Token && id.Index == j.Index }

// plan runs happen later, unless the job has moved on by then.
func (w *world) plan(j *job, d time.Duration, happen func()) {
	turn := j.turn
	w.after(d, func() {
		if j.turn == turn {
			happen()
		}
	})
}

func (w *world) move(j *job, phase grid.Phase, state string) {
	j.Phase, j.State, j.dying = phase, state, false
	j.turn++
	if w.Transcript != nil {
		w.log("job %s (%s, attempt %v) is %s, ending %d code %d", j.ID, j.Token, j.work.ID, state, j.Ending, j.Code)
	}
}

func (w *world) enqueue(j *job) {
	w.move(j, grid.Pending, "PENDING")
	wait := w.between(0, 2*time.Second)
	if w.chance(0.3) {
		wait = w.between(0, markerTimeout)
	}
	w.plan(j, wait, func() { w.launch(j) })
}

func (w *world) requeue(j *job) {
	j.relapsed, j.endings = true, append(j.endings, grid.Preempted)
	w.enqueue(j)
}

func (w *world) end(j *job, ending grid.Ending, code int) {
	j.Ending, j.Code, j.endedAt, j.endings = ending, code, w.now, append(j.endings, ending)
	w.scheduler.alive--
	w.move(j, grid.Ended, "ENDED")
}

func (w *world) launch(j *job) {
	j.runs++
	j.Restarted = j.runs > 1 && w.scheduler.listsRestarts
	w.move(j, grid.Running, "RUNNING")
	// Nothing could tell the false success of a hidden second run from a true one of the first.
	if j.runs > 1 && !j.Restarted || !w.fault(w.scheduler.neverRuns, "job never runs its script") {
		w.plan(j, w.latency(), func() { w.claim(j) })
		return
	}
	w.plan(j, w.between(0, 2*poll), func() {
		if ending := w.rng.IntN(4); ending < 3 {
			w.end(j, []grid.Ending{grid.Exited, grid.NodeFailure, grid.Cancelled}[ending], 0)
		} else {
			w.requeue(j)
		}
	})
}

func (w *world) claim(j *job) {
	t := w.truth(j.work.ID)
	if w.Without != Claim && (t.claimed || t.fenced) {
		w.end(j, grid.Exited, 125)
		return
	}
	if w.fault(w.scheduler.neverRuns/2, "wrapper gives up after its claim") {
		t.claimed = true
		w.writeEnd(t, rundir.Report{Code: 125, NotStarted: true}, 0)
		w.end(j, grid.Exited, 125)
		return
	}
	w.checkStart(t)
	t.claimed, t.job, j.running = true, j, t
	takes := w.between(0, 3*time.Second)
	if w.chance(0.25) {
		takes = w.between(0, 3*markerTimeout)
	}
	w.after(takes, func() { w.complete(j, t) })
	s := &w.scheduler
	switch strike := w.between(0, takes); {
	case w.fault(s.killed, "job killed"):
		ending := []grid.Ending{grid.TimeLimit, grid.Preempted, grid.Cancelled, grid.Signalled, grid.OutOfMemory}[w.rng.IntN(5)]
		w.plan(j, strike, func() { w.signal(j, ending) })
	case w.fault(s.requeued, "job requeued"):
		w.plan(j, strike, func() {
			w.interrupt(j)
			w.requeue(j)
		})
	case w.fault(s.nodeDies, "node dies"):
		w.plan(j, strike, func() { w.loseNode(j) })
	}
}

// complete is the command's own end.
func (w *world) complete(j *job, t *truth) {
	if t.ended {
		return
	}
	report, outputs := rundir.Report{}, len(j.work.Definition.Outputs)
	switch fate := w.rng.IntN(12); {
	case fate < 3:
		report.Code, outputs = []int{1, 3, 125}[fate], 0
	case fate == 3:
		report.OOMKill = true
	case fate == 4:
		report.MissingOutput = outputs > 0
	}
	w.log("attempt %v ends with %+v", t.id, report)
	t.ended, j.running = true, nil
	w.writeEnd(t, report, outputs)
	if j.orphaned || j.dying {
		return
	}
	j.turn++
	code := report.Code
	if code == 125 || code == 0 && report != (rundir.Report{}) {
		code = 1
	}
	switch {
	case !t.unwritten && w.fault(w.scheduler.lingers, "job lingers after its marker"):
		if w.chance(0.5) {
			w.plan(j, w.between(0, markerTimeout), func() { w.end(j, grid.TimeLimit, 0) })
		}
	case report.OOMKill:
		w.plan(j, w.latency(), func() { w.end(j, grid.OutOfMemory, 0) })
	default:
		w.plan(j, w.latency(), func() { w.end(j, grid.Exited, code) })
	}
}

// interrupt ends the job's command: by a signal that the wrapper records, or outright.
func (w *world) interrupt(j *job) {
	t := j.running
	if t == nil || j.orphaned {
		return
	}
	t.ended, j.running = true, nil
	if w.chance(0.6) {
		w.writeEnd(t, rundir.Report{Code: []int{0, 143}[w.rng.IntN(2)], Signal: "TERM"}, 0)
	}
	w.log("attempt %v is killed; marker: %v", t.id, t.marker != nil)
}

func (w *world) signal(j *job, ending grid.Ending) {
	if j.dying {
		return
	}
	j.turn++
	j.dying, j.endings = true, append(j.endings, ending)
	w.plan(j, w.latency(), func() {
		w.interrupt(j)
		w.plan(j, w.latency(), func() { w.end(j, ending, 0) })
	})
}

// loseNode gives a job up. Its command dies with the node, or lives on unseen.
func (w *world) loseNode(j *job) {
	if j.orphaned = w.chance(0.5); !j.orphaned {
		j.running.ended, j.running = true, nil
	}
	if w.chance(0.3) {
		w.requeue(j)
	} else {
		w.end(j, grid.NodeFailure, 0)
	}
	w.truth(j.work.ID).givenUpAt = w.now
}
