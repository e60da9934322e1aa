package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gridexec/gridexec/cmd/run-task/internal/display"
	"github.com/gridexec/gridexec/cmd/run-task/internal/taskfile"
	"github.com/gridexec/gridexec/cmd/run-task/internal/workdir"
	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/defaults"
)

func (a *app) batch(cmd *cobra.Command, args []string) (int, error) {
	file, dir, err := a.readTaskFile(args[0])
	if err != nil {
		return 0, err
	}
	a.config.Dir = cmp.Or(a.config.Dir, dir)
	a.stopBrokenBatch()
	plan, err := a.preview(cmd.Context(), file.Tasks)
	if err != nil {
		return 0, file.Locate(err)
	}
	a.say("%s; work directory %s", display.Tasks(len(file.Tasks)), a.config.Dir)
	if line, repeat := display.Plan(plan, a.rerunFailed); repeat || a.dryRun {
		a.say("%s", line)
	}
	a.warn(plan.Warnings)
	if a.dryRun {
		if err := a.printDryRun(plan, file.Tasks); err != nil {
			return 0, err
		}
	}
	if err := a.checkChanged(plan); err != nil || a.dryRun {
		return exitOK, err
	}
	return a.own(func(run *executor.Run, in *interrupts) (int, error) {
		a.cancelRemoved(in.first, run, plan.Removed)
		if _, err := run.Submit(in.first, file.Tasks, a.submitOptions()); err != nil && !in.happened() {
			return 0, file.Locate(err)
		}
		file.Tasks = nil // the run has them now, and may last for days
		return newBatchWatch(a, run, plan).toEnd(in)
	})
}

func isStdin(path string) bool {
	return slices.Contains([]string{"-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"}, path)
}

// readTaskFile also returns the file's default work directory.
func (a *app) readTaskFile(path string) (file *taskfile.File, dir string, err error) {
	name, from := "stdin", a.stdin
	if !isStdin(path) {
		f, err := os.Open(path)
		if err != nil {
			return nil, "", fmt.Errorf("cannot read the task file: %w", err)
		}
		defer f.Close()
		name, from = path, f
		// The path of a pipe or a descriptor says nothing of its tasks.
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() && !strings.HasPrefix(path, "/dev/fd/") {
			if dir, err = workdir.ForFile(path); err != nil {
				return nil, "", err
			}
		}
	}
	data, err := taskfile.Read(name, from)
	if err != nil {
		return nil, "", err
	}
	if dir == "" {
		dir = workdir.ForContent(data)
	}
	file, err = taskfile.Parse(name, data, a.task)
	return file, dir, err
}

func (a *app) checkChanged(plan executor.Plan) error {
	var changed []string
	for _, p := range plan.Tasks {
		if p.Changed && p.State == executor.Succeeded {
			changed = append(changed, p.Name)
		}
	}
	if len(changed) > defaults.MaxChangedSuccesses && !a.rerunChanged {
		return fmt.Errorf("%d tasks that succeeded, such as %q, now have another command, cwd, env or outputs; give --rerun-changed to run them again",
			len(changed), changed[0])
	}
	return nil
}

// cancelRemoved keeps tasks that have left the file from starting, and lets the running ones finish.
func (a *app) cancelRemoved(ctx context.Context, run *executor.Run, removed []executor.Status) {
	var unfinished, unstarted []string
	for _, s := range removed {
		if !s.State.Ended() {
			unfinished = append(unfinished, s.Name)
		}
	}
	if len(unfinished) == 0 {
		return
	}
	running := 0
	for s, err := range run.List(ctx, unfinished...) {
		switch {
		case err != nil:
			return // Submit reports a run that has stopped
		case s.State == executor.Running:
			running++
		case !s.State.Ended():
			unstarted = append(unstarted, s.Name)
		}
	}
	if running > 0 {
		a.say("removed from the file but left running, and not waited for: %s", display.Tasks(running))
	}
	if len(unstarted) > 0 {
		a.say("cancelling %s removed from the file", display.Tasks(len(unstarted)))
		if err := run.Cancel(ctx, unstarted...); err != nil && ctx.Err() == nil {
			a.say("warning: %v", err)
		}
	}
}
