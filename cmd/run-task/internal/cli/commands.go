package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gridexec/gridexec/cmd/run-task/internal/settings"
)

func (a *app) commands() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "run-task [flags] -- COMMAND [ARG...]\nrun-task [flags] -c 'SHELL TEXT'",
		Short: "run tasks on a batch cluster, and account for each",
		Example: `  run-task --mem 4G --time 90m -- ./align sample1.fq   # one task
  run-task -c 'zcat reads.gz | wc -l'                  # one task, as shell text
  run-task batch --cpus 2 tasks.txt                    # a task a line; repeat it to resume
  run-task batch samples.csv -- ./align {r1} {r2}      # a task a row
  run-task status                                      # the newest run`,
		Long: `run-task runs tasks on a batch cluster, or on this machine, and accounts for each.
For one task it relays the output and exits with the task's code, or 125 if it has none.`,
		Args:              oneTaskArgs,
		RunE:              a.action(a.oneTask),
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(a.batchCommand())
	root.AddCommand(a.readerCommands()...)
	root.AddCommand(a.cancelCommand())
	root.AddCommand(a.ownerCommands()...)
	root.AddCommand(a.doctorCommands()...)
	root.AddCommand(a.runnerCommands()...)

	a.oneTaskFlags(root.Flags())
	a.loneFlags(root.Flags())
	a.ownerFlags(root.Flags())
	a.commonFlags(root.Flags(), "keep the run in `DIR`, where the same command rejoins it")
	document(root)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(flagError)
	return root
}

// loneFlags are submitFlags less those for many tasks. A default of --keep could remove output before it is relayed.
func (o *options) loneFlags(f *pflag.FlagSet) {
	var all pflag.FlagSet
	o.submitFlags(&all)
	all.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"queue-size", "pack", "pack-slots", "keep"}, flag.Name) {
			f.AddFlag(flag)
		}
	})
}

func oneTaskArgs(cmd *cobra.Command, args []string) error {
	dash, script := cmd.ArgsLenAtDash(), cmd.Flags().Lookup("command")
	switch {
	case len(args) > 0 && dash != 0:
		return unknownCommand(cmd, args[0])
	case script.Changed && len(args) > 0:
		return errors.New("give either -c 'SHELL TEXT' or -- COMMAND, not both")
	case len(args) == 0 && strings.TrimSpace(script.Value.String()) == "":
		return errors.New("nothing to run; give -- COMMAND, -c 'SHELL TEXT' or batch FILE, or see 'run-task --help'")
	}
	return nil
}

func unknownCommand(root *cobra.Command, word string) error {
	var known []string
	for _, sub := range root.Commands() {
		known = append(known, sub.Name())
	}
	if nearest, near := settings.Nearest(word, known); near {
		return fmt.Errorf("unknown command %q; did you mean %q? A task's command goes after --", word, nearest)
	}
	return fmt.Errorf("unknown command %q; a task's command goes after --, or in quotes after -c", word)
}

func flagError(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	if words := cmd.Flags().Args(); !cmd.HasParent() && len(words) > 0 {
		return unknownCommand(cmd, words[0])
	}
	var known []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { known = append(known, f.Name) })
	if nearest, near := settings.Nearest(unknown.GetSpecifiedName(), known); near {
		return fmt.Errorf("%w; did you mean --%s?", err, nearest)
	}
	return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
}
