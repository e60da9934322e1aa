package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gridexec/gridexec/executor"
)

type readerOptions struct {
	logOptions executor.LogOptions
}

// readerCommands are those that change nothing.
func (a *app) readerCommands() []*cobra.Command {
	status := &cobra.Command{
		Use:   "status [flags] [TASK...]",
		Short: "show where tasks stand",
		Example: `  run-task status                      # every task of the newest run
  run-task status align-7              # one task, with its attempts
  run-task status --workdir DIR --json`,
		Long: "Shows where tasks stand, why they failed and what they wait for. It changes nothing.",
		RunE: a.action(a.showStatus),
	}
	logs := &cobra.Command{
		Use:   "logs [flags] TASK",
		Short: "print a task's output",
		Example: `  run-task logs align-7
  run-task logs --stderr -f align-7    # follow its error output`,
		Long: "Copies a task's output, unchanged, to standard output.",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("logs takes the name of one task; 'run-task status' lists them")
			}
			return nil
		},
		RunE: a.action(a.logs),
	}
	a.statusFlags(status.Flags())
	a.commonFlags(status.Flags(), "the run's `DIR` (default: the newest under .run-task/)")
	a.logsFlags(logs.Flags())
	a.commonFlags(logs.Flags(), "the run's `DIR` (default: the newest under .run-task/)")
	return []*cobra.Command{status, logs}
}

func (a *app) cancelCommand() *cobra.Command {
	cancel := &cobra.Command{
		Use:   "cancel [flags] [TASK...]",
		Short: "cancel tasks, or a whole run",
		Example: `  run-task cancel                      # every task of the one unfinished run
  run-task cancel --workdir DIR align-7 align-8`,
		Long: "Cancels tasks and waits for their jobs to end, whether or not the run has a live owner.",
		RunE: a.action(a.cancel),
	}
	a.commonFlags(cancel.Flags(), "the run's `DIR` (default: the one unfinished run under .run-task/)")
	return cancel
}

func (o *options) statusFlags(f *pflag.FlagSet) {
	f.BoolVar(&o.json, "json", false, "print one JSON object for each task")
}

func (o *options) logsFlags(f *pflag.FlagSet) {
	f.BoolVar(&o.logOptions.Stderr, "stderr", false, "print the task's standard error in place of its standard output")
	f.Func("attempt", "print attempt `N` (default: the latest)", count(&o.logOptions.Attempt))
	f.BoolVarP(&o.logOptions.Follow, "follow", "f", false, "keep printing until the attempt has ended")
}
