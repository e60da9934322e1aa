package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gridexec/gridexec/executor/internal/core"
	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/internal/overrule"
)

// Change is what Steer changes. What is left at zero, or nil, stays as it is.
type Change struct {
	// Paused, if true, lets the running tasks finish and starts no other, until it is set to false.
	Paused *bool
	// QueueSize replaces that of Config, until an owner is configured with another than the last one was.
	QueueSize int

	// Tasks names those that the rest is for, and stands for all if it is empty. Successes are passed over, and a running
	// task has the change from its next attempt on. It lasts until a Submit asks for something new for the task.
	Tasks     []string
	Resources Resources
	// Priority also raises that of the tasks that those wait for.
	Priority *int
	// Retries replaces Retry.Failures.
	Retries *int
}

// Steer changes a run, wholly or not at all, and returns once the change is in its journal. A job that has
// not started is taken back and sent again, if it no longer asks for the right thing, is beyond the queue size,
// or is less than ten minutes old and stands before a task whose priority has been raised. That spends no retry.
//
// An attached run asks the owner. If there is no live one, the change is kept for the next. Only a pause
// takes jobs back then, or before the first Submit under Config.Hold, since nothing would send them again.
func (r *Run) Steer(ctx context.Context, c Change) error {
	change, err := r.checkChange(ctx, c)
	if err != nil {
		return public(err)
	}
	if r.owner != nil {
		err = r.owner.Steer(ctx, core.Steer{Change: *change})
	} else {
		ctx, stop := r.standIn(ctx)
		defer stop()
		err = r.askOwner(ctx, func(ctx context.Context) (string, error) { return r.view.RequestChange(ctx, change) })
	}
	if errors.Is(err, errNoAnswer) {
		err = fmt.Errorf("%w; an owner of the first release cannot be steered, so stop it and resume the run", err)
	}
	if err != nil {
		return public(fmt.Errorf("the change has not been recorded: %w", err))
	}
	return nil
}

// trier is a scheduler that can say whether it would take a job, without making one.
type trier interface {
	Try(context.Context, grid.Request) error
}

// replacer is a scheduler that can name the submit argument which would be sent in place of one of these resources.
type replacer interface {
	Replacing(r grid.Resources) (argument string)
}

// mostTries bounds the questions that one change puts to the scheduler.
const mostTries = 10

func (r *Run) checkChange(ctx context.Context, c Change) (*ledger.Change, error) {
	if err := (&Task{Script: ":", Resources: c.Resources, Priority: *cmp.Or(c.Priority, new(0))}).check(); err != nil {
		return nil, errorf(ErrInvalid, "nothing was changed, since no task can be given this: %w", err)
	}
	if c.QueueSize < 0 || c.QueueSize > defaults.MaxTasks {
		return nil, errorf(ErrInvalid, "nothing was changed, since a queue size is from 1 to %d", defaults.MaxTasks)
	}
	change := &ledger.Change{Paused: c.Paused, QueueSize: c.QueueSize, Shape: ledger.ShapeOf(c.Resources), Priority: c.Priority, Retries: c.Retries}
	change.Overrules = overrule.In(ctx)
	var scheduler grid.Scheduler
	var requests []grid.Request
	err := r.view.Read(ctx, func(l *ledger.Ledger) (err error) {
		for _, name := range c.Tasks {
			t, err := named(l, name)
			if err != nil {
				return err
			}
			change.Tasks = append(change.Tasks, t.ID)
		}
		if !change.IsForTasks() {
			return nil
		}
		if r.owner != nil {
			scheduler = r.owner.Scheduler
		} else if scheduler, err = (Config{}).scheduler(ctx, l); err != nil {
			return err
		}
		requests, err = checkChangedTasks(l, change, scheduler)
		return err
	})
	if t, tries := scheduler.(trier); tries && err == nil {
		for _, request := range requests[:min(len(requests), mostTries)] {
			if err := t.Try(ctx, request); err != nil {
				return nil, errorf(ErrInvalid, "nothing was changed, since the scheduler would refuse the jobs: %w", err)
			}
		}
	}
	return change, cmp.Or(err, r.view.Err())
}

// checkChangedTasks also returns a request for each new kind of job.
func checkChangedTasks(l *ledger.Ledger, change *ledger.Change, scheduler grid.Scheduler) (requests []grid.Request, _ error) {
	checked, shapes := map[*ledger.Settings]bool{}, map[ledger.Shape]bool{}
	for t := range l.Changed(change) {
		if checked[t.Settings] {
			continue
		}
		checked[t.Settings] = true
		changed := *t
		changed.Settings = change.Of(*t.Settings)
		task := taskOf(l, &changed)
		if err := task.Retry.check(&task.Resources); err != nil {
			return nil, errorf(ErrInvalid, "nothing was changed, because of task %q: %w; a maximum or a factor for retries changes only when the run is resumed with a new one", t.Name, err)
		}
		if err := cmp.Or(task.check(), task.checkSettings(task.Resources), scheduler.Check(task.Resources)); err != nil {
			return nil, errorf(ErrInvalid, "nothing was changed, because of task %q: %w", t.Name, err)
		}
		if r, knows := scheduler.(replacer); knows {
			asked := change.Shape.Resources()
			asked.SubmitArgs = task.Resources.SubmitArgs
			if argument := r.Replacing(asked); argument != "" {
				return nil, errorf(ErrInvalid, "nothing was changed, since task %q has the submit argument %q, which would win; "+
					"give submit arguments too, which replace all the earlier ones", t.Name, argument)
			}
		}
		if shape := changed.Settings.Shape; shape != t.Settings.Shape && !shapes[shape] {
			shapes[shape] = true
			requests = append(requests, grid.Request{Resources: task.Resources, Dir: task.Dir, Submitter: l.Submitters[t.Settings.Submitter].ForScheduler()})
		}
	}
	return requests, nil
}
