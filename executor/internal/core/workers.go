package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/internal/jobtable"
	"github.com/gridexec/gridexec/internal/rundir"
)

const (
	// briefTask is the mean duration under which a worker claims several attempts at once, which a crash leaves in doubt.
	briefTask = 100 * time.Millisecond
	// claimWork and claimPerLane bound a claim: in the time that its attempts take, and in their number for each lane.
	claimWork    = time.Second
	claimPerLane = 100
	// claimsPerJob leaves other workers something to take from each job.
	claimsPerJob = 4
)

// workerState says whether packs are sent to the worker or to bash.
type workerState uint8

const (
	workerOff workerState = iota
	workerUnprepared
	workerPreparing
	workerReady
)

// workers is what the owner knows of the jobs that workers run. Package worker has the rules of their claims.
type workers struct {
	state workerState
	// failed says that some job could not run the worker.
	failed bool
	// teams holds, by token, the submits that have a live attempt.
	teams map[string]*team
	// fencing holds the claims whose fence is under way, each by its first attempt.
	fencing map[rundir.AttemptID]bool
	// logs holds every log that has been of interest, and due those to read at the end of this step.
	logs map[jobKey]*workerLog
	due  []*workerLog
	// removing counts the removals of claims that are under way.
	removing int
}

// team is the jobs of one submit, any of which may claim the attempts of the others. So none is
// cancelled while any attempt is wanted, unless the scheduler has requeued it or lost touch with it.
type team struct {
	token string
	// jobs holds nil for one that has had no live attempt under this owner.
	jobs []*job
	logs []*workerLog
	// live and wanted are the sums of those of the jobs.
	live, wanted int
	// spotChecks says whose log is next.
	spotChecks int
}

func newWorkers(cfg Config) workers {
	w := workers{teams: map[string]*team{}, fencing: map[rundir.AttemptID]bool{}, logs: map[jobKey]*workerLog{}}
	if cfg.Workers {
		w.state = workerUnprepared
	}
	return w
}

// prepareWorker reports whether the first pack has to wait until the work directory is ready for workers.
func (c *Core) prepareWorker() bool {
	inherited := func(j *job) bool { return j.live > 0 && j.submittedAt == 0 }
	if c.workers.state != workerUnprepared || c.cfg.OldJobsMayLive && slices.ContainsFunc(c.jobs, inherited) {
		return false
	}
	c.workers.state = workerPreparing
	c.act(PrepareWorker{})
	return true
}

func (in WorkerPrepared) deliver(c *Core) {
	if in.Err != nil {
		c.doWithoutWorker(in.Err.Error())
	} else if c.workers.state == workerPreparing {
		c.workers.state = workerReady
	}
}

func (c *Core) doWithoutWorker(why string) {
	if c.workers.state != workerOff && c.packs() && !c.cfg.packsUnasked {
		c.sayAdapted("worker", textf("bash runs the packs, which is slower: %s", why))
	}
	c.workers.state = workerOff
}

// lacksWorker reports whether it may be for want of a worker that an attempt has not started.
func (c *Core) lacksWorker(a *attempt) bool { return c.workers.failed && a.Submit.ByWorkers() }

// suitWorker reports whether a worker can run these packs. It has one environment, and leaves the watchdog, containers and scratch space to bash.
func (c *Core) suitWorker(jobs [][]*ledger.Task) bool {
	env := jobs[0][0].Settings.EnvHash
	return c.workers.state == workerReady && !slices.ContainsFunc(slices.Concat(jobs...), func(t *ledger.Task) bool {
		s := t.Settings
		return s.EnvHash != env || c.cfg.BeatInterval(s) > 0 || s.Container != "" || s.Scratch || s.Memory > 0 && c.cfg.LimitsAddressSpace
	})
}

// fitWorkers completes a submit of packs, whose largest job has size attempts.
func (c *Core) fitWorkers(g *group, s *SubmitJobs, size int) {
	s.Claim, s.FillsJob = 1, c.cfg.Lanes < 0 && c.mayShareJob(g)
	// Only a user who asks for packs takes the wider doubt of a claim of several.
	if g.samples >= defaults.PackSamples && g.mean < briefTask && !c.cfg.packsUnasked {
		lanes := s.Lanes
		if s.FillsJob {
			lanes = max(g.lanesSeen, 1)
		}
		s.Claim = max(min(lanes*min(int(claimWork/g.mean), claimPerLane), size/claimsPerJob), 1)
	}
	// An attempt of another job must still get its whole time.
	s.HelpWindow = cmp.Or(s.Window, 2*packAim)
	if s.Window == 0 && s.Shape.Time > g.shape.Time {
		s.HelpWindow = s.Shape.Time - g.shape.Time
	} else if s.Window == 0 && g.shape.Time > 0 && !c.cfg.Traits.NoQueue {
		s.HelpWindow = 0
	}
	switch {
	case c.cfg.KeepLog:
		s.Keep = jobtable.KeepLog
	case c.cfg.KeepOnlyFailed:
		s.Keep = jobtable.KeepFailed
	default:
		s.Keep = jobtable.KeepAll
	}
}

