package sim

import (
	"slices"

	"github.com/gridexec/gridexec/executor/internal/core"
	"github.com/gridexec/gridexec/executor/internal/journal"
	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/executor/internal/rundir"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/defaults"
)

// checkStart is "never twice", as a command is about to start.
func (w *world) checkStart(t *truth) {
	w.log("attempt %v starts", t.id)
	if t.job != nil || t.judged {
		w.breaks("never twice: attempt %v starts again, or after its verdict", t.id)
	}
	started := 0
	for n := 1; n < t.id.Number; n++ {
		earlier := w.truth(rundir.AttemptID{Task: t.id.Task, Number: n})
		if earlier.job == nil {
			continue
		}
		started++
		waitedFor := earlier.wrapper.orphaned && w.now-earlier.wrapper.givenUpAt >= markerTimeout
		if !earlier.ended && !waitedFor {
			w.breaks("never twice: attempt %v starts beside %v", t.id, earlier.id)
		}
		if earlier.succeeded() && !earlier.late() && !earlier.unwritten && w.host.restarts[t.id.Task] == 0 {
			w.breaks("never twice: attempt %v starts although %v succeeded", t.id, earlier.id)
		}
	}
	s := w.host.tasks[t.id.Task-1].Settings
	if started >= (1+s.Retries+s.FaultRetries+s.Continues)*(1+w.host.restarts[t.id.Task]) {
		w.breaks("never twice: attempt %v starts with no retry left", t.id)
	}
}

func (t *truth) succeeded() bool { return t.report != nil && *t.report == rundir.Report{} }

func (t *truth) running() bool { return t.job != nil && !t.ended && !t.wrapper.orphaned }

// late reports whether the marker came after an owner was entitled to give up on it.
func (t *truth) late() bool {
	return t.wrapper.orphaned && t.wholeAt-t.wrapper.givenUpAt >= markerTimeout
}

// checkCancel is that the owner ends no job which could still do a task's work, unless the user asked.
func (w *world) checkCancel(j *job) {
	// A pack that was requeued can start again just as it is cancelled.
	if j.stuck != "" || j.relapsed && len(j.works) > 1 {
		return
	}
	for _, work := range j.works {
		t := w.truth(work.ID)
		useful := t.job == j && t.running() || !t.claimed && !t.fenced
		if useful && !w.host.cancelled[t.id.Task] && !t.judged {
			w.breaks("never wrong: job %s was cancelled, though attempt %v needed it", j.ID, t.id)
		}
	}
}

// publish makes records known, and checks each verdict among them.
func (o *owner) publish(records []ledger.Record) {
	h := &o.host
	for _, r := range records {
		if v := r.Verdict; v != nil {
			o.checkVerdict(v)
			h.verdicts[v.Attempt], o.truth(v.Attempt).judged = v, true
		}
		if h.owner == o {
			h.shown.Apply(h.shown.Seq+1, r)
		}
	}
	if !slices.ContainsFunc(records, func(r ledger.Record) bool { return r.Intent != nil }) {
		return
	}
	live := map[grid.JobID]bool{}
	for t := range h.shown.Tasks() {
		if a := t.Live(); a != nil {
			live[a.Job()] = true
		}
	}
	if len(live) > h.queueSize {
		o.breaks("light: %d jobs are live, over the queue size of %d", len(live), h.queueSize)
	}
}

// checkReasons is that, once calls are quick again, no task is shown as simply running long after its job has ended.
func (w *world) checkReasons() {
	const noticedWithin = (5+defaults.SlowestPoll)*poll + 3*fileDeadline
	for t := range w.host.shown.Tasks() {
		a := t.Live()
		if a == nil || w.host.shown.WaitsFor(t) != "" {
			continue
		}
		j := w.truth(a.ID).job
		if j != nil && j.Phase == grid.Ended && w.now > max(j.endedAt, w.calm, w.scheduler.down.until, w.host.owner.thawAt, w.host.owner.startedAt)+noticedWithin {
			w.breaks("never lost: task %s waits for no named reason", t.Name)
		}
	}
}

// checkVerdict is "never wrong".
func (w *world) checkVerdict(v *ledger.Verdict) {
	t := w.truth(v.Attempt)
	if w.Tally != nil {
		w.count("verdict " + string(v.State) + " " + string(v.Cause) + " " + string(v.Evidence))
	}
	if old := w.host.verdicts[t.id]; old != nil && old.Cause != ledger.Lost {
		w.breaks("never wrong: attempt %v had the verdict %+v, and now has %+v", t.id, *old, *v)
	}
	if !w.matches(v, t) {
		w.breaks("never wrong: attempt %v has the verdict %+v; truly it started: %v, ended: %v, with %+v", t.id, *v, t.job != nil, t.ended, t.report)
	}
}

