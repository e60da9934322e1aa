package engine

import (
	"slices"

	"github.com/gridexec/gridexec/executor/internal/core"
	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/executor/internal/wrapper"
	"github.com/gridexec/gridexec/fsync"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/backends"
)

func (e *Engine) submit(a core.SubmitJobs) grid.Receipt {
	// A job on this machine need not start mkdir if the owner makes its directory.
	dirsMade := e.Scheduler.Traits().NoQueue && a.Lanes == 0 && e.makeDirs(a)
	inherited, err := e.saveInheritedEnv()
	script := e.script(a, dirsMade, inherited)
	if err == nil && a.Label != "" { // the first release would not know its jobs by such a name
		err = e.upgradeFormat(e.ctx)
	}
	if err == nil && !dirsMade {
		err = e.checkShards(a)
	}
	if err == nil {
		err = e.archive(a.Token, script)
	}
	if err != nil {
		e.discard(a.Token)
		return grid.Receipt{Outcome: grid.RefusedForNow, Message: err.Error()}
	}
	e.counts.submits.Add(1)
	receipt := e.Scheduler.Submit(e.ctx, e.request(a, script))
	if receipt.Outcome == grid.Refused || receipt.Outcome == grid.RefusedForNow {
		e.discard(a.Token)
	}
	return receipt
}

// request is made from the directory of the first task, by the name that its submitter used.
func (e *Engine) request(a core.SubmitJobs, script []byte) grid.Request {
	r := grid.Request{
		Token: a.Token, Label: a.Label, Count: len(a.Jobs), Script: script, Log: e.Dir.Log(e.volume(a.Token)), Resources: a.Shape.Resources(), Avoid: a.Avoid,
		Dir: linkOf(a).Through(string(a.Jobs[0][0].Definition.Dir)), Submitter: a.Submitter.ForScheduler(),
	}
	if a.ByLink {
		r.Log = linkOf(a).Through(r.Log)
	}
	return r
}

func linkOf(a core.SubmitJobs) ledger.Link {
	if a.Submitter == nil {
		return ledger.Link{}
	}
	return a.Submitter.Link
}

func (e *Engine) script(a core.SubmitJobs, dirsMade bool, inheritedEnv string) []byte {
	s := wrapper.Submit{
		Dir: e.Dir, RunID: e.ID, Traits: e.Scheduler.Traits(), Lanes: a.Lanes, Window: a.Window, DirsMade: dirsMade,
		InheritedEnv: inheritedEnv, Link: string(linkOf(a).Name), LinkTarget: string(linkOf(a).Target),
	}
	backend := backends.Named(s.Traits.Name)
	variables, task := backend.Variables, a.Jobs[0][0].Settings.Resources()
	s.HostVariable, s.SuspendsOnlyGroup, s.LimitsAddressSpace = variables.Host, backend.SuspendsOnlyGroup, backend.LimitsAddressSpace
	if a.Lanes > 1 || a.FillsJob {
		s.SlotVariables = variables.ForSlot(task)
	}
	if a.Claim > 0 {
		s.Worker = &wrapper.Worker{
			Program: e.worker, Token: a.Token, Claim: a.Claim, Keep: a.Keep, HelpWindow: a.HelpWindow,
			FillsJob: a.FillsJob, CPUsVariable: variables.CPUs, GPUs: task.GPUs,
		}
	}
	for _, job := range a.Jobs {
		row := make([]wrapper.Attempt, len(job))
		for i, w := range job {
			row[i] = rowOf(w)
			if !s.Traits.EnforcesTime || a.Lanes > 0 {
				row[i].Time = w.Settings.Time
			}
		}
		s.Jobs = append(s.Jobs, row)
	}
	return wrapper.Script(s)
}

func rowOf(w core.Work) wrapper.Attempt {
	row := wrapper.AttemptOf(w.Definition, w.Settings)
	row.ID, row.Name, row.Uncounted = w.ID, string(w.Name), w.Uncounted
	row.Stamps, row.Digests = w.Stamps.Text, w.Stamps.Digests
	return row
}

func (e *Engine) makeDirs(a core.SubmitJobs) bool {
	return !slices.ContainsFunc(slices.Concat(a.Jobs...), func(w core.Work) bool {
		return e.mkdir(e.submits, e.Dir.Shard(w.ID.Shard()), e.Dir.Attempt(w.ID)) != nil
	})
}

// checkShards makes sure that the jobs will find their shards.
func (e *Engine) checkShards(a core.SubmitJobs) error {
	checked := -1
	for _, w := range slices.Concat(a.Jobs...) {
		if shard := w.ID.Shard(); shard != checked {
			if _, err := e.submits.Stat(e.ctx, e.Dir.Shard(shard), fsync.Cheap); err != nil {
				return err
			}
			checked = shard
		}
	}
	return nil
}
