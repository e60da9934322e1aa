package core

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/grid"
)

// goneAfter is the number of complete listings in a row that a job must be absent from.
const goneAfter = 2

// job is what the scheduler has said of an attempt's job.
type job struct {
	// submitted is when the submit returned: 0 if before this owner, never while it is under way.
	submitted Moment
	absences  int
	// overAt is when the job was found ended, gone or requeued, and 0 while it may be running.
	overAt Moment
	// overClock and markerClock are the poller's clock then, and when a marker first waited for that.
	overClock, markerClock time.Duration
	awaited                bool
	// record is the final one, from a listing or from history.
	record *grid.Job
	// requeued says that it was pending again after its claim. No later record is about our attempt.
	requeued bool
	// relapsed says that it is pending after having been shown running.
	relapsed bool
	// outOfReach says that this machine can neither see nor cancel it. It uses none of our CPUs.
	outOfReach bool
	// disputed says that history calls it alive, or cannot be asked.
	disputed     bool
	wantsHistory bool
	// cancelSent says that it was cancelled while alive, last at cancelledAt.
	cancelSent  bool
	cancelledAt time.Duration
	// hurriedAt is when its attempt began to wait for the scheduler.
	hurriedAt time.Duration
	hurried   bool
}

func (j *job) over() bool { return j.overAt != 0 }

// jobKey is enough to match a row to an attempt, since a token is never used twice.
type jobKey struct {
	token string
	index int
}

func keyOf(id grid.JobID) jobKey { return jobKey{id.Token, id.Index} }

// poller paces the scheduler's listings and history, one of each at a time.
type poller struct {
	listing bool
	// listedAt is when the last listing returned. The next follows after Poll, or after hurry if that is set.
	listedAt, hurry time.Duration
	listed          bool
	// owed is how many more complete listings must show no stray, even with nothing in flight.
	owed int
	// clock runs only between two listings that both succeeded.
	clock   time.Duration
	healthy bool

	asking    []*attempt
	noHistory bool
}

func (c *Core) hurriedPoll() time.Duration { return c.cfg.Poll / 5 }

// hurry brings the next listing forward for an attempt that waits on it, by less as the wait grows.
func (c *Core) hurry(a *attempt, least time.Duration) {
	if !a.job.hurried {
		a.job.hurried, a.job.hurriedAt = true, c.now
	}
	pause := clamp((c.poller.listedAt-a.job.hurriedAt)/2, least, c.cfg.Poll)
	if c.poller.hurry == 0 || pause < c.poller.hurry {
		c.poller.hurry = pause
	}
}

func (c *Core) listJobs() {
	p := &c.poller
	if p.listing || c.queue.inFlight == 0 && !c.mayHaveStrays() {
		return
	}
	pause := c.cfg.Poll
	if p.hurry != 0 && (p.healthy || !p.listed) {
		pause = p.hurry
	}
	if c.moment > 1 && !c.due(p.listedAt+pause) { // a resume lists at once
		return
	}
	p.listing = true
	c.act(ListJobs{Began: c.moment, Expected: c.expected()})
}

func (in Listed) deliver(c *Core) {
	p := &c.poller
	if in.Err == nil && p.healthy {
		p.clock += min(c.now-p.listedAt, 2*c.cfg.Poll)
	}
	p.listing, p.listed, p.listedAt, p.hurry, p.healthy = false, true, c.now, 0, in.Err == nil
	c.trouble(ledger.Listing, "the scheduler is not answering", in.Err)
	if in.Err != nil {
		return
	}
	rows := index(in.Jobs)
	c.learnIDs(in.Jobs)
	var news []*ledger.Seen
	for _, a := range c.watched {
		// A listing that began before the submit returned could not show the job.
		if a.done || a.late || in.Began < a.job.submitted || a.job.submitted == never {
			continue
		}
		row := rows[keyOf(a.Job())]
		c.observe(a, row, in.Began)
		if row != nil && row.Phase != grid.Ended {
			news = addNews(news, a, row)
		}
	}
	for _, seen := range news {
		c.record(ledger.Record{Seen: seen})
	}
	c.findStrays(in.Jobs)
	c.advanceAll()
	c.askHistory()
}

// index keys rows by job. Where one submit made a job twice, it is alive if either is,
// and neither record can be trusted to be the one that ran the attempt.
func index(jobs []grid.Job) map[jobKey]*grid.Job {
	rows := make(map[jobKey]*grid.Job, len(jobs))
	for i := range jobs {
		row := &jobs[i]
		if twin := rows[keyOf(row.JobID)]; twin != nil {
			merged := *twin
			if twin.Phase == grid.Ended || twin.Phase == grid.Pending && row.Phase != grid.Ended {
				merged = *row
			}
			merged.Restarted = true
			row = &merged
		}
		rows[keyOf(row.JobID)] = row
	}
	return rows
}

