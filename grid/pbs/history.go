package pbs

import (
	"context"
	"maps"
	"slices"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
)

func (s *scheduler) History(ctx context.Context, ids []grid.JobID) ([]grid.Job, error) {
	var history []grid.Job
	groups := byCluster(ids)
	for _, cluster := range slices.Sorted(maps.Keys(groups)) {
		jobs, err := s.clusterHistory(ctx, cluster, groups[cluster])
		if err != nil {
			return nil, err
		}
		history = append(history, jobs...)
	}
	return history, nil
}

func (s *scheduler) clusterHistory(ctx context.Context, cluster string, ids []grid.JobID) ([]grid.Job, error) {
	asked, sought := wholeJobsOf(ids), map[string]bool{}
	for _, id := range ids {
		if id.ID != "" || sought[id.Token] || !backend.IsToken(id.Token) {
			continue
		}
		sought[id.Token] = true
		found, err := s.qselect(ctx, cluster, "-x", "-N", id.Token)
		if err != nil {
			return nil, err
		}
		maps.Copy(asked, found)
	}
	records, err := s.qstat(ctx, cluster, asked, true)
	if err != nil {
		return nil, err
	}
	ours := backend.TokensOf(ids)
	jobs, err := s.jobs(slices.DeleteFunc(records, func(r record) bool { return !ours(r.name()) }), cluster)
	return among(jobs, ids), err
}

// among keeps the jobs that ids name, however their IDs spell the server.
func among(jobs []grid.Job, ids []grid.JobID) []grid.Job {
	byNumber := func(id grid.JobID) grid.JobID {
		if parsed, ok := parseID(id.ID); ok {
			id.ID = parsed.number
		}
		return id
	}
	numbered := make([]grid.JobID, len(ids))
	for i, id := range ids {
		numbered[i] = byNumber(id)
	}
	named := backend.Among(numbered)
	return slices.DeleteFunc(jobs, func(j grid.Job) bool { return !named(byNumber(j.JobID)) })
}
