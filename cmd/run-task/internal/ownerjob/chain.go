package ownerjob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/fscall"
)

const (
	// mostComplaints is how often an unknown error of the submit command must come, with no job found, to count as a refusal.
	mostComplaints = 3
	// mostCancels bounds the rounds of a cancel, each of which a listing confirms.
	mostCancels = 5
	// mostLooks and lookPause give the scheduler time to consider a new job. Slurm takes up to 3 s by default.
	mostLooks = 5
	lookPause = 1500 * time.Millisecond
)

// Chain submits and cancels the jobs of one run's owners. Its caller holds the baton, and makes one call at a time.
type Chain struct {
	// Dir is the work directory, as an absolute path.
	Dir       string
	Record    Record
	Scheduler grid.Scheduler
	// Template has each job's label, resources, directory and submitter.
	Template grid.Request
	// Pause is the time between two tries of a submit.
	Pause time.Duration
}

// Start submits the first job, and returns once the scheduler has it. A full queue is a refusal, since a user is waiting.
func (c *Chain) Start(ctx context.Context) error {
	receipt := c.submit(ctx, nil)
	for tries := 1; receipt.Outcome == grid.Uncertain && tries < mostComplaints && fscall.Pause(ctx, c.Pause); tries++ {
		receipt = c.submit(ctx, nil)
	}
	if receipt.Outcome != grid.Accepted {
		return fmt.Errorf("the scheduler has not accepted the owner's job: %s", receipt.Message)
	}
	return c.checkFirstJob(ctx)
}

// checkFirstJob is for schedulers that accept a job which asks for more than its queue allows.
// Current Slurm and PBS say so only once they have considered the job, so it looks again while the job waits.
func (c *Chain) checkFirstJob(ctx context.Context) error {
	for looks := 1; ; looks++ {
		job, found, _ := c.Record.findNext(ctx, c.Scheduler) // wait and status report what is not known here
		if found && job.Obstacle == grid.Hopeless {
			return fmt.Errorf("the owner's job could never start: %s", describe(job))
		}
		waits := found && job.Phase == grid.Pending && job.Obstacle == grid.NoObstacle
		if !waits || looks == mostLooks || !fscall.Pause(ctx, min(c.Pause, lookPause)) {
			return nil
		}
	}
}

// submitUntilAccepted outlasts a full queue and an outage, and tells waiting of each new reason.
func (c *Chain) submitUntilAccepted(ctx context.Context, after []string, waiting func(why string)) error {
	said := ""
	for complaints := 0; ; {
		receipt := c.submit(ctx, after)
		if complaints++; !receipt.Complained {
			complaints = 0
		}
		switch {
		case receipt.Outcome == grid.Accepted:
			return nil
		case receipt.Outcome != grid.Refused && complaints < mostComplaints && ctx.Err() == nil && receipt.Message != said:
			said = receipt.Message
			waiting(said)
		}
		if receipt.Outcome == grid.Refused || complaints >= mostComplaints || !fscall.Pause(ctx, c.Pause) {
			return fmt.Errorf("the scheduler has not accepted a job for the next owner: %s", receipt.Message)
		}
	}
}

// submit records a new token before it sends the job. So a job whose answer was lost is found again, or else finds itself replaced.
func (c *Chain) submit(ctx context.Context, after []string) grid.Receipt {
	r := &c.Record
	r.Submitted++
	r.Next = grid.JobID{Token: r.prefix() + strconv.Itoa(r.Submitted)}
	request := c.request(after)
	if router, routes := c.Scheduler.(grid.Router); routes {
		r.Next.Cluster = router.Route(request.Resources)
	}
	if err := r.save(ctx, c.Dir); err != nil {
		r.Next = grid.JobID{}
		return grid.Receipt{Outcome: grid.RefusedForNow, Message: "it cannot be recorded: " + err.Error()}
	}
	receipt := c.Scheduler.Submit(ctx, request)
	switch receipt.Outcome {
	case grid.Accepted:
		r.Next.ID, r.Next.Cluster = receipt.IDs[0], receipt.Cluster
	case grid.Uncertain:
		r.Next.Cluster = cmp.Or(receipt.Cluster, r.Next.Cluster)
		if job, found, _ := r.findNext(ctx, c.Scheduler); found && job.ID != "" && job.Phase != grid.Ended {
			r.Next, receipt = job.JobID, grid.Receipt{Outcome: grid.Accepted}
		}
	default:
		r.Next = grid.JobID{}
	}
	_ = r.save(ctx, c.Dir) // the token, which is saved already, is enough to find the job
	return receipt
}

// End leaves the run with no next owner. why is empty unless the run needs one. A job that cannot be cancelled leaves as soon as it starts.
func (c *Chain) End(ctx context.Context, why string) error {
	last := c.Record
	c.Record.Next, c.Record.Brief, c.Record.Stopped = grid.JobID{}, 0, why
	saveErr := c.Record.save(ctx, c.Dir)
	if c.Scheduler == nil {
		return errors.Join(saveErr, last.Cancel(ctx))
	}
	return errors.Join(saveErr, last.cancelOn(ctx, c.Scheduler))
}

// Cancel removes the run's queued owners from the scheduler. It changes no file, so it serves for a run that has been removed.
func (r Record) Cancel(ctx context.Context) error {
	if !r.HasNext() {
		return nil
	}
	scheduler, err := Open(ctx, r.Scheduler, grid.Options{})
	if err != nil {
		return r.notCancelled(err)
	}
	return r.cancelOn(ctx, scheduler)
}

// cancelOn spares running jobs: each is the caller's own, or is about to leave by itself.
func (r Record) cancelOn(ctx context.Context, scheduler grid.Scheduler) error {
	for round := 0; ; round++ {
		jobs, err := r.list(ctx, scheduler)
		var queued []grid.JobID
		for _, job := range jobs {
			if job.Phase == grid.Pending || job.Leftover {
				queued = append(queued, job.JobID)
			}
		}
		switch {
		case err != nil:
			return r.notCancelled(err)
		case len(queued) == 0:
			return nil
		case round == mostCancels:
			return r.notCancelled(errors.New("the scheduler still lists it"))
		}
		if err := scheduler.Cancel(ctx, queued); err != nil {
			return r.notCancelled(err)
		}
		fscall.Pause(ctx, time.Duration(round)*time.Second)
	}
}

func (r Record) notCancelled(err error) error {
	if !r.HasNext() {
		return nil // no job is known to be left
	}
	return fmt.Errorf("%s, which was to own the run, could not be cancelled, and will leave as soon as it starts: %w", r.NextName(), err)
}

func (r Record) list(ctx context.Context, scheduler grid.Scheduler) ([]grid.Job, error) {
	var expected []grid.JobID
	if r.HasNext() {
		expected = append(expected, r.Next)
	}
	return scheduler.List(ctx, r.prefix(), expected)
}

// findNext lists again before it says that the job is absent, since one listing may leave out a live job.
func (r Record) findNext(ctx context.Context, scheduler grid.Scheduler) (_ grid.Job, found bool, _ error) {
	for range 2 {
		jobs, err := r.list(ctx, scheduler)
		if err != nil {
			return grid.Job{}, false, err
		}
		if i := slices.IndexFunc(jobs, func(job grid.Job) bool { return job.Token == r.Next.Token }); i >= 0 {
			return jobs[i], true, nil
		}
	}
	return grid.Job{}, false, nil
}

// describe gives the scheduler's account of a job.
func describe(job grid.Job) string {
	if why := cmp.Or(job.Diagnosis, job.Reason); why != "" && why != "None" {
		return job.State + ", " + why
	}
	return job.State
}
