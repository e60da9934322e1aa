package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gridexec/gridexec/cmd/run-task/internal/display"
	"github.com/gridexec/gridexec/cmd/run-task/internal/filter"
	"github.com/gridexec/gridexec/cmd/run-task/internal/ownerjob"
	"github.com/gridexec/gridexec/executor"
)

type statusCommand struct {
	filter       filter.Filter
	follow, json bool

	names []string
	shown int
	// out keeps the first error for its Flush.
	out   *bufio.Writer
	table *display.Table
	// live has, under --follow, what was last known of each unfinished task.
	live map[string]liveTask
}

type liveTask struct {
	state    executor.State
	attempts int
	detail   string
}

func newStatusCommand(a *app) *cobra.Command {
	c := &statusCommand{table: display.NewTable(), live: map[string]liveTask{}}
	cmd := &cobra.Command{
		Use:   "status [flags] [TASK...]",
		Short: "show where tasks stand",
		Example: `  run-task status                      # every task of the newest run
  run-task status align-7              # one task, with its attempts
  run-task status --state failed --name 'align-*'
  run-task status --follow --json --workdir DIR`,
		Long: `Shows where tasks stand, why they failed and what they wait for, and says when the run has no live owner.
It changes nothing, and exits 0 whatever the tasks' states.

` + filter.Help,
	}
	f := cmd.Flags()
	c.filter.Declare(f)
	f.BoolVarP(&c.follow, "follow", "f", false, "then print each change, until the tasks have ended or the run has no live owner")
	f.BoolVar(&c.json, "json", false, "print one JSON object for each task")
	return a.asReader(cmd, newestRun, c.run)
}

func (c *statusCommand) run(ctx context.Context, r *reader, names []string) (int, error) {
	c.names, c.out = names, bufio.NewWriterSize(r.ui.stdout, 64<<10)
	cursor, hidden, err := c.list(ctx, r.run)
	if err != nil {
		return 0, r.withHint(err)
	}
	if hidden > 0 && c.shown == 0 && len(c.live) == 0 {
		r.ui.say("%v", c.filter.NoMatch(ctx, r.run, names))
	}
	if len(c.live) > 0 {
		if err = c.out.Flush(); err == nil {
			err = c.printChanges(ctx, r, cursor)
		}
		if err != nil && !errors.Is(err, errOwnerless) {
			return 0, err
		}
	}
	info, err := r.run.Info(ctx)
	if err != nil {
		return 0, err
	}
	if !c.json && len(names) == 0 {
		c.footer(ctx, r.dir, info, hidden)
	}
	err = c.out.Flush()
	r.warnOfRun(info)
	return exitOK, err
}

// list returns where to follow from, and how many tasks the filter left out.
func (c *statusCommand) list(ctx context.Context, run *executor.Run) (cursor executor.Cursor, hidden int, err error) {
	for s, err := range run.List(ctx, c.names...) {
		if err != nil {
			return "", 0, err
		}
		cursor = s.Cursor
		if c.follow && !s.State.Ended() && c.filter.PassesName(s.Name) {
			c.live[s.Name] = liveTask{s.State, s.Attempts, s.Detail}
		}
		if !c.filter.Passes(&s) {
			hidden++
			continue
		}
		if c.shown++; c.json || c.tabular() {
			c.add(s)
			continue
		}
		attempts, err := run.Attempts(ctx, s.Name)
		if err != nil {
			return "", 0, err
		}
		display.Task(c.out, s, attempts)
	}
	if c.tabular() {
		c.table.Write(c.out)
	}
	return cursor, hidden, nil
}

func (c *statusCommand) tabular() bool { return !c.json && (len(c.names) == 0 || c.follow) }

func (c *statusCommand) add(s executor.Status) {
	if c.json {
		_ = display.JSON(c.out, s)
	} else {
		c.table.Add(s)
	}
}

// printChanges goes on until no task that could pass the filter is unfinished.
func (c *statusCommand) printChanges(ctx context.Context, r *reader, from executor.Cursor) error {
	recorded, stop, err := r.whileRecorded(ctx, func(context.Context) bool { return true })
	if err != nil {
		return err
	}
	defer stop()
	for s, err := range r.presence.Watch(recorded, r.run, from) {
		if err != nil {
			return r.explainLoss(ctx, err)
		}
		now := liveTask{s.State, s.Attempts, s.Detail}
		if !c.filter.PassesName(s.Name) || len(c.names) > 0 && !slices.Contains(c.names, s.Name) || c.live[s.Name] == now {
			continue
		}
		c.live[s.Name] = now
		if s.State.Ended() {
			delete(c.live, s.Name)
		}
		if c.filter.Passes(&s) {
			c.add(s)
			if c.tabular() {
				c.table.Write(c.out)
			}
		}
		if err := c.out.Flush(); err != nil || len(c.live) == 0 {
			return err
		}
	}
	return nil
}

func (c *statusCommand) footer(ctx context.Context, dir string, info executor.Info, hidden int) {
	fmt.Fprintf(c.out, "\n%s", display.Counts(info.Counts))
	if hidden > 0 && !c.follow {
		fmt.Fprintf(c.out, "; %d left out by the filter", hidden)
	}
	fmt.Fprintf(c.out, "\nrun %s, on %s", display.Escape(dir), display.Escape(info.Scheduler))
	if info.Owner != "" {
		fmt.Fprintf(c.out, ", owned by %s", display.Escape(info.Owner))
		if jobs, _ := ownerjob.Load(ctx, dir); jobs.Owner == info.Owner && jobs.OwnerID != "" { // the line is true without it
			fmt.Fprintf(c.out, ", in job %s", display.Escape(jobs.OwnerID))
			if info.Counts[executor.Queued]+info.Counts[executor.Running] == 0 && len(info.Warnings) > 0 && !info.Paused {
				fmt.Fprint(c.out, "\nthat job and its successor count against your limit on jobs; if they fill it, remove both from the scheduler, and: run-task resume --detach")
			}
		}
	} else if filter.Unfinished(info.Counts) > 0 {
		fmt.Fprint(c.out, ", with no live owner")
	}
	fmt.Fprintln(c.out)
}
