package sge

import (
	"context"
	"encoding/xml"
	"fmt"
	"html"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/grid/internal/command"
)

func (s *scheduler) List(ctx context.Context, prefix string, _ []grid.JobID) ([]grid.Job, error) {
	jobs, err := s.qstat(ctx, func(token string) bool { return strings.HasPrefix(token, prefix) })
	if err != nil {
		return nil, err
	}
	if err := s.explainErrors(ctx, jobs); err != nil {
		return nil, err
	}
	return jobs, nil
}

// qstat itself fills in $user; a wrong name from us would give an empty listing and no error.
// The states are named since a .sge_qstat file may ask for fewer.
func (s *scheduler) qstat(ctx context.Context, ours func(token string) bool) ([]grid.Job, error) {
	result, err := s.query(ctx, "qstat", "-xml", "-u", "$user", "-s", "prs")
	if err != nil {
		return nil, err
	}
	jobs, err := parseListing(result.Stdout, ours)
	if err != nil {
		return nil, fmt.Errorf("qstat: %w", err)
	}
	for _, j := range jobs {
		if j.Phase == grid.Unknown {
			s.unknown.Note(j.State)
		}
	}
	return jobs, nil
}

type row struct {
	Number  string `xml:"JB_job_number"`
	Name    string `xml:"JB_name"`
	State   string `xml:"state"`
	Queue   string `xml:"queue_name"`
	Indices string `xml:"tasks"`
}

type listing struct {
	Running []row `xml:"queue_info>job_list"`
	ByQueue []row `xml:"queue_info>Queue-List>job_list"` // when a .sge_qstat file says -f
	Waiting []row `xml:"job_info>job_list"`
}

func parseListing(text string, ours func(token string) bool) ([]grid.Job, error) {
	start := strings.Index(text, "<job_info") // a site's notice may come first
	if start < 0 {
		return nil, backend.CutOff(text)
	}
	var l listing
	if err := xml.Unmarshal([]byte(strings.ToValidUTF8(text[start:], "?")), &l); err != nil {
		return nil, fmt.Errorf("%w: %w", backend.CutOff(text), err)
	}
	var jobs []grid.Job
	seen := map[grid.JobID]bool{}
	for _, r := range slices.Concat(l.Running, l.ByQueue, l.Waiting) {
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
		_, host, _ := strings.Cut(r.Queue, "@")
		phase := phaseOf(r.State)
		for _, id := range ids {
			if !seen[id] {
				seen[id] = true
				jobs = append(jobs, grid.Job{
					JobID: id, Phase: phase, State: r.State, Host: host,
					Leftover: phase == grid.Ended, Restarted: phase != grid.Unknown && strings.Contains(r.State, "R"),
				})
			}
		}
	}
	return jobs, nil
}

// A state is a set of letters: d for being deleted, E error, h held, R run again, and then where the job is.
var (
	waitingState = regexp.MustCompile(`^[dEhR]*(qw?|wq)$`)
	runningState = regexp.MustCompile(`^[dEhR]*[rtsST]+$`)
)

func phaseOf(state string) grid.Phase {
	switch waiting := waitingState.MatchString(state); {
	case waiting && strings.Contains(state, "E"):
		return grid.Ended // it never leaves this state by itself
	case waiting:
		return grid.Pending
	case runningState.MatchString(state):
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
	reasons, fallback := map[string]string{}, ""
	for _, some := range backend.Split(slices.Sorted(maps.Keys(numbers))) {
		result, err := s.query(ctx, "qstat", "-xml", "-j", strings.Join(some, ","))
		switch {
		case err == nil:
			maps.Copy(reasons, parseReasons(result.Stdout))
		case ctx.Err() != nil || linkTrouble.MatchString(result.Stderr):
			return err // the next poll can do better
		default:
			fallback = "its reason could not be read: " + err.Error()
		}
	}
	for i, j := range jobs {
		if reason, known := reasons[j.ID]; j.Leftover && known {
			jobs[i].Reason = reason
		} else if j.Leftover {
			jobs[i].Reason = fallback
		}
	}
	return nil
}

var (
	detailField = regexp.MustCompile(`<(JB_job_number|JAT_task_number|QIM_message)>([^<]*)</`)
	timeStamp   = regexp.MustCompile(`^[\d/-]+ [\d:.]+ \[\d+:\d+\]: `)
)

// parseReasons picks out three fields, since qstat -j does not always print well-formed XML.
func parseReasons(text string) map[string]string {
	reasons := map[string]string{}
	var number, index string
	for _, m := range detailField.FindAllStringSubmatch(text, -1) {
		switch m[1] {
		case "JB_job_number":
			number = m[2]
		case "JAT_task_number":
			index = m[2]
		default:
			reasons[number+"."+index] = timeStamp.ReplaceAllString(command.OneLine(html.UnescapeString(m[2])), "")
		}
	}
	return reasons
}