func (c *Core) joinTeam(j *job) {
	s := j.submit
	if !s.ByWorkers() {
		return
	}
	t := c.workers.teams[s.Token]
	if t == nil {
		t = &team{token: s.Token, jobs: make([]*job, len(s.Jobs))}
		for index := range s.Jobs {
			t.logs = append(t.logs, c.logOf(s, index))
		}
		c.workers.teams[s.Token] = t
	}
	j.team, t.jobs[j.index] = t, j
}

// endTeam frees the slots of a team that has no attempt left, and cancels the jobs that have not begun.
func (c *Core) endTeam(t *team) {
	if t == nil || t.live > 0 || c.workers.teams[t.token] == nil {
		return
	}
	delete(c.workers.teams, t.token)
	c.removeClaims(t.logs[0].submit)
	for index, j := range t.jobs {
		log := t.logs[index]
		c.removeLogsNotice(log)
		if j == nil {
			continue
		}
		c.countSlot(j)
		if !j.claimed && !j.over() && !j.outOfReach && !log.closed && c.ledger.Submit(t.token) != nil {
			c.cancelJob(j)
			c.expectStray(j)
		}
	}
}

// removeClaims does nothing unless the submit's team has ended, and no worker of it is known to be at work or to have died.
func (c *Core) removeClaims(s *ledger.Submit) {
	if !c.cfg.KeepOnlyFailed || c.workers.teams[s.Token] != nil || c.ledger.Submit(s.Token) == nil {
		return
	}
	action := RemoveClaims{Token: s.Token, Jobs: s.Jobs, Claim: s.Claim}
	for index := range s.Jobs {
		switch log := c.logOf(s, index); {
		case log.closed:
		case log.offset > 0:
			return
		default:
			action.Unopened = append(action.Unopened, index)
		}
	}
	c.workers.removing++
	c.act(action)
}

func (ClaimsRemoved) deliver(c *Core) { c.workers.removing-- }

// move gives attempts to the job whose worker has claimed them, if that is not the one that they were sent with.
func (c *Core) move(attempts []*attempt, index int) {
	attempts = slices.DeleteFunc(slices.Clone(attempts), func(a *attempt) bool { return a.late || a.job.index == index || a.Moved })
	if len(attempts) == 0 {
		return
	}
	t := attempts[0].job.team
	to := t.jobs[index]
	if to == nil {
		to = c.watch(attempts[0].Submit, index)
	}
	moved, left := &ledger.Moved{Index: index}, map[*job]bool{}
	for _, a := range attempts {
		moved.Attempts = append(moved.Attempts, a.ID)
		from, wanted := a.job, a.counted.count(inWanted)
		from.wanted, to.wanted = from.wanted-wanted, to.wanted+wanted
		from.countLive(-1)
		left[from] = true
		c.addToJob(a, to)
		c.sawClaim(a)
		a.missed = read{} // it was of the other job's log
		a.resetWait()
		c.addToRecheck(a)
	}
	c.record(ledger.Record{Moved: moved})
	for from := range left {
		from.attempts = slices.DeleteFunc(slices.Clone(from.attempts), func(a *attempt) bool { return a.job != from || a.ended() })
		c.countSlot(from)
	}
}

// fenceClaim fences the claim of a worker's attempt, unless that is under way for another.
func (c *Core) fenceClaim(a *attempt) {
	if a.NoticeLost && !c.hasReadEveryLog(a.job.team) {
		a.fenceAfter = c.moment // to try again after the next listing of the inbox
		a.retryAt = c.now + defaults.InboxPoll
		c.wakeToCall(a)
		return
	}
	if first := a.SharingClaim()[0]; !c.workers.fencing[first] {
		a.busy, c.workers.fencing[first] = true, true
		c.act(Fence{Attempt: a.ID, Claim: first})
	}
}

// settleClaim gives the result of one attempt's fence to all that share its claim.
func (c *Core) settleClaim(fenced *attempt, in FenceTried) {
	if !fenced.fenceable() { // its worker's log came first
		c.advance(fenced)
		return
	}
	attempts := []*attempt{fenced}
	for _, id := range fenced.SharingClaim() {
		if a := c.byID[id]; a != nil && a != fenced && a.fenceable() && !a.late {
			a.sharedFence = in.Result == Fenced && !a.job.over() && !a.mustNotStart()
			attempts = append(attempts, a)
		}
	}
	if in.Result == Claimed && in.Holder < len(fenced.Submit.Jobs) {
		c.move(attempts, in.Holder)
	}
	for _, a := range attempts {
		c.takeFence(a, in)
	}
}

// inDoubt reports whether an attempt without a record may as well have finished as never have begun.
func (a *attempt) inDoubt() bool {
	return a.claimed() && a.Submit.ByWorkers() && a.Submit.Claim > 1 && !a.Started
}
