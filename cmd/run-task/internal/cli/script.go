package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gridexec/gridexec/cmd/run-task/internal/display"
	"github.com/gridexec/gridexec/cmd/run-task/internal/jobscript"
	"github.com/gridexec/gridexec/cmd/run-task/internal/plan"
	"github.com/gridexec/gridexec/cmd/run-task/internal/resume"
	"github.com/gridexec/gridexec/cmd/run-task/internal/taskfile"
	"github.com/gridexec/gridexec/cmd/run-task/internal/tasklist"
	"github.com/gridexec/gridexec/cmd/run-task/internal/workdir"
	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/internal/options"
)

// checkedTasks is how many of a batch's tasks are searched for scripts with directives. Later ones seldom call another.
const checkedTasks = 100

// checkScript is for "run-task SCRIPT", whose first word is no command of ours.
func checkScript(cmd *cobra.Command, path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil && strings.ContainsAny(path, "./") && !strings.Contains(path, " "):
		return fmt.Errorf("cannot read the script: %w; a task's command goes after --, or in quotes after -c", err)
	case err != nil || !info.Mode().IsRegular():
		return unknownCommand(cmd, path)
	case !jobscript.IsScript(path):
		return fmt.Errorf("%s is not the script of one job, which starts with #!; for a file of tasks: run-task batch %[1]s; for a program: run-task -- %[1]s", display.Word(path))
	case cmd.Flags().Changed("command"):
		return errors.New("give either -c 'SHELL TEXT' or a script, not both")
	}
	cmd.Annotations[exitsAsTask] = always
	return nil
}

// flagAfter returns the first flag between a script and the -- that may follow it, or "".
func flagAfter(script string, line []string) string {
	rest := line[slices.Index(line, script)+1:]
	at := slices.IndexFunc(rest, func(word string) bool { return len(word) > 1 && word[0] == '-' })
	if at < 0 || rest[at] == "--" {
		return ""
	}
	return rest[at]
}

// runScript runs a job's script as sbatch would: as one task or, if it asks for an array, as a batch.
func (c *oneTaskCommand) runScript(ctx context.Context, args []string) (int, error) {
	o := c.owner
	call := jobscript.Call{Path: args[0], Args: args[1:], Env: os.Environ(), Given: c.flags.Changed}
	var job *jobscript.Job
	read := func() (_ *tasklist.List, err error) {
		call.Base = o.opts.Task
		if job, err = jobscript.ReadJob(call); err != nil {
			return nil, err
		}
		return job.Tasks()
	}
	// The script decides the work directory, a run there decides the scheduler, and that decides what the script means.
	tasks, err := read()
	if err != nil {
		return 0, err
	}
	dir := workdir.ForTask(tasks.At(0))
	if job.Array != nil {
		if dir, err = workdir.ForFile(call.Path); err != nil {
			return 0, err
		}
		dir = workdir.WithTemplate(dir, "", call.Args)
	}
	if call.Scheduler, err = schedulerOf(ctx, *o.opts, cmp.Or(o.dir(), dir)); err == nil {
		tasks, err = read()
	}
	if err != nil {
		return 0, err
	}
	if c.lateFlag != "" {
		job.Warnings = append(job.Warnings, fmt.Sprintf("%s is taken as a flag of run-task, though it follows the script; "+
			"to hand it to the script, put -- after %s", display.Word(c.lateFlag), display.Word(call.Path)))
	}
	o.ui.warn(job.Warnings)
	if job.Log() != "" {
		o.ui.say("the script sends its output to %s", job.Log())
	}
	if job.Array == nil {
		return c.runTask(ctx, tasks, read)
	}
	if job.Array.AtOnce > 0 {
		// Restore sets an option that this command has no flag for, and a resume then keeps to it.
		if _, err := o.opts.Restore([]string{"queue-size=" + strconv.Itoa(job.Array.AtOnce)}); err != nil {
			return 0, err
		}
	}
	o.plan.Command.Form = resume.Batch
	batch := &batchCommand{owner: o, batch: plan.Batch{
		Plan: o.plan, UsualDir: dir, RerunChanged: true,
		File: &taskfile.File{Name: call.Path, Tasks: tasks, Lines: slices.Repeat([]int{job.Array.Line}, tasks.Len())},
	}}
	if err := batch.compare(ctx, read); err != nil {
		return 0, err
	}
	refusal := checkRepeats(o.plan)
	if refusal != nil && !o.dryRun {
		return 0, refusal
	}
	status, err := batch.submit(ctx)
	return status, cmp.Or(err, refusal)
}

// checkRepeats is the guard of batch for a script's array. It counts changed inputs too, since the script is one.
func checkRepeats(p *plan.Plan) error {
	repeats := 0
	for _, task := range p.Compared.Tasks {
		if task.State == executor.Succeeded && (task.Changed || task.Again == executor.AgainInputs) {
			repeats++
		}
	}
	if repeats <= defaults.MaxChangedSuccesses || slices.Contains(p.Rerun, "*") {
		return nil
	}
	return fmt.Errorf("%d tasks that succeeded would run again, since the script, a flag or an input has changed; "+
		"give --rerun '*' to run them again, or leave their indexes out of the script's --array", repeats)
}

// schedulerOf names the scheduler that a run in dir has, or would get.
func schedulerOf(ctx context.Context, opts options.Options, dir string) (string, error) {
	opts.SetDir(dir)
	empty, err := executor.Preview(ctx, opts.Config, nil, executor.SubmitOptions{})
	return empty.Scheduler, err
}

// warnOfDirectives is for tasks that run a job's script as they would any program.
func (u *ui) warnOfDirectives(tasks *tasklist.List) {
	var callers jobscript.Callers
	for i := range min(tasks.Len(), checkedTasks) {
		callers.Check(tasks.At(i))
	}
	u.warn(callers.Warnings)
}
