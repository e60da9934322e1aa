package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gridexec/gridexec/cmd/run-task/internal/settings"
)

const helpTemplate = `Examples:
{{.Example}}

{{.Long}}

Usage:
  {{if .HasParent}}run-task {{.Use}}{{else}}run-task [flags] -- COMMAND [ARG...]
  run-task [flags] -c 'SHELL TEXT'

Commands:{{range .Commands}}{{if .IsAvailableCommand}}
  {{rpad .Name 8}}{{.Short}}{{end}}{{end}}{{end}}

Flags:
{{.LocalFlags.FlagUsages}}`

func (a *app) commands() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use: "run-task",
		Example: `  run-task --mem 4G --time 90m -- ./align sample1.fq   # one task
  run-task -c 'zcat reads.gz | wc -l'                  # one task, as shell text
  run-task batch --cpus 2 tasks.txt                    # a task a line; repeat it to resume
  run-task status                                      # the newest run`,
		Long: `run-task runs tasks on a batch cluster, or on this machine, and accounts for each.
For one task it relays the output and exits with the task's code, or 125 if it has none.`,
		Args:              oneTaskArgs,
		RunE:              a.action(a.oneTask),
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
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
	cancel := &cobra.Command{
		Use:   "cancel [flags] [TASK...]",
		Short: "cancel tasks, or a whole run",
		Example: `  run-task cancel                      # every task of the one unfinished run
  run-task cancel --workdir DIR align-7 align-8`,
		Long: "Cancels tasks and waits for their jobs to end, whether or not the run has a live owner.",
		RunE: a.action(a.cancel),
	}
	root.AddCommand(batch, status, logs, cancel)

	a.oneTaskFlags(root.Flags())
	a.submitFlags(root.Flags())
	a.commonFlags(root.Flags(), "keep the run in `DIR`, where the same command rejoins it")
	a.submitFlags(batch.Flags())
	a.batchFlags(batch.Flags())
	a.commonFlags(batch.Flags(), "the run's `DIR` (default: under .run-task/, named for the file)")
	a.statusFlags(status.Flags())
	a.commonFlags(status.Flags(), "the run's `DIR` (default: the newest under .run-task/)")
	a.logsFlags(logs.Flags())
	a.commonFlags(logs.Flags(), "the run's `DIR` (default: the newest under .run-task/)")
	a.commonFlags(cancel.Flags(), "the run's `DIR` (default: the one unfinished run under .run-task/)")
	for _, cmd := range append(root.Commands(), root) {
		cmd.Flags().SortFlags = false
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetHelpTemplate(helpTemplate)
	root.SetFlagErrorFunc(flagError)
	return root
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
