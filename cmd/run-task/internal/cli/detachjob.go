package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gridexec/gridexec/cmd/run-task/internal/ownerjob"
	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/backends"
	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/internal/options"
)

// submitPause is the longest time between two tries of an owner's job. Three then take no longer than a poll.
const submitPause = 5 * time.Second

// reservedAddressSpace is about what Go's runtime reserves and never uses.
const reservedAddressSpace = 1 << 30

// ownerJobs is an owner's part in a chain of --detach=job.
type ownerJobs struct {
	// chain is nil unless this process starts one, or is one of its jobs.
	chain *ownerjob.Chain
	// token is set if it is one of the jobs.
	token string
	// leftToNext says that the chain goes on after this process.
	leftToNext bool
	// stopped says why it cannot.
	stopped string
}

// checkOwnerJob refuses what is wrong with --detach=job or its flags, before anything is created.
func (o *owner) checkOwnerJob(ctx context.Context) error {
	switch flag := o.opts.FirstFlag(options.OfOwnerJob...); {
	case !o.detachToJob && flag != "":
		return fmt.Errorf("--%s is for the owner's own job; add --detach=job, or leave it out", flag)
	case !o.detachToJob:
		return nil
	case o.plan.Command.Form == "":
		return errors.New("this run was made by submit or by a program, and has no command that a job could resume; give a plain --detach")
	}
	if o.opts.OwnerJob.Account == "" && o.plan.Tasks.Len() > 0 {
		o.opts.OwnerJob.Account = o.plan.Tasks.At(0).Resources.Account
	}
	// Tasks that were sent from here could fill the queue before the first owner has a successor.
	// This delays them for longer than the run stays open.
	o.opts.Config.Gather = true
	return o.makeChain(ctx, o.opts.Config.Scheduler)
}

func (o *owner) makeChain(ctx context.Context, schedulerName string) error {
	config, command := o.opts.Config, o.plan.Command
	scheduler, err := ownerjob.Open(ctx, schedulerName, grid.Options{Logger: config.Logger, CommandTimeout: config.CommandTimeout, MemoryMode: config.MemoryMode})
	if err != nil {
		return err
	}
	if err := scheduler.Check(o.opts.OwnerJob); err != nil {
		return fmt.Errorf("the owner's job cannot be submitted: %w", err)
	}
	resources := o.opts.OwnerJob
	if backends.Named(scheduler.Traits().Name).LimitsAddressSpace && resources.Memory > 0 {
		resources.Memory += reservedAddressSpace
	}
	o.jobs.chain = &ownerjob.Chain{
		Dir: o.absDir(), Scheduler: scheduler, Pause: min(cmp.Or(config.Poll, defaults.Poll), submitPause),
		Template: grid.Request{Resources: resources, Dir: command.Dir, Submitter: command.Submitter()},
	}
	return nil
}

// replaceOwnerJob is for a command that has just opened the run. Any queued owner gives way to it, or to the job that it asks for.
// That job is sent before the tasks are recorded, so that its refusal leaves nothing to cancel.
func (o *owner) replaceOwnerJob(ctx context.Context, run *executor.Run) error {
	before, _ := ownerjob.Load(ctx, o.dir()) // a job does not take over on a record that cannot be read
	if before.HasNext() || before.Stopped != "" {
		if err := (&ownerjob.Chain{Dir: o.dir(), Record: before}).End(ctx, ""); err != nil {
			o.ui.say("warning: %v", err)
		} else if before.HasNext() {
			o.ui.say("this command takes the place of %s, which was to own the run next", before.NextName())
		}
	}
	chain := o.jobs.chain
	if chain == nil {
		return nil
	}
	info, err := run.Info(ctx)
	if err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	chain.Template.Label = info.Label
	chain.Record = ownerjob.Record{
		Scheduler: info.Scheduler, RunID: info.ID, Submitted: before.Submitted,
		// The job restores the saved flags. These are not among them, or may have other values than were saved.
		Argv: slices.Concat([]string{program, "resume", "--workdir=" + chain.Dir, "--owner-account=" + o.opts.OwnerJob.Account,
			"--on-end=" + o.opts.OnEnd, "--on-failure=" + o.opts.OnFailure}, o.opts.Args(options.LogLevel)),
	}
	if err := chain.Start(ctx); err != nil {
		return fmt.Errorf("%w; no task was submitted; --owner-time, --owner-queue, --owner-submit-arg and the like say what that job asks for", err)
	}
	return nil
}

// endChainUnlessLeft comes before the run is closed, so that no queued owner outlasts it.
func (o *owner) endChainUnlessLeft(in *interrupts) {
	if chain := o.jobs.chain; chain != nil && !o.jobs.leftToNext && chain.Record.RunID != "" {
		if err := chain.End(in.second, o.jobs.stopped); err != nil {
			o.ui.say("warning: %v", err)
		}
	}
}
