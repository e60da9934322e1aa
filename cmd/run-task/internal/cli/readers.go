package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/gridexec/gridexec/cmd/run-task/internal/display"
	"github.com/gridexec/gridexec/cmd/run-task/internal/workdir"
	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/defaults"
)

// attach opens the run of --workdir, or else the newest, without owning it.
func (a *app) attach(ctx context.Context) (*executor.Run, error) {
	if a.config.Dir == "" {
		dirs, err := workdir.Runs()
		if err != nil {
			return nil, err
		}
		if a.config.Dir = dirs[0]; len(dirs) > 1 {
			a.say("reading %s, the newest of %d runs", dirs[0], len(dirs))
		}
	}
	return executor.Attach(ctx, a.config.Dir)
}

// withHint adds the way out to an unknown task or attempt.
func (a *app) withHint(err error) error {
	if errors.Is(err, executor.ErrNotFound) {
		return fmt.Errorf("%w; see: %s", err, a.hint("status"))
	}
	return err
}

func (a *app) showStatus(cmd *cobra.Command, names []string) (int, error) {
	ctx := cmd.Context()
	run, err := a.attach(ctx)
	if err != nil {
		return 0, err
	}
	defer a.close(run)
	var tasks []executor.Status
	counts := map[executor.State]int{}
	for s, err := range run.List(ctx, names...) {
		if err != nil {
			return 0, a.withHint(err)
		}
		tasks = append(tasks, s)
		counts[s.State]++
	}
	info, err := run.Info(ctx)
	if err != nil {
		return 0, err
	}
	out := bufio.NewWriter(a.stdout) // it keeps the first error for Flush
	switch {
	case a.json:
		for _, s := range tasks {
			_ = display.JSON(out, s)
		}
	case len(names) > 0:
		for _, s := range tasks {
			attempts, err := run.Attempts(ctx, s.Name)
			if err != nil {
				return 0, err
			}
			display.Task(out, s, attempts)
		}
	default:
		display.Table(out, tasks)
		fmt.Fprintf(out, "\n%s\nrun %s, on %s", display.Counts(counts), display.Escape(a.config.Dir), display.Escape(info.Scheduler))
		if info.Owner != "" {
			fmt.Fprintf(out, ", owned by %s", display.Escape(info.Owner))
		}
		fmt.Fprintln(out)
	}
	err = out.Flush()
	a.warn(info.Warnings)
	a.warnIfOwnerless(info)
	return exitOK, err
}

func (a *app) warnIfOwnerless(info executor.Info) {
	if info.Owner == "" && display.Unfinished(info.Counts) > 0 {
		a.say("this run is unfinished and has no live owner, so nothing is submitted or recorded; to resume it, repeat its command")
	}
}

func (a *app) logs(cmd *cobra.Command, args []string) (int, error) {
	ctx := cmd.Context()
	run, err := a.attach(ctx)
	if err != nil {
		return 0, err
	}
	defer a.close(run)
	if a.logOptions.Follow {
		if info, err := run.Info(ctx); err == nil {
			a.warnIfOwnerless(info)
		}
	}
	from, err := run.Logs(ctx, args[0], a.logOptions)
	if err != nil {
		return 0, a.withHint(err)
	}
	defer from.Close()
	_, err = io.Copy(a.stdout, from)
	return exitOK, a.withHint(err)
}

func (a *app) cancel(cmd *cobra.Command, names []string) (int, error) {
	ctx := cmd.Context()
	if a.config.Dir == "" {
		if err := a.chooseUnfinished(ctx); err != nil {
			return 0, err
		}
	}
	run, err := executor.Attach(ctx, a.config.Dir)
	if err != nil {
		return 0, err
	}
	defer a.close(run)
	var live []string
	for s, err := range run.List(ctx, names...) {
		if err != nil {
			return 0, a.withHint(err)
		}
		if !s.State.Ended() {
			live = append(live, s.Name)
		}
	}
	slow := time.AfterFunc(defaults.Patience, func() { a.say("waiting for the jobs to end") })
	// Even with no task live, a job may have survived an earlier cancel.
	if len(names) == 0 {
		err = run.CancelAll(ctx)
	} else {
		err = run.Cancel(ctx, names...)
	}
	slow.Stop()
	switch {
	case errors.Is(err, executor.ErrClosed), errors.Is(err, executor.ErrInvalid):
		return 0, err
	case err != nil:
		a.say("%v", err)
		return exitFailed, nil
	case len(live) == 0:
		a.say("nothing to cancel in %s", a.config.Dir)
		return exitOK, nil
	}
	counts := map[executor.State]int{}
	for s, err := range run.List(ctx, live...) {
		if err != nil {
			return 0, err
		}
		counts[s.State]++
	}
	_, err = fmt.Fprintf(a.stdout, "%s, in %s\n", display.Counts(counts), display.Escape(a.config.Dir))
	return exitOK, err
}

// chooseUnfinished takes the only unfinished run, or the newest if there is none.
func (a *app) chooseUnfinished(ctx context.Context) error {
	dirs, err := workdir.Runs()
	if err != nil {
		return err
	}
	a.config.Dir = dirs[0]
	var choices []string
	for _, dir := range dirs {
		info, err := infoOf(ctx, dir)
		switch {
		case errors.Is(err, executor.ErrNotFound): // removed since the listing
		case err != nil:
			return fmt.Errorf("cannot tell whether %s is unfinished (%w); give --workdir", dir, err)
		case display.Unfinished(info.Counts) > 0:
			a.config.Dir = dir
			choices = append(choices, fmt.Sprintf("  --workdir %s  (%s)", display.Word(dir), display.Counts(info.Counts)))
		}
	}
	if len(choices) < 2 {
		return nil
	}
	a.say("%d runs are unfinished, and nothing was cancelled; choose one:", len(choices))
	for _, choice := range choices {
		a.say("%s", choice)
	}
	return errReported
}

func infoOf(ctx context.Context, dir string) (executor.Info, error) {
	run, err := executor.Attach(ctx, dir)
	if err != nil {
		return executor.Info{}, err
	}
	defer run.Close()
	return run.Info(ctx)
}
