package sge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/internal/command"
	"github.com/gridexec/gridexec/internal/lazy"
)

var (
	// A cell has no accounting file until its first record is written.
	noRecordYet = lazy.Regexp(`job (name|id) .* not found|no jobs running since startup|accounting: No such file`)
	noAccess    = lazy.Regexp(`accounting.*Permission denied`)
)

// History asks by name: given a list of IDs, qacct silently reports only the first. If that leaves
// jobs without a record, they may have been renamed, and it asks once more.
func (s *scheduler) History(ctx context.Context, ids []grid.JobID) ([]grid.Job, error) {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id grid.JobID) bool { return !backend.IsToken(id.Token) })
	if len(ids) == 0 {
		return nil, nil
	}
	var tokens []string
	for _, id := range ids {
		tokens = append(tokens, id.Token)
	}
	jobs, err := s.qacct(ctx, ids, "-j", "*"+namePattern(tokens)) // a label may come first
	missing := backend.Missing(ids, jobs)
	if err != nil || len(missing) == 0 {
		return jobs, err
	}
	renamed, err := s.qacct(ctx, missing, s.argsForRenamed(missing)...)
	if err != nil && ctx.Err() == nil { // as when the user has too many records to print
		s.runner.Logger.Debug("cannot look for the records of renamed jobs", "error", err)
		return jobs, nil
	}
	return append(jobs, renamed...), err
}

// renamedLookBack is how old a renamed job is taken to be when the time of its submit is unknown.
const renamedLookBack = 48 * time.Hour

// argsForRenamed asks for one number, or for all the user's jobs that began since these were submitted.
func (s *scheduler) argsForRenamed(ids []grid.JobID) []string {
	known := s.memory.recall(ids)
	numbers, since := map[string]bool{}, time.Now()
	var number string
	for _, id := range ids {
		k := known[id.Token]
		number = cmp.Or(jobNumber(id.ID), k.number)
		numbers[number] = true
		if k.earliest.IsZero() {
			k.earliest = time.Now().Add(-renamedLookBack)
		}
		if k.earliest.Before(since) {
			since = k.earliest
		}
	}
	if len(numbers) == 1 && digits().MatchString(number) {
		return []string{"-j", number}
	}
	args := []string{"-b", since.Add(-clockSlack).UTC().Format("200601021504.05"), "-j"}
	if me, err := user.Current(); err == nil {
		args = append([]string{"-o", me.Username}, args...)
	}
	return args
}

// qacct gives the latest run of those of ids that it finds.
func (s *scheduler) qacct(ctx context.Context, ids []grid.JobID, args ...string) ([]grid.Job, error) {
	result, err := s.runner.Run(ctx, command.Call{Argv: append([]string{"qacct"}, args...), Env: append(slices.Clip(s.env), "TZ=UTC")})
	if err == nil && result.Code != 0 {
		err = result.Failure("qacct")
	}
	switch said := result.Stderr + result.Stdout; {
	case errors.Is(err, exec.ErrNotFound), err != nil && noAccess().MatchString(said):
		return nil, grid.ErrNoHistory
	case !strings.Contains(result.Stdout, separator) && noRecordYet().MatchString(said):
		return nil, nil
	case err != nil:
		return nil, err
	}
	ours, known := backend.TokensOf(ids), s.memory.recall(ids)
	jobs, err := parseHistory(result.Stdout, question{
		known:       known,
		addSettings: func(r record) error { return s.addSettings(ctx, r) },
		token:       func(r record) string { return r.tokenOf(ours, known) },
		asked:       backend.Among(ids),
		deleted: func(id grid.JobID) bool {
			_, deleted := s.deleted.Load(id)
			return deleted
		},
	})
	if err != nil {
		return nil, fmt.Errorf("qacct: %w", err)
	}
	return jobs, nil
}

// namePattern matches all the tokens and few others, so that one pass over the accounting file
// does, and it does not print the whole run.
func namePattern(tokens []string) string {
	var pattern strings.Builder
	for at := 0; ; at++ {
		var choices []byte
		for _, token := range tokens {
			if at < len(token) {
				choices = append(choices, token[at])
			}
		}
		switch {
		case len(choices) == 0:
			return pattern.String()
		case len(choices) < len(tokens):
			return pattern.String() + "*"
		}
		slices.Sort(choices) // which puts "-" first, where it means itself
		if choices = slices.Compact(choices); len(choices) == 1 {
			pattern.Write(choices)
		} else {
			fmt.Fprintf(&pattern, "[%s]", choices)
		}
	}
}

const separator = "=========="

var totals = lazy.Regexp(`(?m)^(Total System Usage|OWNER +WALLCLOCK)`)

// question says which records are wanted.
type question struct {
	token          func(record) string   // "" for a stranger's
	known          map[string]submission // by token
	asked, deleted func(grid.JobID) bool
	addSettings    func(record) error
}

// parseHistory gives the last record of each job that was asked for.
func parseHistory(text string, q question) ([]grid.Job, error) {
	records, err := parseRecords(text)
	if err != nil {
		return nil, err
	}
	var jobs []grid.Job
	places, ran := map[grid.JobID]int{}, map[grid.JobID]bool{}
	for _, r := range records {
		token := q.token(r)
		if token == "" {
			continue
		}
		ids, err := parseIDs(token, r["jobnumber"], r["taskid"])
		if err != nil {
			return nil, err
		}
		id := ids[0]
		if part := r["pe_taskid"]; !q.asked(id) || part != "" && part != "NONE" {
			continue
		}
		// Open Cluster Scheduler prints no category.
		r["category"] = cmp.Or(r["category"], q.known[token].requests, r["submit_cmd_line"])
		if err := q.addSettings(r); err != nil {
			return nil, err
		}
		j, err := r.job(id, q.deleted(id))
		if err != nil {
			return nil, err
		}
		j.Restarted = j.Restarted || ran[id]
		// The parts of a parallel job have records that come before its own, and look like it.
		ran[id] = j.Restarted || r["start_time"] != "-/-" && !r.mayBePart()
		if i, again := places[id]; again {
			jobs[i] = j
		} else {
			places[id], jobs = len(jobs), append(jobs, j)
		}
	}
	return jobs, nil
}

// parseRecords passes over a site's notice before the records, and the totals that some versions print after them.
func parseRecords(text string) ([]record, error) {
	body, hasTotals := text, false
	if at := totals().FindStringIndex(text); at != nil {
		body, hasTotals = text[:at[0]], true
	}
	var records []record
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, separator) {
			records = append(records, record{})
		} else if words := strings.Fields(line); len(records) > 0 && len(words) > 0 {
			records[len(records)-1][words[0]] = strings.Join(words[1:], " ")
		}
	}
	partial := func(r record) bool { return r["jobname"] == "" || r["maxvmem"] == "" }
	if len(records) == 0 && !hasTotals || !strings.HasSuffix(text, "\n") || slices.ContainsFunc(records, partial) {
		return nil, backend.CutOff(text)
	}
	return records, nil
}
