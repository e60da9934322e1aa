package slurm

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
)

// Cancel checks the tokens in a fresh listing, and gives scancel no filter: with one, such as
// --name, it takes every pending element of an array although only one was named.
func (s *scheduler) Cancel(ctx context.Context, ids []grid.JobID) error {
	var errs []error
	for cluster, group := range s.byCluster(ctx, ids) {
		errs = append(errs, s.cancelOn(ctx, cluster, group))
	}
	return errors.Join(errs...)
}

func (s *scheduler) cancelOn(ctx context.Context, cluster string, ids []grid.JobID) error {
	var listing []grid.Job
	rows, err := s.squeue(ctx, cluster)
	rows = s.ourRows(rows, backend.TokensOf(ids))
	if err == nil {
		listing, err = s.jobs(rows, ids)
	}
	if err != nil {
		return errors.Join(err, s.cancelByName(ctx, cluster, ids))
	}
	asked := backend.Among(ids)
	toCancel := map[string][]grid.Job{}
	for _, j := range listing {
		if asked(j.JobID) && j.Phase != grid.Ended {
			target := cluster
			if cluster == "all" { // where one ID can name several jobs
				target = j.Cluster
			}
			toCancel[target] = append(toCancel[target], j)
		}
	}
	var errs []error
	for target, jobs := range toCancel {
		for _, some := range backend.Split(scancelArgs(jobs)) {
			errs = append(errs, s.scancel(ctx, target, some))
		}
	}
	return errors.Join(errs...)
}

// cancelByName serves while listings fail: scancel itself then checks that ID and name both match.
// It misses renamed jobs, and spares pending elements, which it could only take all together.
// It stops at the first failure, so that a controller that is down costs one wait.
func (s *scheduler) cancelByName(ctx context.Context, cluster string, ids []grid.JobID) error {
	byToken := map[string][]grid.Job{}
	for _, id := range ids {
		if _, _, err := parseID(id.ID); err == nil && backend.IsToken(id.Token) {
			byToken[id.Token] = append(byToken[id.Token], grid.Job{JobID: id})
		}
	}
	for token, jobs := range byToken {
		filters := []string{"--name=" + s.nameOf(token)}
		if strings.Contains(jobs[0].ID, "_") {
			filters = append(filters, "--state=RUNNING")
		}
		for _, some := range backend.Split(scancelArgs(jobs)) {
			if err := s.scancel(ctx, cluster, slices.Concat(filters, some)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *scheduler) scancel(ctx context.Context, cluster string, args []string) error {
	if result, err := s.query(ctx, cluster, "scancel", args...); !onlyEnded(result.Stderr) {
		return err
	}
	return nil
}

// scancelArgs names even a whole array by its elements, which costs no more. A listing that
// had lost a row could make a part of an array look like the whole.
func scancelArgs(jobs []grid.Job) []string {
	var args []string
	arrays := map[string][]int{}
	for _, j := range jobs {
		if base, _, inArray := strings.Cut(j.ID, "_"); inArray {
			arrays[base] = append(arrays[base], j.Index)
		} else {
			args = append(args, j.ID)
		}
	}
	for _, base := range slices.Sorted(maps.Keys(arrays)) {
		slices.Sort(arrays[base])
		for _, ranges := range backend.Split(formatRanges(arrays[base])) {
			args = append(args, base+"_["+strings.Join(ranges, ",")+"]")
		}
	}
	return args
}

// onlyEnded says that scancel complained of nothing but jobs that ended before it came.
func onlyEnded(stderr string) bool {
	lines := failures(stderr)
	for _, line := range lines {
		if !strings.Contains(line, "already completing or completed") && !strings.Contains(line, "Invalid job id specified") {
			return false
		}
	}
	return len(lines) > 0
}
