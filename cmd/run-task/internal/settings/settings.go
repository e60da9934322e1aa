// Package settings defines what can be asked for each task, once for both flags and JSON Lines.
package settings

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gridexec/gridexec/cmd/run-task/internal/units"
	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/defaults"
)

// Setting is a flag, and the key of the same name in JSON Lines.
type Setting struct {
	Name string
	// Usage has the value's name in back quotes.
	Usage string
	// Switch says that the flag takes no value.
	Switch bool
	// Clear is set where Set adds to a list, and empties that list.
	Clear func(*executor.Task)
	Set   func(*executor.Task, string) error
	// Get returns a value that JSON Lines accepts, or nil when nothing was asked for.
	Get func(*executor.Task) any
}

// All lists the settings in the order of the help text.
var All = []Setting{
	count("cpus", "`N` CPUs for the task, or for each of --ntasks", 1, func(t *executor.Task) *int { return &t.Resources.CPUs }),
	{
		Name: "mem", Usage: "`SIZE` of memory on each node, such as 4G or 4000M",
		Set: func(t *executor.Task, s string) (err error) { t.Resources.Memory, err = units.Size(s); return err },
		Get: func(t *executor.Task) any { return when(t.Resources.Memory > 0, units.FormatSize(t.Resources.Memory)) },
	},
	{
		Name: "time", Usage: "limit on wall `TIME`, such as 90m or 1:30:00",
		Set: func(t *executor.Task, s string) (err error) { t.Resources.Time, err = units.Duration(s); return err },
		Get: func(t *executor.Task) any { return when(t.Resources.Time > 0, t.Resources.Time.String()) },
	},
	{Name: "gpus", Usage: "`[TYPE:]N` GPUs on each node, such as 2 or a100:1", Set: setGPUs, Get: getGPUs},
	count("nodes", "`N` nodes", 1, func(t *executor.Task) *int { return &t.Resources.Nodes }),
	count("ntasks", "`N` parallel processes, such as MPI ranks", 1, func(t *executor.Task) *int { return &t.Resources.Tasks }),
	text("queue", "`NAME` of the queue or partition", func(t *executor.Task) *string { return &t.Resources.Queue }),
	text("account", "`NAME` of the account to charge", func(t *executor.Task) *string { return &t.Resources.Account }),
	{
		Name: "submit-arg", Usage: "one more `ARG` for the scheduler's submit command (repeatable)",
		Clear: func(t *executor.Task) { t.Resources.SubmitArgs = nil },
		Set: func(t *executor.Task, s string) error {
			t.Resources.SubmitArgs = append(slices.Clip(t.Resources.SubmitArgs), s)
			return nil
		},
		Get: func(t *executor.Task) any { return when(len(t.Resources.SubmitArgs) > 0, t.Resources.SubmitArgs) },
	},
	count("retries", "`N` more attempts after the task's own failures (default 0)", 0, func(t *executor.Task) *int { return &t.Retry.Failures }),
	{
		Name:  "fault-retries",
		Usage: fmt.Sprintf("`N` more attempts after node failure, preemption or no start (default %d)", defaults.FaultRetries),
		Set: func(t *executor.Task, s string) error {
			n, err := units.Count(s, 0)
			t.Retry.Faults = &n
			return err
		},
		Get: func(t *executor.Task) any {
			if t.Retry.Faults == nil {
				return nil
			}
			return *t.Retry.Faults
		},
	},
	{
		Name: "allow-oom", Usage: "let exit 0 stand although a process of the task was killed for memory", Switch: true,
		Set: func(t *executor.Task, s string) (err error) {
			if t.AllowOOM, err = strconv.ParseBool(s); err != nil {
				return errors.New("must be true or false")
			}
			return nil
		},
		Get: func(t *executor.Task) any { return when(t.AllowOOM, true) },
	},
}

func when(asked bool, value any) any {
	if asked {
		return value
	}
	return nil
}

func count(name, usage string, least int, field func(*executor.Task) *int) Setting {
	return Setting{
		Name: name, Usage: usage,
		Set: func(t *executor.Task, s string) (err error) { *field(t), err = units.Count(s, least); return err },
		Get: func(t *executor.Task) any { return when(*field(t) > 0, *field(t)) },
	}
}

func text(name, usage string, field func(*executor.Task) *string) Setting {
	return Setting{
		Name: name, Usage: usage,
		Set: func(t *executor.Task, s string) error { *field(t) = s; return nil },
		Get: func(t *executor.Task) any { return when(*field(t) != "", *field(t)) },
	}
}

func setGPUs(t *executor.Task, s string) error {
	kind, number, typed := strings.Cut(s, ":")
	if !typed {
		kind, number = "", s
	}
	n, err := units.Count(number, 0)
	if err != nil || typed && (kind == "" || n == 0) {
		return errors.New("write a number of GPUs, or a type and a number, like 2 or a100:1")
	}
	t.Resources.GPUType, t.Resources.GPUs = kind, n
	return nil
}

func getGPUs(t *executor.Task) any {
	if r := t.Resources; r.GPUType != "" {
		return fmt.Sprintf("%s:%d", r.GPUType, r.GPUs)
	}
	return when(t.Resources.GPUs > 0, t.Resources.GPUs)
}
