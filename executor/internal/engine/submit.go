package engine

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/gridexec/gridexec/executor/internal/core"
	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/executor/internal/wrapper"
	"github.com/gridexec/gridexec/fsync"
	"github.com/gridexec/gridexec/grid"
)

func (e *Engine) submit(a core.SubmitJobs) grid.Receipt {
	script := e.script(a)
	if err := e.prepare(a, script); err != nil {
		e.discard(a.Token)
		return grid.Receipt{Outcome: grid.RefusedForNow, Message: err.Error()}
	}
	e.counts.submits.Add(1)
	receipt := e.Scheduler.Submit(e.ctx, grid.Request{
		Token: a.Token, Count: len(a.Jobs), Script: script, Log: e.Dir.Log(a.Token), Resources: a.Shape.Resources(), Avoid: a.Avoid,
	})
	if receipt.Outcome == grid.Refused || receipt.Outcome == grid.RefusedForNow {
		e.discard(a.Token)
	}
	return receipt
}

func (e *Engine) script(a core.SubmitJobs) []byte {
	s := wrapper.Submit{Dir: e.Dir, RunID: e.ID, Traits: e.Scheduler.Traits(), Lanes: a.Lanes, Window: a.Window}
	for _, job := range a.Jobs {
		row := make([]wrapper.Attempt, len(job))
		for i, w := range job {
			if row[i] = rowOf(w); !s.Traits.EnforcesTime || a.Lanes > 0 {
				row[i].Time = w.Settings.Time
			}
		}
		s.Jobs = append(s.Jobs, row)
	}
	return wrapper.Script(s)
}

func rowOf(w core.Work) wrapper.Attempt {
	d, s := w.Definition, w.Settings
	return wrapper.Attempt{
		ID: w.ID, Name: string(w.Name), Hash: d.Hash(), EnvHash: s.EnvHash, AllowOOM: s.AllowOOM,
		Script: string(d.Script), Argv: ledger.Convert[string](d.Argv), Dir: string(d.Dir),
		Env: ledger.Convert[string](d.Env), Outputs: ledger.Convert[string](d.Outputs), Optional: ledger.Convert[string](d.Optional),
		Setup: string(s.Setup), CPUs: s.CPUs, Memory: s.Memory, Rules: core.WatchdogRules(s),
	}
}

// prepare checks that the jobs will find their shards, and keeps a copy of their script,
// from which a damaged journal can be mended.
func (e *Engine) prepare(a core.SubmitJobs, script []byte) error {
	checked := -1
	for _, w := range slices.Concat(a.Jobs...) {
		if shard := w.ID.Shard(); shard != checked {
			if _, err := e.submits.Stat(e.ctx, e.Dir.Shard(shard), fsync.Cheap); err != nil {
				return err
			}
			checked = shard
		}
	}
	if e.Scheduler.Traits().CPUs > 0 { // with no queue there is a submit for nearly every task
		script = wrapper.Table(script)
	}
	return do(e.ctx, e.submits, e.Dir.Jobs(), func() error { return writeFile(e.Dir.Script(a.Token), script, false) })
}

// discard removes the script of a submit that made no job.
func (e *Engine) discard(token string) {
	err := do(e.ctx, e.submits, e.Dir.Jobs(), func() error { return os.RemoveAll(e.Dir.Script(token)) })
	if err != nil {
		e.log.Debug("cannot remove an unused script", "error", err)
	}
}

// saveEnv writes an environment unless it is there whole, since a job may be reading it.
func (e *Engine) saveEnv(ctx context.Context, hash string, content []byte) error {
	path := e.Dir.Env(hash)
	e.savingEnv.Lock()
	defer e.savingEnv.Unlock()
	if old, err := e.Files.ReadFile(ctx, path, 0, fsync.Plain); err == nil && bytes.Equal(old, content) {
		return nil
	}
	if err := do(ctx, e.Files, e.Dir.Envs(), func() error { return writeFile(path, content, true) }); err != nil {
		return fmt.Errorf("cannot save the environment for the tasks: %w", err)
	}
	return nil
}

// removeUnusedEnvs removes the environments, which may hold secrets, that no unfinished task names.
func (e *Engine) removeUnusedEnvs() {
	ctx, used := context.Background(), map[string]bool{}
	err := e.Read(ctx, func(l *ledger.Ledger) error {
		for t := range l.Tasks() {
			if t.Verdict == nil {
				used[t.Settings.EnvHash] = true
			}
			if a := t.Live(); a != nil {
				used[a.Settings.EnvHash] = true
			}
		}
		return nil
	})
	if err != nil {
		return
	}
	hashes, err := e.Files.List(ctx, e.Dir.Envs(), 0)
	for _, hash := range hashes {
		if !used[hash] && err == nil {
			err = do(ctx, e.Files, e.Dir.Envs(), func() error { return os.Remove(e.Dir.Env(hash)) })
		}
	}
	if err != nil {
		e.log.Debug("cannot remove unused environments", "error", err)
	}
}
