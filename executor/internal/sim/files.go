package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/gridexec/gridexec/executor/internal/core"
	"github.com/gridexec/gridexec/executor/internal/rundir"
)

var (
	errStuck   = errors.New("stuck")
	errMissing = errors.New("missing")
)

// files is the shared filesystem as the owner's machine sees it.
type files struct {
	notices []notice
	// coarse says that only a thorough refresh clears a stale "not found".
	coarse               bool
	frozen, inboxJammed  outage
	stale, torn, blocked float64
	noticeLost, lagging  float64
	outputLate, diskFull float64
}

type notice struct {
	name      string
	visibleAt time.Duration
}

// truth is what really became of an attempt.
type truth struct {
	id              rundir.AttemptID
	claimed, fenced bool
	// job is the one that started the command, which is still running until ended.
	job       *job
	wrapper   *wrapper
	place     int
	startedAt time.Duration
	ended     bool
	// report is how the command ended, unless it was killed with its wrapper.
	report *rundir.Report
	// marker is what was written, at markerAt. It reads as cut short until wholeAt.
	marker            []byte
	markerAt, wholeAt time.Duration
	// unwritten says that neither a marker nor a notice could be written.
	unwritten bool
	// notFound is a cached "not found", and blocked says that reads never return.
	notFound, blocked bool
	outputAt          time.Duration
	// judged says that a verdict has been made known.
	judged bool
}

func (w *world) setUpFiles() {
	f := &w.files
	f.coarse = w.chance(0.5)
	f.frozen, f.inboxJammed = w.outage("frozen mount"), w.outage("jammed inbox")
	f.stale, f.torn, f.lagging, f.outputLate = w.rate(), w.rate(), w.rate(), w.rate()
	// Either the marker or the notice must get through in the end.
	switch w.rng.IntN(8) {
	case 0:
		f.blocked = 0.3
	case 1:
		f.inboxJammed.until = w.calm + 2*patience
		w.count("inbox jammed for ever")
	default:
		f.noticeLost, f.diskFull = w.rate(), w.rate()/2
	}
}

func (w *world) truth(id rundir.AttemptID) *truth {
	t := w.truths[id]
	if t == nil {
		t = &truth{id: id}
		w.truths[id] = t
	}
	return t
}

// writeEnd is the wrapper's last act: the marker, then the notice.
func (w *world) writeEnd(t *truth, report rundir.Report, outputs int) {
	f := &w.files
	t.report, t.markerAt, t.wholeAt = &report, w.now, w.now
	if w.fault(f.diskFull, "marker not written") {
		t.unwritten = true
		return
	}
	t.marker = rundir.Marker{Report: report, Outputs: make([]rundir.Output, outputs), Started: epoch.Add(t.startedAt), Ended: epoch.Add(w.now)}.Encode()
	t.notFound = t.notFound || w.fault(f.stale, "stale not-found")
	t.blocked = w.fault(f.blocked, "marker blocked for ever")
	if w.fault(f.torn, "marker cut short") {
		t.wholeAt += w.between(0, markerTimeout/2)
	}
	if outputs > 0 && w.fault(f.outputLate, "late output") {
		t.outputAt = w.now + w.between(0, 2*markerTimeout)
	}
	if w.fault(f.noticeLost, "lost notice") {
		return
	}
	n := notice{rundir.Notice{Attempt: t.id, Report: report}.Name(), w.now}
	if w.fault(f.lagging, "lagging listing") {
		n.visibleAt += w.between(0, 2*markerTimeout)
	}
	f.notices = append(f.notices, n)
}

func (w *world) listInbox() (core.Input, time.Duration) {
	f := &w.files
	if f.frozen.covers(w.now) || f.inboxJammed.covers(w.now) {
		return core.InboxListed{Err: errStuck}, fileDeadline
	}
	var listed core.InboxListed
	for _, n := range f.notices {
		if n.visibleAt <= w.now {
			listed.Names = append(listed.Names, n.name)
		}
	}
	return listed, 0
}

func (w *world) readMarker(a core.ReadMarker) (core.Input, time.Duration) {
	t, read := w.truth(a.Attempt), core.MarkerRead{Attempt: a.Attempt}
	if w.files.frozen.covers(w.now) || t.blocked {
		read.Err = errStuck
		return read, fileDeadline
	}
	if w.Without != Refresh && (a.Thorough || !w.files.coarse) {
		t.notFound = false
	}
	if t.marker == nil || t.notFound {
		t.notFound, read.Finding = true, core.Absent
		return read, 0
	}
	content := t.marker
	if w.now < t.wholeAt {
		content = content[:w.rng.IntN(len(content))]
	}
	read.Finding = core.Whole
	if read.Marker, read.Err = rundir.ParseMarker(content); read.Err != nil {
		read.Finding = core.Partial
	}
	return read, 0
}

func (w *world) fence(a core.Fence) (core.Input, time.Duration) {
	t, tried := w.truth(a.Attempt), core.FenceTried{Attempt: a.Attempt, Result: core.Fenced}
	if frozen := w.files.frozen; frozen.covers(w.now) {
		if w.chance(0.5) { // a call that timed out can still take effect
			w.after(frozen.until-w.now, func() { t.fenced = !t.claimed })
		}
		tried.Result, tried.Err = core.FenceUnanswered, errStuck
		return tried, fileDeadline
	}
	if t.fenced = !t.claimed; t.claimed {
		tried.Result = core.Claimed
	}
	return tried, 0
}

func (w *world) checkOutputs(a core.CheckOutputs) (core.Input, time.Duration) {
	switch {
	case w.files.frozen.covers(w.now):
		return core.OutputsChecked{Attempt: a.Attempt, Err: errStuck, Unanswered: true}, fileDeadline
	case w.now < w.truth(a.Attempt).outputAt:
		return core.OutputsChecked{Attempt: a.Attempt, Err: errMissing}, 0
	}
	return core.OutputsChecked{Attempt: a.Attempt}, 0
}

func (w *world) removeNotice(a core.RemoveNotice) {
	t := w.truth(a.Attempt)
	if t.blocked && a.ReadFirst {
		return
	}
	if t.blocked || !t.judged {
		w.breaks("the notice of %v was removed, though its marker is blocked or its verdict is not in the journal", t.id)
	}
	w.files.notices = slices.DeleteFunc(w.files.notices, func(n notice) bool { return n.name == a.Name })
}

// removeFiles takes away claims and fences too, so that a job which could still run would do so again.
func (w *world) removeFiles(a core.RemoveFiles) (core.Input, time.Duration) {
	if w.files.frozen.covers(w.now) {
		return core.FilesRemoved{}, fileDeadline
	}
	for _, id := range a.Attempts {
		w.count("files removed")
		t := w.truth(id)
		t.claimed, t.fenced, t.marker = false, false, nil
	}
	return core.FilesRemoved{Attempts: a.Attempts}, 0
}