func (w *world) matches(v *ledger.Verdict, t *truth) bool {
	switch {
	case t.unwritten && v.Code == nil && v.State != ledger.Succeeded:
		ranAndFailed := v.Cause == ledger.Exit && t.job != nil && !t.succeeded()
		return v.Cause == ledger.Lost || ranAndFailed || t.job == nil && v.Cause != ledger.Exit || w.explains(v, t.job)
	case t.job == nil && v.State == ledger.Cancelled:
		return w.host.cancelled[t.id.Task]
	case t.job == nil && v.Cause == ledger.Blocked:
		return !w.wouldRun(t)
	case t.job == nil:
		return v.Cause == ledger.NeverStarted && (v.Retry == ledger.Free || t.report != nil || w.host.cancelled[t.id.Task] || !w.wouldRun(t))
	case t.running():
		return false
	case v.Code != nil && (t.report == nil || t.report.Code != *v.Code):
		return false
	case v.State == ledger.Succeeded:
		return t.succeeded() && (v.Evidence == ledger.ByScheduler || w.now >= t.outputAt || len(v.Warnings) > 0 || t.judged)
	case t.report == nil || t.late() && v.Code == nil:
		return v.Code == nil && (v.Cause == ledger.Lost || w.explains(v, t.job))
	case t.report.Signal != "":
		return v.Cause == ledger.Signal || w.explains(v, t.job)
	case t.report.Cancelled:
		return v.State == ledger.Cancelled && w.host.cancelled[t.id.Task]
	case t.report.OOMKill:
		return v.Cause == ledger.OutOfMemory
	case t.report.MissingOutput:
		return v.Cause == ledger.MissingOutput
	}
	return t.report.Code != 0 && v.Cause == ledger.Exit
}

// wouldRun reports whether a job of the attempt was in good health, so that only the fence kept it from running.
func (w *world) wouldRun(t *truth) bool {
	return slices.ContainsFunc(w.scheduler.jobs, func(j *job) bool {
		carries := slices.ContainsFunc(j.works, func(work core.Work) bool { return work.ID == t.id })
		return carries && j.Phase != grid.Ended && !j.relapsed && !j.dying && j.stuck == ""
	})
}

var endings = map[ledger.Cause]grid.Ending{
	ledger.Signal: grid.Signalled, ledger.OutOfMemory: grid.OutOfMemory, ledger.TimeLimit: grid.TimeLimit,
	ledger.NodeFailure: grid.NodeFailure, ledger.Preempted: grid.Preempted, "": grid.Cancelled,
}

// explains reports whether the verdict names something that the scheduler did to the job, or the user to the task.
func (w *world) explains(v *ledger.Verdict, j *job) bool {
	ending, known := endings[v.Cause]
	return v.Cause == ledger.Unreachable && j.stuck == v.Cause || known && slices.Contains(j.endings, ending) || v.State == ledger.Cancelled && w.host.cancelled[v.Attempt.Task]
}

// checkResumed is that a new owner knows all that any earlier one made known.
func (w *world) checkResumed(state *ledger.Ledger) {
	h := &w.host
	for task := range len(h.tasks) {
		for id := (rundir.AttemptID{Task: task + 1, Number: 1}); h.verdicts[id] != nil || state.Attempt(id) != nil; id.Number++ {
			w.checkKept(state.Attempt(id), h.verdicts[id])
		}
	}
}

func (w *world) checkKept(a *ledger.Attempt, known *ledger.Verdict) {
	var kept *ledger.Verdict
	if a != nil {
		kept = a.Verdict
	}
	switch {
	case kept != nil && (known == nil || known.Cause == ledger.Lost && kept.Cause != ledger.Lost):
		// It was synced, and its owner died before telling.
		w.checkVerdict(kept)
		w.host.verdicts[a.ID], w.truth(a.ID).judged = kept, true
	case known != nil && (kept == nil || kept.State != known.State || kept.Cause != known.Cause):
		w.breaks("never lost: the verdict of %v was made known, and is not in the journal", known.Attempt)
	}
}

// checkJournal is that a reader finds a verdict for every task, on its latest definition.
func (w *world) checkJournal() {
	state := ledger.New()
	if err := journal.NewReader(w.host.journal).Read(ledger.Replay(state)); err != nil {
		w.breaks("cannot read the journal: %v", err)
	}
	for _, given := range w.host.tasks {
		t := state.Named(given.Name)
		if t == nil || t.Verdict == nil && w.host.owner.idle() {
			w.breaks("never lost: task %s has no verdict in the journal", given.Name)
			return
		}
		for _, a := range t.Attempts {
			w.checkKept(a, w.host.verdicts[a.ID])
		}
		if v := t.Verdict; v != nil && v.Attempt.Number > 0 && !state.Attempt(v.Attempt).Definition.Equal(t.Definition) {
			w.breaks("never wrong: task %s has the verdict of an old definition", t.Name)
		}
	}
}
