package sge

import (
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"slices"
	"strings"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/internal/lazy"
)

func (s *scheduler) List(ctx context.Context, prefix string, expected []grid.JobID) ([]grid.Job, error) {
	s.memory.forget(prefix, expected)
	l, jobs, err := s.qstat(ctx, func(token string) bool { return strings.HasPrefix(token, prefix) }, expected)
	if err != nil {
		return nil, err
	}
	if err := s.explainErrors(ctx, jobs); err != nil {
		return nil, err
	}
	s.markHopeless(ctx, l, jobs)
	return jobs, nil
}

// qstat lists by queue, which shows the states of the queues at no further cost.
func (s *scheduler) qstat(ctx context.Context, ours func(token string) bool, expected []grid.JobID) (listing, []grid.Job, error) {
	l, err := s.listing(ctx, "-f", "-r")
	if err != nil {
		return l, nil, err
	}
	renamed, err := s.findRenamed(ctx, l, ours, expected)
	if err != nil {
		return l, nil, err
	}
	l.restoreNames(renamed)
	if l.spansHosts(ours) { // only the plain form says which of a job's hosts runs its script
		plain, err := s.listing(ctx)
		if err != nil {
			return l, nil, err
		}
		plain.restoreNames(renamed)
		l.Running = plain.Running
	}
	s.noteRequests(l, ours)
	l.lacksEmptyQueues = s.hidesEmptyQueues
	jobs, err := l.jobs(ours)
	if err != nil {
		return l, nil, fmt.Errorf("qstat: %w", err)
	}
	for _, j := range jobs {
		if j.Phase == grid.Unknown {
			s.unknown.Note(j.State)
		}
	}
	return l, jobs, nil
}

// noteRequests keeps the limits of our jobs, as a site's verifier or qalter may have changed them.
func (s *scheduler) noteRequests(l listing, ours func(token string) bool) {
	noted := map[string]bool{}
	for r := range l.rows {
		if noted[r.Name] || !ours(r.Name) || len(r.Requests) == 0 {
			continue
		}
		noted[r.Name] = true
		var words []string
		for _, request := range r.Requests {
			words = append(words, request.Name+"="+request.Value)
		}
		s.memory.update(r.Name, func(known *submission) { known.requests = strings.Join(words, " ") })
	}
}

// qstat itself fills in $user; a wrong name from us would give an empty listing and no error.
// The states are named since a .sge_qstat file may ask for fewer.
func (s *scheduler) listing(ctx context.Context, flags ...string) (listing, error) {
	result, err := s.query(ctx, append([]string{"qstat", "-xml", "-u", "$user", "-s", "prs"}, flags...)...)
	if err != nil {
		return listing{}, err
	}
	l, err := parseListing(result.Stdout)
	if err != nil {
		return l, fmt.Errorf("qstat: %w", err)
	}
	return l, nil
}

type row struct {
	Number  string `xml:"JB_job_number"`
	Name    string `xml:"JB_name"`
	State   string `xml:"state"`
	Queue   string `xml:"queue_name"`
	Indices string `xml:"tasks"`

	// These come with -r.
	Queues            []string `xml:"hard_req_queue"`
	Predecessors      []string `xml:"predecessor_jobs"`
	ArrayPredecessors []string `xml:"ad_predecessor_jobs"`
	Requests          []struct {
		Name  string `xml:"name,attr"`
		Value string `xml:",chardata"`
	} `xml:"hard_request"`
	Parallel struct {
		Name  string `xml:"name,attr"`
		Slots string `xml:",chardata"`
	} `xml:"requested_pe"`
}

type listing struct {
	Running   []row      `xml:"queue_info>job_list"`
	Instances []instance `xml:"queue_info>Queue-List"` // in place of Running, with -f
	Waiting   []row      `xml:"job_info>job_list"`

	lacksEmptyQueues bool
}

func parseListing(text string) (listing, error) {
	var l listing
	start := strings.Index(text, "<job_info") // a site's notice may come first
	if start < 0 {
		return l, backend.CutOff(text)
	}
	if err := xml.Unmarshal([]byte(strings.ToValidUTF8(text[start:], "?")), &l); err != nil {
		return l, fmt.Errorf("%w: %w", backend.CutOff(text), err)
	}
	for r := range l.rows {
		r.Name = backend.WithoutLabel(r.Name)
	}
	return l, nil
}

