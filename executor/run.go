// Package executor runs tasks on a batch cluster and accounts for every one of them, even when
// the shared filesystem is stale, the scheduler is flaky or its own process is killed.
//
// Every task reaches a verdict or says what it waits for; a verdict rests on evidence, which
// it names; and an attempt's command starts at most once. All that is known of a run is in
// its work directory, so a process that opens the directory again goes on where the last one stopped.
package executor

import (
	"context"
	"errors"
	"io/fs"

	"github.com/gridexec/gridexec/executor/internal/core"
	"github.com/gridexec/gridexec/executor/internal/engine"
	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/fsync"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/backends"
	"github.com/gridexec/gridexec/internal/errkind"
	"github.com/gridexec/gridexec/internal/removal"
	"github.com/gridexec/gridexec/internal/rundir/baton"
)

// Run is one work directory. Its methods may be called at the same time.
type Run struct {
	view *engine.View
	// owner is nil for a run that is only attached.
	owner *engine.Engine
	logs  *logQueue
	slots *slotCheck
}

// Open creates or resumes a run, and owns it until Close. The context bounds only the opening.
//
// If another process owns the run, the error is an ErrOwned. When that process is on
// another host, it takes up to a minute to learn whether it is alive.
func Open(ctx context.Context, cfg Config) (*Run, error) { return openRun(ctx, cfg, func() {}) }

// openRun calls owned once it has the baton, and before it serves any request.
func openRun(ctx context.Context, cfg Config, owned func()) (*Run, error) {
	dir, err := cfg.check()
	if err != nil {
		return nil, err
	}
	log := newQueuedLogger(cfg.logger())
	defer log.queue.flush()
	cfg.Logger = log
	// A named scheduler that cannot be used is reported before anything is created.
	var scheduler grid.Scheduler
	var isNew bool
	if cfg.Scheduler != "" && cfg.Scheduler != backends.Auto {
		if scheduler, err = cfg.scheduler(ctx, ledger.New()); err != nil {
			return nil, err
		}
	}
	owner, err := engine.Open(ctx, engine.Options{
		Dir: dir, Logger: log, FindWorker: workerFinder(), BeforeRemoval: removal.In(ctx),
		Configure: func(l *ledger.Ledger) (grid.Scheduler, core.Config, error) {
			owned()
			var err error
			isNew = l.Opened.Scheduler == ""
			chosen := scheduler
			if chosen == nil || !isNew {
				if chosen, err = cfg.scheduler(ctx, l); err != nil {
					return nil, core.Config{}, err
				}
			}
			return chosen, cfg.limits(chosen.Traits(), l), nil
		},
	})
	if err != nil {
		return nil, public(err)
	}
	if isNew && cfg.Scheduler == "" && cfg.Backend == nil {
		cfg.warnOfUnusedCluster(ctx)
	}
	return &Run{view: owner.View, owner: owner, logs: log.queue, slots: &slotCheck{count: cfg.PackSlots, log: log}}, nil
}

// Attach opens a run without owning it, for its status, its logs or a cancel. It works while
// the owner runs, from any host, and with no owner. If dir holds no run, the error is an ErrNotFound.
func Attach(ctx context.Context, dir string) (*Run, error) {
	abs, err := Config{Dir: dir}.check()
	if err != nil {
		return nil, err
	}
	view, err := engine.Attach(ctx, abs)
	if err != nil {
		return nil, public(err)
	}
	return &Run{view: view}, nil
}

// Close gives the run up, and leaves its jobs running. It returns within about ten seconds;
// its error names any path on which a file call is still stuck.
func (r *Run) Close() error {
	if r.owner != nil {
		defer r.logs.flush()
		return r.owner.Close()
	}
	r.view.End(engine.ErrClosed)
	return nil
}

// public gives an internal error its kind.
func public(err error) error {
	if _, done := errors.AsType[*errkind.Error](err); done || err == nil {
		return err
	}
	_, held := errors.AsType[*baton.HeldError](err)
	_, unusable := errors.AsType[engine.UnusableError](err)
	switch {
	case held || errors.Is(err, engine.ErrDeposed):
		return errkind.Wrap(ErrOwned, err)
	case errors.Is(err, engine.ErrClosed) || errors.Is(err, engine.ErrUnwritable):
		return errkind.Wrap(ErrClosed, err)
	case errors.Is(err, engine.ErrNoRun):
		return errkind.Wrap(ErrNotFound, err)
	case errors.Is(err, fsync.ErrStuck): // it may pass, so it is not bad input
	case unusable || errors.Is(err, fs.ErrPermission):
		return errkind.Wrap(ErrInvalid, err)
	}
	return err
}
