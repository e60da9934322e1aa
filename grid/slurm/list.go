package slurm

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
)

// nameMark stands before and after a job's constraint, log and name, which Slurm prints raw. None holds it.
var nameMark = "|~" + rand.Text()[:8] + "|"

// constraintMark stands between the constraint and the log.
func constraintMark(mark string) string { return strings.Replace(mark, "~", "=", 1) }

// logMark stands between the log and the name.
func logMark(mark string) string { return strings.Replace(mark, "~", "^", 1) }

func (s *scheduler) List(ctx context.Context, prefix string, expected []grid.JobID) ([]grid.Job, error) {
	s.mu.Lock()
	s.prefix = prefix
	isExpected := backend.TokensOf(expected)
	maps.DeleteFunc(s.names, func(token, _ string) bool { return strings.HasPrefix(token, prefix) && !isExpected(token) })
	s.mu.Unlock()
	if len(expected) == 0 {
		expected = []grid.JobID{{}} // of no known cluster, so that all candidates are asked
	}
	var listing []grid.Job
	groups := s.byCluster(ctx, expected)
	for _, cluster := range slices.Sorted(maps.Keys(groups)) {
		rows, err := s.squeue(ctx, cluster)
		if err != nil {
			return nil, err
		}
		userIsIdle := !slices.ContainsFunc(rows, row.hasRun)
		rows = s.ourRows(rows, func(token string) bool { return strings.HasPrefix(token, prefix) })
		s.explainWaits(ctx, cluster, rows, userIsIdle)
		jobs, err := s.jobs(rows, groups[cluster])
		if err != nil {
			return nil, err
		}
		listing = append(listing, jobs...)
	}
	// "all" overlaps the clusters that are named.
	seen := map[grid.JobID]bool{}
	return slices.DeleteFunc(listing, func(j grid.Job) bool {
		again := seen[j.JobID]
		seen[j.JobID] = true
		return again
	}), nil
}

func (s *scheduler) ourRows(rows []row, ours func(token string) bool) []row {
	for _, r := range rows {
		if token := backend.WithoutLabel(r.Token); ours(token) {
			s.noteName(token, r.Token)
		}
	}
	return keepOurs(rows, ours)
}

// noteName remembers a name with a label. The filters of scancel and sacct take only whole names.
func (s *scheduler) noteName(token, name string) {
	if name != token {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.names[token] = name
	}
}

// nameOf is the token itself, unless a submit or a listing has shown a label.
func (s *scheduler) nameOf(token string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.names[token], token)
}

// keepOurs gives our rows their tokens. The log outranks the name, to which a site may have added.
func keepOurs(rows []row, ours func(token string) bool) []row {
	for i, r := range rows {
		rows[i].Token = backend.FirstToken(ours, backend.TokenOfLog(r.log), backend.WithoutLabel(r.Token))
	}
	return slices.DeleteFunc(rows, func(r row) bool { return r.Token == "" })
}

func (s *scheduler) jobs(rows []row, expected []grid.JobID) ([]grid.Job, error) {
	elements, err := expand(rows, expected)
	if err != nil {
		return nil, fmt.Errorf("squeue: %w", err)
	}
	return s.noteStates(latest(elements, expected)), nil
}

func (s *scheduler) noteStates(jobs []grid.Job) []grid.Job {
	for _, j := range jobs {
		if j.Phase == grid.Unknown && j.State != revoked {
			s.unknown.Note(j.State)
		}
	}
	return jobs
}

// squeueArgs keeps the header, which tells an empty queue from no answer. --all shows hidden
// partitions. The old form has no exit status, no count of restarts, no constraint and no log.
func squeueArgs(old bool, mark string) []string {
	if old {
		return []string{"--all", "--array", "--states=all", "--user=" + strconv.Itoa(os.Getuid()),
			"--format=%i|%T|||%N|%n|%P|%D|%r" + mark + "%j" + mark}
	}
	return []string{"--all", "--array", "--states=all", "--me",
		"--Format=JobArrayID:|,State:|,exit_code:|,RestartCnt:|,NodeList:|,ReqNodes:|,Partition:|,NumNodes:|,Reason:" + mark +
			",Feature:" + constraintMark(mark) + ",STDOUT:" + logMark(mark) + ",Name:" + mark}
}

