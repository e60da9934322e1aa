package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gridexec/gridexec/executor/internal/core"
	"github.com/gridexec/gridexec/executor/internal/engine"
	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/fsync"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/compact"
)

// SubmitOptions says what Submit does with tasks that the run already has. By default it
// leaves ended ones as they are, unless their inputs or the tasks before them have changed, and gives the others
// their new resources, retries, environment and submitter.
type SubmitOptions struct {
	// Env is the submitter's environment, as NAME=VALUE pairs. Nil means this process's.
	Env []string
	// Submitter has the umask, the limits and the defaults with which the tasks are sent. Nil means this process's.
	Submitter *grid.Submitter
	// Replace runs a task again if its definition has changed. An old attempt that has not started never
	// does, and one that has must end first.
	// Without it, such a task is an ErrConflict.
	Replace bool
	// RerunFailed runs failed tasks again, with all their retries.
	RerunFailed bool
	// RerunCancelled runs cancelled tasks again.
	RerunCancelled bool
	// Rerun runs again those of the given tasks that have ended and that have one of these names, or match one of these patterns.
	Rerun []string
	// RerunMissing runs a success again if one of its outputs no longer exists.
	RerunMissing bool
	// Alone says that the given tasks are all that counts: After stands only for those, and no other runs again because of them.
	Alone bool
	// RequestID makes a Submit with any of the reruns safe to repeat, even to a later owner: only the
	// first call with this ID runs anything again. Give each new request a new one, such as rand.Text().
	RequestID string
}

// TaskList gives tasks one at a time, for a caller who has too many to hold as a slice: a Task takes about 500 bytes.
// It is not used once the call that was given it has returned.
type TaskList interface {
	Len() int
	At(i int) Task
}

type taskSlice []Task

func (s taskSlice) Len() int      { return len(s) }
func (s taskSlice) At(i int) Task { return s[i] }

// Plan compares tasks with a run.
type Plan struct {
	// Scheduler is the back end that the run would use.
	Scheduler string
	// Tasks has one entry for each task, in order.
	Tasks []Planned
	// Removed holds the run's tasks that were not given.
	Removed []Status
	// Warnings say how the environment differs from that of the last Submit, and name a success whose input has gone.
	Warnings []string
}

// Planned is one task of a Plan.
type Planned struct {
	Name string
	// State is the task's state in the run, and empty for a new task.
	State State
	// Changed says that the run has another definition under this name.
	Changed bool
	// Dropped is Status.Dropped.
	Dropped bool
	// Again is 0 for a task that does not run again, and for one that only RerunFailed or RerunCancelled repeats.
	Again Again
}

// Submit adds tasks to the run, all or none, and returns their names once they are in its journal.
// Submitting a task again gives the same task, so a call whose answer was lost can be repeated;
// with a rerun, that takes a RequestID.
// An error about one task is a *TaskError.
func (r *Run) Submit(ctx context.Context, tasks []Task, o SubmitOptions) ([]string, error) {
	added, err := r.submit(ctx, taskSlice(tasks), o)
	if err != nil {
		return nil, err
	}
	names := make([]string, added.Len())
	for i := range names {
		names[i] = strings.Clone(added.Name(i)) // or it would keep the definitions beside it in memory
	}
	return names, nil
}

// SubmitList is Run.Submit for a TaskList. It returns no names, which PreviewList gives.
func SubmitList(ctx context.Context, r *Run, tasks TaskList, o SubmitOptions) error {
	_, err := r.submit(ctx, tasks, o)
	return err
}

