// Package sge runs jobs on Grid Engine through its commands.
package sge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/internal/command"
	"github.com/gridexec/gridexec/internal/lazy"
)

type scheduler struct {
	runner     command.Runner
	memoryMode grid.MemoryMode
	env        []string
	submitEnv  []string
	unknown    backend.UnknownStates
	// hidesEmptyQueues says that a default file keeps qstat from showing all the queues.
	hidesEmptyQueues bool
	// deleted holds the running jobs that we gave to qdel. Their records show only a SIGKILL.
	deleted sync.Map
	memory  memory

	mu           sync.Mutex
	environments []environment // nil until qconf has named some
	shown        map[string]shown

	verifying sync.Mutex
	waiting   map[string]*waiting // by request
	now       func() time.Time
}

// New returns the back end for the Grid Engine cell that this machine's commands talk to. When
// they are not installed, the error wraps exec.ErrNotFound, and when a default file makes qstat hide
// jobs it wraps errors.ErrUnsupported. It does not need qmaster to answer.
// Grid Engine counts memory for each slot, so MemoryMode defaults to MemoryPerCPU here.
func New(ctx context.Context, o grid.Options) (grid.Scheduler, error) {
	o.MemoryMode = cmp.Or(o.MemoryMode, grid.MemoryPerCPU)
	o, err := backend.WithDefaults(o)
	if err != nil {
		return nil, err
	}
	if err := command.Installed("Grid Engine", "source the cell's settings.sh", "qsub", "qstat", "qdel"); err != nil {
		return nil, err
	}
	s := &scheduler{
		runner:     command.Runner{Logger: o.Logger, Timeout: o.CommandTimeout},
		memoryMode: o.MemoryMode,
		env:        command.QueryEnviron(),
		unknown:    backend.UnknownStates{Logger: o.Logger},
		shown:      map[string]shown{},
		waiting:    map[string]*waiting{},
		now:        time.Now,
	}
	s.submitEnv = submitEnviron(s.env)
	if err := s.identify(ctx); err != nil {
		return nil, err
	}
	if err := s.checkListingIsWhole(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

var (
	ownWords  = lazy.Regexp(`usage: qstat \[options\]|commlib error`)
	noCell    = lazy.Regexp(`SGE_ROOT|cell directory|qmaster name|act_qmaster|bootstrap|sge_qmaster|SGE_QMASTER_PORT`)
	otherQsub = lazy.Regexp(`(?m)pbs_version|^Version: |^Usage:|(?i:slurm)`)
)

// identify asks questions that need a cell, but no qmaster. It does not ask qsub for -help,
// which PBS would read as "-h -e lp", and submit a job.
func (s *scheduler) identify(ctx context.Context) error {
	const foreign = "the %s on PATH is not Grid Engine's, for it says %.200q; put Grid Engine's commands first or choose another scheduler"
	result, err := s.run(ctx, "qstat", "-help")
	switch said := result.Stdout + result.Stderr; {
	case err != nil:
		return fmt.Errorf("cannot tell whether this is Grid Engine: %w", err)
	case ownWords().MatchString(said):
	case noCell().MatchString(said):
		return fmt.Errorf("the commands of Grid Engine are installed but have no cell; source the cell's settings.sh "+
			"or choose another scheduler: %s", result.Words())
	default:
		return fmt.Errorf(foreign, "qstat", said)
	}
	result, err = s.run(ctx, "qsub", "--version")
	if said := result.Stdout + result.Stderr; otherQsub().MatchString(said) {
		return fmt.Errorf(foreign, "qsub", said)
	}
	return err
}

func (s *scheduler) Traits() grid.Traits {
	return grid.Traits{Name: schedulerName, EnforcesTime: true, JobVariables: variables.OfAJob(), DirVariables: []string{"SGE_O_WORKDIR", "SGE_CWD_PATH"}}
}

func (s *scheduler) run(ctx context.Context, argv ...string) (command.Result, error) {
	return s.runner.Run(ctx, command.Call{Argv: argv, Env: s.env})
}

// query runs a command for which an exit code is an error.
func (s *scheduler) query(ctx context.Context, argv ...string) (command.Result, error) {
	result, err := s.run(ctx, argv...)
	if err == nil && result.Code != 0 {
		err = result.Failure(argv[0])
	}
	return result, err
}

// mayPass says that a query failed for want of an answer, so that asking again may help.
func mayPass(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) || linkTrouble().MatchString(err.Error()))
}