var unknownFlag = backend.AnyOf(`unrecognized option`, `invalid option`, `Invalid job (format|state)`)

// squeue lists all the user's jobs on a cluster.
func (s *scheduler) squeue(ctx context.Context, cluster string) ([]row, error) {
	old := s.oldSqueue.Load()
	for {
		args, siblings := squeueArgs(old, nameMark), s.asksSiblings(cluster)
		if siblings {
			args = append([]string{"--sibling"}, args...)
		}
		result, err := s.query(ctx, cluster, "squeue", args...)
		rejected := unknownFlag().MatchString(result.Stderr)
		// Before --Format had suffixes, it took them for widths.
		unmarked := err == nil && strings.Contains(result.Stdout, "NAME") && !strings.Contains(result.Stdout, "|")
		switch {
		case (rejected || unmarked) && !old:
			old = true
			continue
		case rejected:
			version := cmp.Or(strings.TrimSpace(s.probe(ctx, "squeue").Stdout), "version unknown")
			return nil, fmt.Errorf("this Slurm (%.40s) is too old for our squeue flags; use newer commands: %s", version, result.Complaint())
		case err != nil:
			return nil, err
		}
		rows, err := parseListing(result.Stdout, nameMark, cluster)
		if err != nil {
			return nil, fmt.Errorf("squeue: %w", err)
		}
		s.oldSqueue.Store(old)
		if cluster == "" && !siblings && slices.ContainsFunc(rows, isRevoked) {
			s.federated.Store(true)
			continue
		}
		if siblings {
			rows = withoutSiblings(rows)
		}
		return rows, nil
	}
}

func parseListing(text, mark, cluster string) ([]row, error) {
	pieces := strings.Split(text, mark)
	last := len(pieces) - 1
	if last == 0 || last%2 != 0 || !strings.HasPrefix(pieces[last], "\n") || strings.Contains(pieces[last], "|") ||
		!strings.HasSuffix(text, "\n") {
		return nil, backend.CutOff(text)
	}
	var rows []row
	for i := 0; i < last; i += 2 {
		// A site's notice or a cluster's name may come before a header.
		start := strings.LastIndexByte(pieces[i], '\n') + 1
		before, line := pieces[i][:start], pieces[i][start:]
		if strings.HasPrefix(line, "JOBID|") {
			if _, name, named := strings.Cut(before, "CLUSTER: "); named {
				cluster = strings.TrimSpace(name)
			}
			continue
		}
		fields := strings.SplitN(line, "|", 9)
		if i == 0 || before != "\n" || len(fields) != 9 {
			return nil, fmt.Errorf("cannot understand the line %.200q", pieces[i])
		}
		var r row
		r.Cluster, r.ID, r.Token = cluster, fields[0], pieces[i+1]
		if constraint, rest, found := strings.Cut(r.Token, constraintMark(mark)); found {
			r.constraint, r.Token = blank(constraint), rest
		}
		if log, name, hasLog := strings.Cut(r.Token, logMark(mark)); hasLog {
			r.log, r.Token = log, name
		}
		r.Host, r.Reason = firstHost(blank(fields[4])), blank(fields[8])
		count, _ := strconv.Atoi(fields[7]) // for other text, such as a range, 1 errs on the safe side
		r.placement = placement{blank(fields[5]), fields[6], max(count, 1)}
		restarts, _ := strconv.Atoi(fields[3])
		r.Restarted = restarts > 0
		code, signal := parseExitStatus(fields[2])
		r.setState(fields[1], code, signal)
		rows = append(rows, r)
	}
	return rows, nil
}

// parseExitStatus reads CODE:SIGNAL, or the status of wait(2) that Slurm printed before 23.02.
// Anything else gives zeros, which leave a failure unexplained.
func parseExitStatus(text string) (code, signal int) {
	if _, err := fmt.Sscanf(text, "%d:%d", &code, &signal); err == nil {
		return code, signal
	}
	status, _ := strconv.Atoi(text)
	return status >> 8, status & 0x7f
}