func (r *Run) submit(ctx context.Context, tasks TaskList, o SubmitOptions) (*ledger.Batch, error) {
	if r.owner == nil {
		return nil, errorf(ErrOwned, "the run is only attached; open it to submit tasks")
	}
	b, err := newBatch(ctx, r.view.Files, tasks, o)
	if err != nil {
		return nil, err
	}
	b.Tasks, b.slots = ledger.BatchOf(), r.slots
	if err := b.read(tasks, r.owner.Scheduler, b.Tasks.Append, b.Tasks.Name); err != nil {
		return nil, err
	}
	err = r.view.Read(ctx, func(l *ledger.Ledger) error {
		for i, given := range b.Tasks.All() {
			b.note(l, l.Named(given.Name), i, given)
		}
		return nil
	})
	if err == nil {
		err = b.findReruns(ctx, r.view.Files, r.view)
	}
	if err != nil {
		return nil, public(err)
	}
	if err := b.checkPaths(ctx, r.view.Files); err != nil {
		return nil, err
	}
	if err := r.clearExitFiles(ctx, b.exits); err != nil {
		return nil, public(err)
	}
	switch reply, err := r.owner.Add(ctx, b.Add, b.envFile); {
	case err != nil:
		return nil, public(err)
	case reply.Err != nil:
		return nil, b.invalid(reply.Index, reply.Err)
	case reply.Full:
		return nil, b.invalid(reply.Index, errTooMany)
	case reply.Rejected:
		return nil, b.conflict(reply.Index)
	}
	return b.Tasks, nil
}

// Preview checks a configuration and tasks as Open and Submit would, and compares the tasks
// with the run, if there is one. It creates and changes nothing.
func Preview(ctx context.Context, cfg Config, tasks []Task, o SubmitOptions) (Plan, error) {
	return PreviewList(ctx, cfg, taskSlice(tasks), o)
}

// PreviewList is Preview for a TaskList.
func PreviewList(ctx context.Context, cfg Config, tasks TaskList, o SubmitOptions) (Plan, error) {
	dir, err := cfg.check()
	if err != nil {
		return Plan{}, err
	}
	files := fsync.New(fsync.Options{})
	view, err := engine.Attach(ctx, dir)
	if errors.Is(err, engine.ErrNoRun) {
		view, err = engine.Empty(dir), engine.CheckNew(ctx, files, dir)
	}
	var b *batch
	var plan Plan
	if err == nil {
		err = view.ReadAgain(func(l *ledger.Ledger) error {
			scheduler, err := cfg.scheduler(ctx, l)
			if err == nil {
				b, err = newBatch(ctx, files, tasks, o)
			}
			if err == nil {
				plan, err = b.compare(l, tasks, scheduler)
				plan.Scheduler, plan.Removed = scheduler.Traits().Name, removed(view, l, plan.Tasks)
			}
			return err
		})
	}
	if err == nil {
		err = b.findReruns(ctx, files, view)
	}
	if err == nil {
		err = b.checkPaths(ctx, files)
	}
	if err != nil {
		return Plan{}, public(err)
	}
	for i, why := range b.why {
		plan.Tasks[i].Again = why
	}
	plan.Warnings = append(plan.Warnings, b.warnings...)
	return plan, nil
}

func (b *batch) compare(l *ledger.Ledger, tasks TaskList, scheduler grid.Scheduler) (Plan, error) {
	plan := Plan{Tasks: make([]Planned, 0, tasks.Len())}
	compare := func(given core.NewTask) {
		p, t := Planned{Name: strings.Clone(string(given.Name))}, l.Named(given.Name)
		if t != nil {
			p.State, p.Changed, p.Dropped = State(t.State()), !t.Definition.Equal(given.Definition), isDropped(t)
		}
		b.note(l, t, len(plan.Tasks), given)
		plan.Tasks = append(plan.Tasks, p)
	}
	names := func(i int) string { return plan.Tasks[i].Name }
	if err := b.read(tasks, scheduler, compare, names); err != nil {
		return Plan{}, err
	}
	if i := slices.IndexFunc(plan.Tasks, func(p Planned) bool { return p.Changed }); i >= 0 && !b.Replace {
		return Plan{}, b.conflict(i)
	}
	for _, name := range setupVariables {
		if before, now := l.Env.Setup[name], b.Env.Setup[name]; l.Env.Hash != "" && before != now {
			plan.Warnings = append(plan.Warnings, fmt.Sprintf("%s is now %q; the run's earlier tasks had %q", name, now, before))
		}
	}
	return plan, nil
}

func removed(view *engine.View, l *ledger.Ledger, tasks []Planned) []Status {
	given := compact.NewIndex(len(tasks), func(i int) string { return tasks[i].Name })
	for i := range tasks {
		given.Add(i)
	}
	var statuses []Status
	for t := range l.Tasks() {
		if _, found := given.Find(string(t.Name)); !found {
			statuses = append(statuses, statusOf(view, l, t, cursor(view, t.Position())))
		}
	}
	return statuses
}
