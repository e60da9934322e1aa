package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gridexec/gridexec/cmd/run-task/internal/resume"
	"github.com/gridexec/gridexec/cmd/run-task/internal/workdir"
)

type ownerOptions struct {
	defaultsState
	detachState
	// saved is what a later resume needs. Nothing is saved while its Form is empty.
	saved resume.Command
	// given holds the texts that each recorded flag was set to.
	given map[string][]string

	cleaner  workdir.Cleaner
	cleanAll bool
}

// ownerFlags are those of a command that resume can repeat. They come after its run flags.
func (o *options) ownerFlags(f *pflag.FlagSet) {
	f.BoolVar(&o.detach, "detach", false, "return once the tasks are recorded, and leave the owner running; follow it with wait")
	f.StringVar(&o.onEndText, onEndFlag, "", "run shell `TEXT` when the run ends, with the summary as its input")
	o.profileFlag(f)
	o.record(f, savedFlags())
}

func (a *app) ownerCommands() []*cobra.Command {
	return []*cobra.Command{a.waitCommand(), a.resumeCommand(), a.cleanCommand()}
}

func (a *app) waitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait [flags]",
		Short: "follow a run to its end",
		Example: `  run-task batch --detach tasks.txt && run-task wait
  run-task wait --workdir DIR --json`,
		Long: `Follows a run that another process owns, and prints and exits as that run's command does.
It never cancels: Ctrl-C only stops the waiting. If the run is unfinished and has
no live owner, it says so and exits 2.`,
		Args: noArgs,
		RunE: a.action(a.waitForRun),
	}
	cmd.Flags().BoolVar(&a.json, "json", false, "print one JSON object as each task ends, and nothing else, on standard output")
	a.commonFlags(cmd.Flags(), "the run's `DIR` (default: the newest under .run-task/)")
	return cmd
}

func (a *app) resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume [flags]",
		Short: "go on with a run, with its own flags and environment",
		Example: `  run-task resume                              # after a logout, a reboot or Ctrl-C
  run-task resume --detach --workdir DIR
  run-task resume --rerun-failed --mem 32G     # repeat the failures with more memory`,
		Long: `Repeats the command that last owned a run, from any directory, and without reading the task file.
Unfinished tasks go on, and cancelled ones run again. A flag replaces the run's own value, for
every task and from then on. Of the configuration, only a profile that --profile names applies.`,
		Args: noArgs,
		RunE: a.action(a.resumeRun),
	}
	a.submitFlags(cmd.Flags())
	a.stopFlags(cmd.Flags())
	a.ownerFlags(cmd.Flags())
	a.record(cmd.Flags(), flagNames((*options).taskFlags))
	a.commonFlags(cmd.Flags(), "the run's `DIR` (default: the one under .run-task/ that has work left)")
	return cmd
}

func (a *app) cleanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clean [flags]",
		Short: "remove a finished run's files",
		Example: `  run-task clean --workdir DIR
  run-task clean --all --dry-run       # which runs under .run-task/ would go`,
		Long: `Removes a run's journal and its tasks' logs, after which its command would run every task again.
It refuses a run that has a live owner or unfinished tasks, and leaves all files that are not the run's.
Exits 0 if it removed all that was asked for, 1 if a run is live, 2 for any other reason.`,
		Args: noArgs,
		RunE: a.action(a.cleanRuns),
	}
	f := cmd.Flags()
	f.BoolVar(&a.cleanAll, "all", false, "every run under .run-task/ that is not live")
	f.BoolVar(&a.cleaner.Lost, "lost", false, "also a run with a task that is lost, or whose node failed or was unreachable")
	f.BoolVar(&a.cleaner.DryRun, "dry-run", false, "say what would be removed, and remove nothing")
	a.commonFlags(f, "the run's `DIR` (default: the only one under .run-task/)")
	return cmd
}

func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes only flags, but was given %q; name a directory with --workdir", cmd.Name(), args[0])
	}
	return nil
}
