package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/gridexec/gridexec/cmd/run-task/internal/display"
	"github.com/gridexec/gridexec/cmd/run-task/internal/workdir"
	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/defaults"
)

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
		info, err := workdir.Info(ctx, dir)
		switch {
		case errors.Is(err, executor.ErrNotFound): // removed since the listing
		case err != nil:
			return fmt.Errorf("cannot tell whether %s is unfinished (%w); give --workdir", dir, err)
		case display.Unfinished(info.Counts) > 0:
			a.config.Dir = dir
			choices = append(choices, choiceOf(dir, info))
		}
	}
	if len(choices) < 2 {
		return nil
	}
	return a.askToChoose(fmt.Sprintf("%d runs are unfinished, and nothing was cancelled; choose one:", len(choices)), choices)
}
