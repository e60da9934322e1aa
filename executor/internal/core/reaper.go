package core

import (
	"slices"
	"time"

	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/defaults"
)

// reaper cancels jobs in bulk: those that users cancel, and strays, which have no attempt left to run.
type reaper struct {
	// doomed holds the jobs for the next call, the first of which came at doomedAt.
	doomed   []grid.JobID
	doomedAt time.Duration
	isDoomed map[grid.JobID]bool
	sending  bool
	// unfenced counts the cancelled attempts whose fence has not been tried.
	unfenced int
	// strays holds those in the last listing, with the poller's clock when each was first seen.
	strays map[jobKey]time.Duration
	// suspects are jobs that a fence or a requeue has made strays. They may appear until the poller's
	// clock shows suspectUntil, and name clusters that no live attempt does.
	suspects     []grid.JobID
	suspectUntil time.Duration
}

// cancelJob cancels a job. It does so again only with a listing, a poll later, so that all repeats share a call.
func (c *Core) cancelJob(j *job) {
	id := j.id()
	if id.ID == "" || j.cancelSent && c.poller.listedAt < j.cancelledAt+c.cfg.Poll {
		return
	}
	if !j.cancelSent {
		j.hurried = false
	}
	j.cancelSent, j.cancelledAt = true, c.now
	c.doom(id)
}

func (c *Core) doom(id grid.JobID) {
	r := &c.reaper
	if len(r.doomed) == 0 {
		r.doomedAt, r.isDoomed = c.now, map[grid.JobID]bool{}
	}
	if !r.isDoomed[id] {
		r.doomed, r.isDoomed[id] = append(r.doomed, id), true
	}
}

// suspect keeps the polls going for a job that may outlive its attempt.
func (c *Core) suspect(j *job) {
	r := &c.reaper
	r.suspects, r.suspectUntil = append(r.suspects, j.id()), c.poller.clock+c.cfg.MarkerTimeout
}

func (c *Core) mayHaveStrays() bool {
	return c.poller.owed > 0 || len(c.reaper.suspects) > 0
}

func (c *Core) sendCancels() {
	r := &c.reaper
	if r.sending || len(r.doomed) == 0 {
		return
	}
	// Wait for the other fences of a cancel, so that a whole array goes in one call.
	if r.unfenced > 0 && !c.due(r.doomedAt+defaults.FileDeadline) {
		return
	}
	c.act(CancelJobs{Jobs: r.doomed})
	r.doomed, r.sending = nil, true
}

func (JobsCancelled) deliver(c *Core) { c.reaper.sending = false }

// findStrays cancels the live jobs of a complete listing that can do no more for any task.
func (c *Core) findStrays(jobs []grid.Job) {
	r := &c.reaper
	strays := map[jobKey]time.Duration{}
	for i := range jobs {
		row := &jobs[i]
		if row.Phase == grid.Ended && !row.Leftover || row.OutOfReach {
			continue
		}
		spent, fenced := c.spent(row)
		if !spent {
			continue
		}
		since, seenBefore := r.strays[keyOf(row.JobID)]
		if !seenBefore {
			since = c.poller.clock
		}
		strays[keyOf(row.JobID)] = since
		// One sighting proves little: the job may have run and ended while the listing was made.
		if fenced || row.Leftover || seenBefore && (row.Phase == grid.Pending || c.poller.clock-since >= c.cfg.MarkerTimeout) {
			c.doom(row.JobID)
		}
	}
	r.strays, c.poller.owed = strays, max(c.poller.owed-1, 0)
	if len(strays) > 0 {
		c.poller.owed = max(c.poller.owed, goneAfter)
	}
	if c.poller.owed == 0 && c.poller.clock >= r.suspectUntil {
		r.suspects = nil
	}
}

// spent reports whether all of a job's attempts have verdicts that its end cannot change, and whether all are fenced.
func (c *Core) spent(row *grid.Job) (spent, fenced bool) {
	s := c.ledger.Submit(row.Token)
	if s == nil || row.Index < 0 || row.Index >= len(s.Jobs) {
		return row.Phase == grid.Pending, false // accepted after all, though the submit was refused
	}
	fenced = true
	for _, id := range slices.Backward(s.Jobs[row.Index]) { // the last is the likeliest to be live
		a := c.ledger.Attempt(id)
		if a == nil || a.Verdict == nil || a.Verdict.Cause == ledger.Lost && !row.Leftover {
			return false, false
		}
		fenced = fenced && a.Verdict.Fenced
	}
	return true, fenced
}