// learnIDs looks uncertain submits up by their tokens.
func (c *Core) learnIDs(jobs []grid.Job) {
	var found []*ledger.Accepted
	for _, row := range jobs {
		s := c.ledger.Submit(row.Token)
		if s == nil || row.Index < 0 || row.Index >= len(s.IDs) || s.IDs[row.Index] != "" || row.ID == "" {
			continue
		}
		if sending := c.queue.sending; sending != nil && sending.token == row.Token {
			continue
		}
		i := slices.IndexFunc(found, func(r *ledger.Accepted) bool { return r.Token == row.Token })
		if i < 0 {
			i = len(found)
			found = append(found, &ledger.Accepted{Token: row.Token, Cluster: row.Cluster, IDs: make([]string, len(s.IDs))})
		}
		found[i].IDs[row.Index] = row.ID
	}
	for _, accepted := range found {
		c.record(ledger.Record{Accepted: accepted})
	}
}

// observe takes in a job's row, which is nil if a complete listing lacks it.
func (c *Core) observe(a *attempt, row *grid.Job, began Moment) {
	j := &a.job
	switch {
	case j.requeued:
	case row == nil:
		if j.absences++; j.absences >= goneAfter {
			c.jobOver(a)
		}
	case row.Phase == grid.Ended:
		c.jobOver(a)
		j.keep(row)
	case row.Phase == grid.Pending && a.claimed() && began >= a.claimedAt:
		c.jobOver(a)
		j.requeued, j.record = true, &grid.Job{Phase: grid.Ended, Ending: grid.Preempted, State: "requeued"}
		c.cancelJob(a)
	default:
		if j.over() && a.marker == nil && a.notice == nil {
			a.resetWait()
		}
		j.absences, j.overAt, j.record, j.disputed = 0, 0, nil, false
		j.relapsed = row.Phase == grid.Pending && a.Ran
		if row.OutOfReach && !j.outOfReach {
			j.outOfReach = true
			c.queue.occupy(a.Settings.Shape, -1)
		}
	}
}

func (c *Core) jobOver(a *attempt) {
	if a.job.over() {
		return
	}
	a.job.overAt, a.job.overClock = c.moment, c.poller.clock
	if a.marker == nil && a.notice == nil {
		a.resetWait()
	}
}

// keep takes a final record, unless one is there already or history may yet explain more.
func (j *job) keep(row *grid.Job) {
	if j.record == nil && (row.Ending != grid.Unexplained || row.Leftover) {
		j.record = new(*row)
	}
}

// addNews groups the attempts whose jobs now stand differently, so that a poll writes few records.
func addNews(news []*ledger.Seen, a *attempt, row *grid.Job) []*ledger.Seen {
	running, reason := row.Phase == grid.Running, ""
	if row.Phase == grid.Unknown {
		running = a.Running
	}
	if row.Phase != grid.Running {
		reason = "the scheduler says " + words(row)
	}
	if running == a.Running && reason == a.Reason {
		return news
	}
	i := slices.IndexFunc(news, func(s *ledger.Seen) bool { return s.Running == running && s.Reason == reason })
	if i < 0 {
		i, news = len(news), append(news, &ledger.Seen{Running: running, Reason: reason})
	}
	news[i].Attempts = append(news[i].Attempts, a.ID)
	return news
}

// words is the scheduler's own account of a job.
func words(row *grid.Job) string {
	if row.Reason == "" {
		return row.State
	}
	return strings.TrimSpace(row.State + " (" + row.Reason + ")")
}

// askHistory asks, in one call, about the ends that neither a marker nor a listing has explained.
func (c *Core) askHistory() {
	p := &c.poller
	if p.noHistory || p.asking != nil {
		return
	}
	var jobs []grid.JobID
	for _, a := range c.watched {
		if !a.done && a.job.wantsHistory && a.job.over() && a.job.record == nil {
			p.asking, jobs = append(p.asking, a), append(jobs, a.Job())
		}
	}
	if jobs != nil {
		c.act(AskHistory{Jobs: jobs})
	}
}

func (in HistoryRead) deliver(c *Core) {
	p := &c.poller
	asked := p.asking
	p.asking, p.noHistory = nil, errors.Is(in.Err, grid.ErrNoHistory)
	rows := index(in.Jobs)
	for _, a := range asked {
		if a.done || !a.job.over() {
			continue
		}
		row := rows[keyOf(a.Job())]
		a.job.disputed = in.Err != nil && !p.noHistory || row != nil && row.Phase != grid.Ended
		if in.Err == nil && row != nil && row.Phase == grid.Ended {
			a.job.keep(row)
		}
		c.advance(a)
	}
}

// awaitRecord reports whether a job that is over has its record, or has been waited for long enough.
func (c *Core) awaitRecord(a *attempt) bool {
	j := &a.job
	if j.record != nil || c.poller.noHistory {
		return true
	}
	j.wantsHistory = true
	c.hurry(a, c.hurriedPoll())
	patience := c.cfg.MarkerTimeout
	if j.disputed {
		patience *= 5 // but not for ever: accounting can be closed to users, or wrong for good
	}
	return c.poller.clock-j.overClock >= patience
}
