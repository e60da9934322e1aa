package sge

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/lazy"
)

// environment is a parallel environment, without which a job has one slot.
type environment struct{ name, rule string }

const oneHost = "$pe_slots"

var (
	allocationRule = lazy.Regexp(`(?m)^allocation_rule\s+(\S+)`)
	// usualNames come first, since a site's other environments tend to belong to one program or group.
	usualNames = []string{"smp", "threaded", "threads", "openmp", "omp", "shared", "sharedmem", "shm", "mpi", "orte", "openmpi"}

	errNoEnvironment = errors.New("no parallel environment here keeps a job's slots on one host")
)

// findEnvironment keeps the slots on one host, unless they are for processes of one CPU each.
func (s *scheduler) findEnvironment(ctx context.Context, r grid.Resources, queues []string) (string, error) {
	all, err := s.listEnvironments(ctx)
	if err != nil {
		return "", err
	}
	offered, err := s.offeredBy(ctx, queues)
	if err != nil {
		return "", err
	}
	usable := slices.DeleteFunc(slices.Clone(all), func(e environment) bool { return !offered[e.name] })
	choices := [][]string{{oneHost}}
	if r.Tasks > 1 && r.CPUs <= 1 && r.Nodes == 0 {
		choices = [][]string{{"$fill_up", "$round_robin"}, {oneHost}}
	}
	for _, among := range [][]environment{usable, all} { // the site may hide its queues, or add one later
		for _, rules := range choices {
			if i := slices.IndexFunc(among, func(e environment) bool { return slices.Contains(rules, e.rule) }); i >= 0 {
				return among[i].name, nil
			}
		}
	}
	return "", errNoEnvironment
}

// offeredBy gives the environments that these queues have on any host. No queues means all.
func (s *scheduler) offeredBy(ctx context.Context, queues []string) (map[string]bool, error) {
	all, err := s.show(ctx, "-sq", "*")
	offered := map[string]bool{}
	for _, q := range all {
		if len(queues) == 0 || slices.ContainsFunc(queues, func(request string) bool {
			pattern, _, _ := strings.Cut(request, "@")
			return mayName(pattern, q["qname"])
		}) {
			// A list reads as in "make smp,[@big=smp mpi]".
			for _, name := range strings.FieldsFunc(q["pe_list"], func(c rune) bool { return strings.ContainsRune(" ,[=]", c) }) {
				offered[name] = true
			}
		}
	}
	return offered, err
}

// listEnvironments asks qconf once, not counting failures.
func (s *scheduler) listEnvironments(ctx context.Context) ([]environment, error) {
	s.mu.Lock()
	all := s.environments
	s.mu.Unlock()
	if all != nil {
		return all, nil
	}
	result, err := s.query(ctx, "qconf", "-spl")
	if strings.Contains(result.Stdout+result.Stderr, "no parallel environment defined") {
		return nil, errNoEnvironment
	} else if err != nil {
		return nil, err
	}
	for name := range strings.FieldsSeq(result.Stdout) {
		result, err := s.query(ctx, "qconf", "-sp", name)
		if err != nil {
			return nil, err
		}
		if m := allocationRule().FindStringSubmatch(result.Stdout); m != nil {
			all = append(all, environment{name, m[1]})
		}
	}
	rank := func(e environment) int {
		if i := slices.Index(usualNames, e.name); i >= 0 {
			return i
		}
		return len(usualNames)
	}
	slices.SortStableFunc(all, func(a, b environment) int { return rank(a) - rank(b) })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.environments = all
	return all, nil
}
