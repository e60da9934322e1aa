package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gridexec/gridexec/cmd/run-task/internal/shared"
	"github.com/gridexec/gridexec/cmd/run-task/internal/workdir"
	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/defaults"
)

var sharedDir = filepath.Join(workdir.Root, "shared")

// runner is a command that is, or calls, the shared owner.
type runner struct {
	*app
	// givenRun and givenTask are flags as they were given, to be handed on.
	givenRun, givenTask []string

	idle                             time.Duration
	label                            string
	detached, noWait, errexit, force bool
}

func (a *app) runnerCommands() []*cobra.Command {
	r := &runner{app: a, idle: defaults.SharedIdle}
	return []*cobra.Command{r.submitCommand(), r.serveCommand(), r.initCommand(), r.snakemakeCommand()}
}

func (r *runner) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve [flags]",
		Short: "be the owner that calls of submit share",
		Example: `  run-task serve --queue-size 100 --idle never   # in the foreground, until a signal
  run-task serve --log-level debug               # to watch what it does`,
		Long: `serve owns a run for any number of callers on this machine, with one poll and one queue limit.
submit starts it by itself, so it is rarely typed. It leaves when it has had no caller and no
unfinished task for a while. A signal ends it and leaves the jobs running, for the next owner.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if r.detached { // its caller has applied the defaults, and nobody waits for its exit
				return r.direct(r.serve)(cmd, args)
			}
			return r.action(r.serve)(cmd, args)
		},
	}
	r.sharedFlags(cmd.Flags())
	r.detachedFlag(cmd.Flags())
	return cmd
}

func (r *runner) serve(*cobra.Command, []string) (int, error) {
	in := catchSignals()
	r.config.Dir = cmp.Or(r.config.Dir, sharedDir)
	err := shared.Serve(in.first, shared.Options{
		Config: r.config, Flags: r.givenRun, Idle: r.idle, Detached: r.detached,
		Ready: func(info executor.Info) {
			if !r.detached {
				r.say("serving %s on the %s scheduler", info.Dir, info.Scheduler)
			} else if r.config.Scheduler == "auto" {
				r.say("using the %s scheduler", info.Scheduler)
			}
			r.warn(info.Warnings)
		},
	})
	switch {
	case in.happened():
		r.say("%s: any jobs are left running, for the next owner; to cancel them: %s", in.name(), r.hint("cancel"))
		return in.exitStatus(), nil
	case r.detached && errors.Is(err, shared.ErrServed):
		return exitOK, nil
	}
	return exitOK, err
}

// sharedFlags are those of the run and its owner.
func (r *runner) sharedFlags(f *pflag.FlagSet) {
	r.commonFlags(f, "`DIR` of the run that callers share (default "+sharedDir+")")
	note(f.Lookup("log-level"), &r.givenRun)
	noting(f, &r.givenRun, func(f *pflag.FlagSet) {
		r.runFlags(f)
		usage := fmt.Sprintf("the owner leaves after this `TIME` with nothing to do, or never (default %v)", defaults.SharedIdle)
		f.Func("idle", usage, func(s string) error {
			if r.idle = 0; s == "never" {
				return nil
			}
			return duration(&r.idle)(s)
		})
	})
}

func (r *runner) detachedFlag(f *pflag.FlagSet) {
	f.BoolVar(&r.detached, shared.DetachedFlag, false, "this process was started by another run-task")
	f.Lookup(shared.DetachedFlag).Hidden = true
}

// noting declares flags whose uses are added to given.
func noting(f *pflag.FlagSet, given *[]string, declare func(*pflag.FlagSet)) {
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	own.SortFlags = false
	declare(own)
	own.VisitAll(func(flag *pflag.Flag) { note(flag, given) })
	f.AddFlagSet(own)
}

func note(flag *pflag.Flag, given *[]string) { flag.Value = noted{flag.Value, flag.Name, given} }

type noted struct {
	pflag.Value
	name  string
	given *[]string
}

func (n noted) Set(text string) error {
	*n.given = append(*n.given, "--"+n.name+"="+text)
	return n.Value.Set(text)
}

// direct is action without a front, which would double the time of a call that opens no user's file.
func (r *runner) direct(do func(*cobra.Command, []string) (int, error)) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		if !r.detached {
			if err := r.applyDefaults(cmd); err != nil {
				return err
			}
		}
		r.config.Logger = hclog.New(&hclog.LoggerOptions{Name: "run-task", Output: r.stderr, Level: cmp.Or(r.logLevel, hclog.Warn)})
		r.status, err = do(cmd, args)
		return err
	}
}

func (r *runner) caller() (*shared.Caller, error) {
	c, err := shared.NewCaller(cmp.Or(r.config.Dir, sharedDir), r.givenRun, r.say)
	if err == nil {
		r.config.Dir = c.Dir()
	}
	return c, err
}

// newTask completes a task for this call, in this directory.
func newTask(t executor.Task, label string) (_ executor.Task, err error) {
	if outputs := slices.Concat(t.Outputs, t.OptionalOutputs); label == "" && len(outputs) > 0 {
		label = filepath.Base(outputs[0])
	}
	t.Name = shared.NewID(cmp.Or(label, "task"))
	if t.Dir, err = syscall.Getwd(); err != nil {
		return t, fmt.Errorf("the current directory cannot be found: %w", err)
	}
	return t, nil
}

// scheduler is the one that the caller insists on, if any.
func (r *runner) scheduler() string {
	if r.config.Scheduler == "auto" {
		return ""
	}
	return r.config.Scheduler
}
