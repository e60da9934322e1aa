package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gridexec/gridexec/internal/defaults"
)

type batchOptions struct {
	rerunChanged bool
}

func (a *app) batchCommand() *cobra.Command {
	batch := &cobra.Command{
		Use:   "batch [flags] FILE|-",
		Short: "run a file of tasks, or resume it",
		Example: `  run-task batch --mem 4G tasks.txt         # one shell command a line
  run-task batch --json tasks.jsonl         # {"name": "a", "command": "./align a", "mem": "8G"}
  run-task batch --rerun-failed tasks.txt   # resume, and repeat the failures`,
		Long: `Runs the tasks of a file, or of standard input. The same command again resumes the run.
Ctrl-C cancels the tasks; any other end of run-task leaves their jobs running.
Exits 0 if all succeeded, 1 if some did not, 2 for bad input or set-up, 130 after Ctrl-C.`,
		Args: batchArgs,
		RunE: a.action(a.batch),
	}
	a.submitFlags(batch.Flags())
	a.batchFlags(batch.Flags())
	a.stopFlags(batch.Flags())
	a.ownerFlags(batch.Flags())
	a.commonFlags(batch.Flags(), "the run's `DIR` (default: under .run-task/, named for the file)")
	return batch
}

func (o *options) batchFlags(f *pflag.FlagSet) {
	f.BoolVar(&o.rerunChanged, "rerun-changed", false,
		fmt.Sprintf("repeat more than %d successes whose definitions have changed", defaults.MaxChangedSuccesses))
}

func batchArgs(cmd *cobra.Command, args []string) error {
	switch dash := cmd.ArgsLenAtDash(); {
	case dash > 0 && len(args) > dash:
		return errors.New("batch takes no template after --; write each task's whole command in the file")
	case len(args) == 0:
		return errors.New("batch needs a task file, or - for standard input")
	case len(args) > 1:
		return fmt.Errorf("batch takes one task file, but was given both %q and %q", args[0], args[1])
	}
	return nil
}
