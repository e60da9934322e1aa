package slurm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/internal/lazy"
)

// Without --duplicates, sacct hides a job's earlier runs, and hides ours behind a later holder of its ID.
var sacctArgs = []string{
	"--noheader", "--parsable2", "--allocations", "--duplicates",
	"--format=jobid,state,exitcode,submit,nodelist,cluster,jobname",
}

var recordLine = lazy.Regexp(`(?m)^\d([^|\n]*\|){6}`)

var noAccounting = backend.AnyOf(`(?i:accounting storage is disabled|not running a supported accounting)`)

func (s *scheduler) History(ctx context.Context, ids []grid.JobID) ([]grid.Job, error) {
	var history []grid.Job
	groups := s.byCluster(ctx, ids)
	for _, cluster := range slices.Sorted(maps.Keys(groups)) {
		text, err := s.records(ctx, cluster, groups[cluster])
		if err != nil {
			return nil, err
		}
		jobs, err := parseHistory(text, cluster, groups[cluster])
		if err != nil {
			return nil, fmt.Errorf("sacct: %w", err)
		}
		history = append(history, s.noteStates(jobs)...)
	}
	return history, nil
}

// records asks for whole arrays, since asking for an element misses the row of a cancelled range.
func (s *scheduler) records(ctx context.Context, cluster string, ids []grid.JobID) (string, error) {
	bases, tokens := map[string]bool{}, map[string]bool{}
	for _, id := range ids {
		if base, _, err := parseID(id.ID); err == nil {
			bases[base] = true
		} else if id.ID == "" && backend.IsToken(id.Token) {
			tokens[id.Token] = true
		}
	}
	var all strings.Builder
	for _, some := range backend.Split(slices.Sorted(maps.Keys(bases))) {
		text, err := s.sacct(ctx, cluster, "--jobs="+strings.Join(some, ","))
		if err != nil {
			return "", err
		}
		all.WriteString(text)
	}
	byID := map[string]bool{}
	for line := range strings.Lines(all.String()) {
		byID[line] = true
	}
	for _, some := range backend.Split(slices.Sorted(maps.Keys(tokens))) {
		text, err := s.sacctByName(ctx, cluster, some)
		if err != nil {
			return "", err
		}
		// A record that both questions found must not pass for two runs.
		for line := range strings.Lines(text) {
			if !byID[line] {
				all.WriteString(line)
			}
		}
	}
	return all.String(), nil
}

// sacctByName gives a start, which is otherwise midnight. A relative one suits every time zone.
func (s *scheduler) sacctByName(ctx context.Context, cluster string, tokens []string) (string, error) {
	for hours := defaults.HistoryDays * 24; ; hours /= 4 {
		text, err := s.sacct(ctx, cluster, "--name="+strings.Join(tokens, ","), fmt.Sprintf("--starttime=now-%dhours", hours))
		if err == nil || hours < 4 || !strings.Contains(err.Error(), "Too wide of a date range") {
			return text, err
		}
	}
}

func (s *scheduler) sacct(ctx context.Context, cluster string, args ...string) (string, error) {
	result, err := s.query(ctx, cluster, "sacct", slices.Concat(sacctArgs, args)...)
	switch {
	case errors.Is(err, exec.ErrNotFound) || noAccounting.MatchString(result.Stderr):
		return "", grid.ErrNoHistory
	case err == nil && result.Stdout != "" && !strings.HasSuffix(result.Stdout, "\n"):
		return "", fmt.Errorf("sacct: %w", backend.CutOff(result.Stdout))
	case err == nil && strings.TrimSpace(result.Stdout) != "" && !recordLine.MatchString(result.Stdout):
		return "", fmt.Errorf("sacct: cannot understand its output %.200q", result.Stdout)
	}
	return result.Stdout, err
}

// parseHistory passes over every line that does not end in one of the tokens: other jobs, the
// pieces of their names, and a new job's first record, which is named "allocation".
func parseHistory(text, cluster string, ids []grid.JobID) ([]grid.Job, error) {
	ours := backend.TokensOf(ids)
	var rows []row
	for line := range strings.Lines(text) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), "|", 7)
		if len(fields) != 7 || !ours(fields[6]) || strings.Contains(fields[0], "...") {
			continue
		}
		var r row
		r.ID, r.Token, r.Host = fields[0], fields[6], firstHost(blank(fields[4]))
		if cluster != "" {
			r.Cluster = fields[5]
		}
		r.submitted, _ = strconv.ParseInt(fields[3], 10, 64) // without it, the order of the lines decides
		var code, signal int
		if _, err := fmt.Sscanf(fields[2], "%d:%d", &code, &signal); err != nil {
			return nil, fmt.Errorf("cannot understand the exit code in %.200q", line)
		}
		r.setState(fields[1], code, signal)
		r.CodeInexact = r.Code != 0 // sacct drops the top bit
		rows = append(rows, r)
	}
	elements, err := expand(rows, ids)
	if err != nil {
		return nil, err
	}
	asked := backend.Among(ids)
	return slices.DeleteFunc(latest(elements, ids), func(j grid.Job) bool { return !asked(j.JobID) }), nil
}
