package core

import (
	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/internal/rundir"
)

// attemptPhase is how much the owner knows of an attempt. It only ever moves down this list, and may skip phases.
type attemptPhase uint8

const (
	// phaseUnclaimed: nothing shows that the command has started. Only now can the attempt be fenced.
	phaseUnclaimed attemptPhase = iota
	// phaseUnprovable: a fence found the attempt's directory deleted, so no fence can show that it never ran.
	phaseUnprovable
	// phaseFenced: the owner has taken the claim's name, so the command can never start.
	phaseFenced
	// phaseClaimed: the wrapper has claimed the attempt, so the command has started.
	phaseClaimed
	// phaseStopping: the attempt is being cancelled, and its pack has been told to end the command.
	phaseStopping
	// phaseNoticed: its notice is in the inbox, and its marker is being read.
	phaseNoticed
	// phaseReturned: a worker claimed it, and has said that it will never start it.
	phaseReturned
	// phaseReported: the owner has its whole marker, or lets the notice stand in for that.
	phaseReported
	// phaseOutputsChecked: the marker shows a success, and the wait for the declared outputs is over.
	phaseOutputsChecked
	// phaseEnded: no more evidence is sought, because it has a verdict or its submit was withdrawn.
	phaseEnded
)

// attempt is the evidence gathered on one attempt. After a restart it is gathered again.
type attempt struct {
	*ledger.Attempt
	job   *job
	phase attemptPhase
	// late says that the attempt already has the verdict lost, and only a late marker is sought. It holds no slot.
	late bool
	// takenBack says that the owner wants the attempt out of its pack, to send the task again or because the run has stopped.
	takenBack bool
	// sharedFence says that it was fenced only because it shares a claim with an attempt that had to be.
	sharedFence bool
	// inRecheck says that the attempt is in Core.recheck, and counted which counters include it.
	inRecheck bool
	counted   counterSet

	// notice is set from phaseNoticed on, if there is one, and noticeName is its file.
	notice     *rundir.Report
	noticeName string
	// marker is set from phaseReported on. Evidence says whether it is the real one or the notice.
	marker   *rundir.Marker
	evidence ledger.Evidence
	// logged is that of its verdict.
	logged int64
	// outputsErr names the first output that was not visible at the last check.
	outputsErr error

	fileCalls
}

// reach moves the attempt on to a phase, unless it is further already.
func (a *attempt) reach(p attemptPhase) { a.phase = max(a.phase, p) }

func (a *attempt) fenceable() bool { return a.phase == phaseUnclaimed }
func (a *attempt) ended() bool     { return a.phase == phaseEnded }

// claimed reports whether the command of an attempt that has not ended is known to have started.
func (a *attempt) claimed() bool { return a.phase >= phaseClaimed }

// outcomeUnknown reports whether the owner has neither a marker, a notice nor a fence of the attempt.
func (a *attempt) outcomeUnknown() bool { return a.phase < phaseNoticed && a.phase != phaseFenced }

// killedByOwner reports whether the owner has cancelled the job of an attempt that is being cancelled.
func (a *attempt) killedByOwner() bool { return a.Cancelling && a.job.cancelSent() }

// hasStarted reports whether the journal shows that an attempt reached the work directory.
func hasStarted(a *ledger.Attempt) bool {
	if v := a.Verdict; v != nil {
		return v.Evidence == ledger.ByMarker || v.Evidence == ledger.ByNotice || v.State == ledger.Succeeded
	}
	return a.Claimed
}

// watch gives a job a slot, and seeks evidence for its live attempts.
func (c *Core) watch(s *ledger.Submit, index int) *job {
	j := newJob(s, index, c.now)
	c.joinTeam(j)
	for recorded := range c.ledger.OfJob(s, index) {
		j.claimed = j.claimed || hasStarted(recorded)
		if v := recorded.Verdict; v != nil {
			j.hadOOMKill = j.hadOOMKill || v.Cause == ledger.OutOfMemory && hasStarted(recorded)
			continue
		}
		a := c.watchAttempt(recorded, j)
		c.addToJob(a, j)
		c.watchHeartbeat(a)
	}
	c.inbox.activeAt = c.now
	return j
}

func (c *Core) addToJob(a *attempt, j *job) {
	a.job = j
	j.attempts, j.settings = append(j.attempts, a), a.Settings
	j.countLive(1)
	c.recount(a)
	c.countSlot(j)
	if !j.inJobs {
		if len(c.jobs) > 2*c.queue.inFlight {
			c.dropEndedJobs()
		}
		c.jobs, j.inJobs = append(c.jobs, j), true
	}
}

// countSlot must follow any change to whether a job needs its slot.
func (c *Core) countSlot(j *job) {
	if j.hasSlot == j.needsSlot() {
		return
	}
	j.hasSlot = !j.hasSlot
	n := -1
	if j.hasSlot {
		n = 1
	}
	c.queue.inFlight += n
	if !j.outOfReach {
		c.queue.occupy(j.settings.Shape, n)
	}
}

func (c *Core) watchAttempt(recorded *ledger.Attempt, j *job) *attempt {
	a := &attempt{Attempt: recorded, job: j}
	a.refreshedAt = c.now
	if recorded.Claimed {
		a.phase = phaseClaimed
	}
	c.byID[a.ID] = a
	c.addToRecheck(a)
	return a
}

// watchLate seeks a late marker for an attempt that is lost. Its job no longer matters, so it gets an empty one.
func (c *Core) watchLate(lost *ledger.Attempt) *attempt {
	a := c.watchAttempt(lost, newJob(nil, 0, c.now))
	a.late = true
	c.seekingLate++
	return a
}

// unwatch ends the search for evidence, and frees the job's slot with its last attempt.
func (c *Core) unwatch(a *attempt) {
	a.reach(phaseEnded)
	delete(c.byID, a.ID)
	if a.late {
		c.seekingLate--
		return
	}
	c.recount(a)
	c.inbox.activeAt = c.now
	j := a.job
	j.countLive(-1)
	j.dropEndedAttempts()
	c.countSlot(j)
}

// sawClaim takes any sign that the attempt's command has started.
func (c *Core) sawClaim(a *attempt) {
	if a.claimed() {
		return
	}
	a.reach(phaseClaimed)
	j := a.job
	j.lastClaimAt = c.moment
	if !j.claimed {
		j.claimed, j.firstClaimAt = true, c.moment
	}
	c.noteStart(a.Submit)
}

// note records what the attempt waits for, and that it was claimed, if either is news.
func (c *Core) note(a *attempt, text string) {
	newlyClaimed := a.claimed() && !a.Claimed
	if !a.late && (newlyClaimed || a.Note != ledger.Text(text)) {
		c.record(ledger.Record{Note: &ledger.Note{Attempt: a.ID, Text: ledger.Text(text), Claimed: newlyClaimed}})
	}
}