// rows visits every row.
func (l listing) rows(yield func(*row) bool) {
	groups := [][]row{l.Running, l.Waiting}
	for _, q := range l.Instances {
		groups = append(groups, q.Jobs)
	}
	for _, group := range groups {
		for i := range group {
			if !yield(&group[i]) {
				return
			}
		}
	}
}

// restoreNames takes tokens by job number.
func (l listing) restoreNames(tokens map[string]string) {
	for r := range l.rows {
		r.Name = cmp.Or(tokens[r.Number], r.Name)
	}
}

func hostOf(instance string) string {
	_, host, _ := strings.Cut(instance, "@")
	return host
}

func (l listing) spansHosts(ours func(token string) bool) bool {
	hosts := map[[2]string]string{}
	for _, q := range l.Instances {
		for _, r := range q.Jobs {
			key := [2]string{r.Number, r.Indices}
			if host, seen := hosts[key]; seen && host != hostOf(q.Name) && ours(r.Name) {
				return true
			}
			hosts[key] = hostOf(q.Name)
		}
	}
	return false
}

func (l listing) jobs(ours func(token string) bool) ([]grid.Job, error) {
	rows, unheard := slices.Clone(l.Running), map[string]bool{}
	for _, q := range l.Instances {
		unheard[q.Name] = strings.Contains(q.State, "u")
		for _, r := range q.Jobs {
			r.Queue = q.Name
			rows = append(rows, r)
		}
	}
	instances := l.Instances
	if l.lacksEmptyQueues {
		instances = nil
	}
	var jobs []grid.Job
	seen := map[grid.JobID]bool{}
	for _, r := range append(rows, l.Waiting...) {
		if r.Name == "" {
			return nil, fmt.Errorf("cannot understand a job with no name: %.200q", fmt.Sprintf("%+v", r))
		}
		if !ours(r.Name) || !backend.IsToken(r.Name) {
			continue
		}
		ids, err := parseIDs(r.Name, r.Number, r.Indices)
		if err != nil {
			return nil, err
		}
		j := r.job(instances, unheard[r.Queue])
		for _, j.JobID = range ids {
			if !seen[j.JobID] {
				seen[j.JobID], jobs = true, append(jobs, j)
			}
		}
	}
	return jobs, nil
}

// job is what all the jobs of a row share.
func (r row) job(instances []instance, unheard bool) grid.Job {
	j := grid.Job{Phase: phaseOf(r.State), State: r.State, Host: hostOf(r.Queue)}
	j.Leftover, j.Restarted = j.Phase == grid.Ended, j.Phase != grid.Unknown && strings.Contains(r.State, "R")
	j.Suspended = j.Phase == grid.Running && strings.ContainsAny(r.State, "sST")
	if j.Phase == grid.Pending {
		j.Obstacle, j.Reason, j.Diagnosis = r.wait(instances)
	} else if j.Phase == grid.Running && unheard {
		j.Unreachable, j.Diagnosis = true, fmt.Sprintf("qmaster has not heard from the host %s", j.Host)
	}
	return j
}

// A state is a set of letters: d for being deleted, E error, h held, R run again, and then where the job is.
var (
	waitingState = lazy.Regexp(`^[dEhR]*(qw?|wq)$`)
	runningState = lazy.Regexp(`^[dEhR]*[rtsST]+$`)
)

func phaseOf(state string) grid.Phase {
	switch waiting := waitingState().MatchString(state); {
	case waiting && strings.Contains(state, "E"):
		return grid.Ended // it never leaves this state by itself
	case waiting:
		return grid.Pending
	case runningState().MatchString(state):
		return grid.Running
	}
	return grid.Unknown
}

// explainErrors reads the reasons of jobs in error, which are lost once the jobs are deleted.
func (s *scheduler) explainErrors(ctx context.Context, jobs []grid.Job) error {
	numbers := map[string]bool{}
	for _, j := range jobs {
		if j.Leftover {
			numbers[jobNumber(j.ID)] = true
		}
	}
	details, err := s.details(ctx, numbers)
	if err != nil && (ctx.Err() != nil || linkTrouble().MatchString(err.Error())) {
		return err // the next poll can do better
	}
	for i, j := range jobs {
		switch d := details[jobNumber(j.ID)]; {
		case !j.Leftover:
		case err != nil:
			jobs[i].Reason = "its reason could not be read: " + err.Error()
		case d != nil:
			jobs[i].Reason = d.reasons[j.ID]
		}
	}
	return nil
}
