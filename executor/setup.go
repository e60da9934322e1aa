package executor

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/gridexec/gridexec/executor/internal/core"
	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/backends"
	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/internal/paths"
	"github.com/gridexec/gridexec/internal/rundir"
)

// These are what every scheduler takes in the name of a job.
const (
	maxLabelBytes = 32
	labelBytes    = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
)

// check returns the absolute work directory of a configuration that makes sense.
func (c Config) check() (rundir.Dir, error) {
	badScheduler := c.checkScheduler()
	modes := []grid.MemoryMode{"", grid.MemoryPerJob, grid.MemoryPerCPU, grid.MemoryUnsent}
	switch {
	case c.Dir == "" || strings.ContainsRune(c.Dir, 0):
		return "", errorf(ErrInvalid, "%q is not a work directory; name one", c.Dir)
	case badScheduler != nil:
		return "", errorf(ErrInvalid, "%w", badScheduler)
	case len(c.Label) > maxLabelBytes || strings.Trim(c.Label, labelBytes) != "":
		return "", errorf(ErrInvalid, "%q cannot be a label, which goes into the jobs' names; use at most %d letters, digits, dots, dashes and underscores", c.Label, maxLabelBytes)
	case !slices.Contains(modes, c.MemoryMode):
		return "", errorf(ErrInvalid, "there is no memory mode %q; use job, cpu or none", c.MemoryMode)
	case c.QueueSize < 0 || c.Poll < 0 || c.CommandTimeout < 0 || c.MarkerTimeout < 0:
		return "", errorf(ErrInvalid, "the queue size, the poll and the timeouts cannot be negative; leave one at 0 for its default")
	case c.Pack < PackAuto || c.Pack > defaults.MaxPack || c.PackSlots < PackAuto || c.PackSlots > defaults.MaxPack:
		return "", errorf(ErrInvalid, "a pack has from 1 to %d tasks, and as many slots at most", defaults.MaxPack)
	case c.PackSlots > 1 && c.Pack != PackAuto && c.Pack < c.PackSlots:
		return "", errorf(ErrInvalid, "a pack cannot fill %d slots with %d tasks; make the packs larger, or automatic", c.PackSlots, max(c.Pack, 1))
	case c.PackSlots == PackAuto && c.Pack != PackAuto && c.Pack < 2:
		return "", errorf(ErrInvalid, "automatic slots are those of a pack; ask for packs too")
	case c.MaxFailures < 0 || c.MaxFirstFailures < 0:
		return "", errorf(ErrInvalid, "a limit on failures cannot be negative; leave it at 0 for none")
	}
	dir, err := paths.Abs(c.Dir)
	if err != nil {
		return "", errorf(ErrInvalid, "cannot find the work directory %q: %w", c.Dir, err)
	}
	return rundir.Dir(dir), nil
}

func (c Config) logger() hclog.Logger {
	if c.Logger == nil {
		return hclog.NewNullLogger()
	}
	return c.Logger
}

func (c Config) memoryMode(run *ledger.Ledger) grid.MemoryMode {
	return cmp.Or(c.MemoryMode, grid.MemoryMode(run.Opened.MemoryMode))
}

func (c Config) limits(traits grid.Traits, run *ledger.Ledger) core.Config {
	poll := defaults.Poll
	if traits.NoQueue {
		poll = defaults.LocalPoll
	}
	return core.Config{
		Label: c.Label, MemoryMode: c.memoryMode(run), Hold: c.Hold, Gather: c.Gather, Poll: cmp.Or(c.Poll, poll),
		Pack: c.Pack, Lanes: c.PackSlots, KeepOnlyFailed: c.KeepOnlyFailed || c.KeepLog, KeepLog: c.KeepLog,
		MaxFailures: c.MaxFailures, MaxFirstFailures: c.MaxFirstFailures,
		DefaultQueueSize: c.QueueSize == 0, LimitsAddressSpace: backends.Named(traits.Name).LimitsAddressSpace && c.memoryMode(run) != grid.MemoryUnsent,
		QueueSize: cmp.Or(c.QueueSize, defaults.QueueSize), MarkerTimeout: cmp.Or(c.MarkerTimeout, defaults.MarkerTimeout),
	}
}
