package sge

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/internal/lazy"
)

var (
	// A cell has no accounting file until its first record is written.
	noRecordYet = lazy.Regexp(`job name .* not found|no jobs running since startup|accounting: No such file`)
	noAccess    = lazy.Regexp(`accounting.*Permission denied`)
)

// History asks by name: given a list of IDs, qacct silently reports only the first.
func (s *scheduler) History(ctx context.Context, ids []grid.JobID) ([]grid.Job, error) {
	var tokens []string
	for _, id := range ids {
		if backend.IsToken(id.Token) {
			tokens = append(tokens, id.Token)
		}
	}
	if len(tokens) == 0 {
		return nil, nil
	}
	result, err := s.query(ctx, "qacct", "-j", namePattern(tokens))
	switch said := result.Stderr + result.Stdout; {
	case errors.Is(err, exec.ErrNotFound), err != nil && noAccess.MatchString(said):
		return nil, grid.ErrNoHistory
	case !strings.Contains(result.Stdout, separator) && noRecordYet.MatchString(said):
		return nil, nil
	case err != nil:
		return nil, err
	}
	jobs, err := parseHistory(result.Stdout, backend.Among(ids), func(id grid.JobID) bool {
		_, deleted := s.deleted.Load(id)
		return deleted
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

// parseHistory gives the last record of each job that was asked for.
func parseHistory(text string, asked, deleted func(grid.JobID) bool) ([]grid.Job, error) {
	records, err := parseRecords(text)
	if err != nil {
		return nil, err
	}
	var jobs []grid.Job
	places, ran := map[grid.JobID]int{}, map[grid.JobID]bool{}
	for _, r := range records {
		ids, err := parseIDs(r["jobname"], r["jobnumber"], r["taskid"])
		if err != nil {
			return nil, err
		}
		id := ids[0]
		if part := r["pe_taskid"]; !asked(id) || part != "" && part != "NONE" {
			continue
		}
		j, err := r.job(id, deleted(id))
		if err != nil {
			return nil, err
		}
		j.Restarted = j.Restarted || ran[id]
		// The parts of a parallel job have records that come before its own, and look like it.
		ran[id] = j.Restarted || r["start_time"] != "-/-" && r["granted_pe"] == "NONE"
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
	body, _, _ := strings.Cut(text, "Total System Usage")
	var records []record
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, separator) {
			records = append(records, record{})
		} else if words := strings.Fields(line); len(records) > 0 && len(words) > 0 {
			records[len(records)-1][words[0]] = strings.Join(words[1:], " ")
		}
	}
	partial := func(r record) bool { return r["jobname"] == "" || r["maxvmem"] == "" }
	if len(records) == 0 || !strings.HasSuffix(text, "\n") || slices.ContainsFunc(records, partial) {
		return nil, backend.CutOff(text)
	}
	return records, nil
}
