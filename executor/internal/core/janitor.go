package core

import (
	"slices"

	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/executor/internal/rundir"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/defaults"
)

// janitor removes the files of tasks that have succeeded. A claim or a fence is all that keeps
// an attempt from running again, so it waits until the attempt's job has ended for good.
type janitor struct {
	// awaited holds the jobs that it waits for, oldest first.
	awaited []*litter
	byJob   map[jobKey]*litter
	// ready holds the attempts for the next removals, which go one at a time.
	ready    []rundir.AttemptID
	removing bool
}

// litter is the attempts of one job that are no longer needed.
type litter struct {
	job      grid.JobID
	since    Moment
	absences int
	attempts []rundir.AttemptID
}

// Tidying reports whether files are still to be removed, which an owner that is about to stop may wait for.
func (c *Core) Tidying() bool {
	return c.janitor.removing || len(c.janitor.awaited) > 0 && c.queue.inFlight == 0
}

func (c *Core) planTidying(t *ledger.Task) {
	if !c.cfg.KeepOnlyFailed || t.State() != ledger.Succeeded {
		return
	}
	k := &c.janitor
	for _, a := range t.Attempts {
		job := a.Job()
		if a.Tidied || job.ID == "" { // a job that was never found may yet turn up
			continue
		}
		l := k.byJob[keyOf(job)]
		if l == nil {
			l = &litter{job: job, since: c.moment}
			k.awaited, k.byJob[keyOf(job)] = append(k.awaited, l), l
		}
		l.attempts = append(l.attempts, a.ID)
	}
}

func (k *janitor) expected() []grid.JobID {
	var jobs []grid.JobID
	for _, l := range k.awaited {
		jobs = append(jobs, l.job)
	}
	return jobs
}

// tidy takes in a complete listing. A job that did not simply exit can be requeued until it has left the listing.
func (c *Core) tidy(rows map[jobKey]*grid.Job, began Moment) {
	k := &c.janitor
	k.awaited = slices.DeleteFunc(k.awaited, func(l *litter) bool {
		if began < l.since {
			return false
		}
		row := rows[keyOf(l.job)]
		if l.absences++; row != nil {
			l.absences = 0
		}
		ended := l.absences >= goneAfter || row != nil && row.Phase == grid.Ended && row.Ending == grid.Exited && !row.Leftover
		if !ended {
			if row == nil || !row.OutOfReach {
				return false
			}
		} else if judged, dead := c.wrapperFate(l.job); !judged {
			return false
		} else if dead {
			k.ready = append(k.ready, l.attempts...)
		}
		delete(k.byJob, keyOf(l.job))
		return true
	})
	c.removeFiles()
}

// wrapperFate reports whether all of an ended job's attempts have verdicts, and whether those show that its
// wrapper is dead. On a node that was given up it may live on, and come to an attempt that has no claim any more.
func (c *Core) wrapperFate(job grid.JobID) (judged, dead bool) {
	s := c.ledger.Submit(job.Token)
	dead = true
	for _, id := range s.Jobs[job.Index] {
		a := c.ledger.Attempt(id)
		if a == nil || a.Submit != s {
			continue
		}
		v := a.Verdict
		if v == nil {
			return false, false
		}
		dead = dead && (v.Fenced || v.Code != nil || v.Evidence == ledger.ByMarker)
	}
	return true, dead
}

func (c *Core) removeFiles() {
	k := &c.janitor
	if n := min(len(k.ready), defaults.ShardSize); n > 0 && !k.removing {
		c.act(RemoveFiles{Attempts: k.ready[:n:n]})
		k.ready, k.removing = k.ready[n:], true
	}
}

func (in FilesRemoved) deliver(c *Core) {
	if c.janitor.removing = false; in.Attempts != nil {
		c.record(ledger.Record{Tidied: &ledger.Tidied{Attempts: in.Attempts}})
	}
	c.removeFiles()
}
