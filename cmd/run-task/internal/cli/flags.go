package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"

	"github.com/gridexec/gridexec/cmd/run-task/internal/settings"
	"github.com/gridexec/gridexec/cmd/run-task/internal/units"
	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/defaults"
)

// options holds the flags. One that was not given stays at zero, so the executor's default applies.
type options struct {
	config executor.Config
	// task is the one task, or what each task of a batch starts from.
	task       executor.Task
	logOptions executor.LogOptions
	logLevel   hclog.Level

	json, dryRun, rerunFailed, rerunChanged bool
}

func (o *options) commonFlags(f *pflag.FlagSet, workdirUsage string) {
	f.Func("workdir", workdirUsage, nonEmpty(&o.config.Dir))
	f.Func("log-level", "`LEVEL` of the log: trace, debug, info, warn, error or off (default warn)", func(s string) error {
		if o.logLevel = hclog.LevelFromString(s); o.logLevel == hclog.NoLevel {
			return errors.New("must be trace, debug, info, warn, error or off")
		}
		return nil
	})
}

func (o *options) oneTaskFlags(f *pflag.FlagSet) {
	f.StringVarP(&o.task.Script, "command", "c", "", "run `TEXT` with bash, with pipefail set")
	f.Func("name", "the task's `NAME` (default: a hash of its definition)", nonEmpty(&o.task.Name))
	f.StringArrayVar(&o.task.Outputs, "output", nil, "a `PATH` that a success must leave behind (repeatable)")
}

func (o *options) submitFlags(f *pflag.FlagSet) {
	for _, s := range settings.All {
		set := func(text string) error { return s.Set(&o.task, text) }
		if s.Switch {
			f.BoolFunc(s.Name, s.Usage, set)
		} else {
			f.Func(s.Name, s.Usage, set)
		}
	}
	f.StringVar(&o.config.Scheduler, "scheduler", "auto", "`NAME` of the scheduler: auto, local, slurm, lsf, sge (Grid Engine) or pbs")
	f.Func("mem-mode", "`MODE` in which the site wants --mem: job, cpu or none (default: the run's own, else job, but cpu on sge)", func(s string) error {
		o.config.MemoryMode = grid.MemoryMode(s)
		if !slices.Contains([]grid.MemoryMode{grid.MemoryPerJob, grid.MemoryPerCPU, grid.MemoryUnsent}, o.config.MemoryMode) {
			return errors.New("must be job, cpu or none")
		}
		return nil
	})
	f.Func("queue-size", fmt.Sprintf("at most `N` jobs in flight (default %d)", defaults.QueueSize), count(&o.config.QueueSize))
	f.Func("poll", fmt.Sprintf("`TIME` between listings of the scheduler (default %v; %v on local)", defaults.Poll, defaults.LocalPoll),
		duration(&o.config.Poll))
	f.Func("command-timeout", fmt.Sprintf("`TIME` allowed for a scheduler command (default %v)", defaults.CommandTimeout),
		duration(&o.config.CommandTimeout))
	f.Func("marker-timeout", fmt.Sprintf("`TIME` to wait for an ended job's marker or outputs (default %v)", defaults.MarkerTimeout),
		duration(&o.config.MarkerTimeout))
	f.BoolVar(&o.rerunFailed, "rerun-failed", false, "repeat what failed earlier in this run")
	f.BoolVar(&o.dryRun, "dry-run", false, "check the input and print the plan; create and run nothing")
	f.BoolVar(&o.json, "json", false, "print one JSON object as each task ends, and nothing else, on standard output")
}

func (o *options) batchFlags(f *pflag.FlagSet) {
	f.BoolVar(&o.rerunChanged, "rerun-changed", false,
		fmt.Sprintf("repeat more than %d successes whose definitions have changed", defaults.MaxChangedSuccesses))
}

func (o *options) statusFlags(f *pflag.FlagSet) {
	f.BoolVar(&o.json, "json", false, "print one JSON object for each task")
}

func (o *options) logsFlags(f *pflag.FlagSet) {
	f.BoolVar(&o.logOptions.Stderr, "stderr", false, "print the task's standard error in place of its standard output")
	f.Func("attempt", "print attempt `N` (default: the latest)", count(&o.logOptions.Attempt))
	f.BoolVarP(&o.logOptions.Follow, "follow", "f", false, "keep printing until the attempt has ended")
}

// nonEmpty refuses what an unset shell variable expands to.
func nonEmpty(to *string) func(string) error {
	return func(s string) error {
		if *to = s; s == "" {
			return errors.New("must not be empty")
		}
		return nil
	}
}

func count(to *int) func(string) error {
	return func(s string) (err error) { *to, err = units.Count(s, 1); return err }
}

func duration(to *time.Duration) func(string) error {
	return func(s string) (err error) { *to, err = units.Duration(s); return err }
}
