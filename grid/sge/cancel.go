package sge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/internal/lazy"
)

// Cancel checks the tokens in a fresh listing, since qdel goes by the ID alone.
func (s *scheduler) Cancel(ctx context.Context, ids []grid.JobID) error {
	if len(ids) == 0 {
		return nil
	}
	asked := backend.Among(ids)
	_, jobs, err := s.qstat(ctx, backend.TokensOf(ids), ids)
	if err != nil {
		return err
	}
	var reachable, cutOff []grid.Job
	for _, j := range jobs {
		switch {
		case !asked(j.JobID):
		case j.Unreachable:
			cutOff = append(cutOff, j)
		default:
			reachable = append(reachable, j)
		}
	}
	if err = s.qdel(ctx, cutOff, "-f"); err != nil {
		err = fmt.Errorf("a job on an unreachable host can be removed by its user only where the site sets ENABLE_FORCED_QDEL "+
			"or ENABLE_FORCED_QDEL_IF_UNKNOWN; else ask a manager to run qdel -f: %w", err)
	}
	return errors.Join(s.qdel(ctx, reachable), err)
}

func (s *scheduler) qdel(ctx context.Context, jobs []grid.Job, flags ...string) error {
	var errs []error
	for _, some := range backend.Split(qdelArgs(jobs)) {
		if result, err := s.query(ctx, slices.Concat([]string{"qdel"}, flags, some)...); err != nil && !onlyEnded(result.Stdout+result.Stderr) {
			errs = append(errs, err)
		}
	}
	for _, j := range jobs {
		if errs == nil && j.Phase == grid.Running {
			s.deleted.Store(j.JobID, true)
		}
	}
	return errors.Join(errs...)
}

// qdelArgs joins neighbours, as in 7.1-3. It sorts jobs.
func qdelArgs(jobs []grid.Job) []string {
	slices.SortFunc(jobs, func(a, b grid.Job) int {
		return cmp.Or(strings.Compare(jobNumber(a.ID), jobNumber(b.ID)), a.Index-b.Index)
	})
	var args []string
	for len(jobs) > 0 {
		arg, n := jobs[0].ID, 1
		for n < len(jobs) && jobs[n].ID == elementID(jobNumber(arg), jobs[0].Index+n) {
			n++
		}
		if n > 1 {
			arg += "-" + strconv.Itoa(jobs[0].Index+n)
		}
		args, jobs = append(args, arg), jobs[n:]
	}
	return args
}

var harmless = lazy.Regexp(`has deleted|has registered|forced the deletion|already in deletion|do(es)? not exist`)

// onlyEnded says that qdel complained of nothing but jobs that ended before it came.
func onlyEnded(said string) bool {
	for line := range strings.Lines(said) {
		if !harmless().MatchString(line) {
			return false
		}
	}
	return strings.Contains(said, "not exist") || strings.Contains(said, "already in deletion")
}
