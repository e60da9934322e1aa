package pbs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
)

// hardware returns the values of -l that ask for CPUs, memory, GPUs and nodes.
func (s *scheduler) hardware(r grid.Resources, given submitArgs) ([]string, error) {
	if s.memoryMode == grid.MemoryUnsent {
		r.Memory = 0
	}
	parallel := r.Nodes > 1 || r.Tasks > 1
	switch {
	case given.asks("select") && parallel:
		return nil, errors.New("a submit argument sets select, which counts the nodes and the parallel processes; give them in one place")
	case given.asks("select"):
		chunks := strings.Split(given.resources["select"], "+")
		for i, own := range chunks {
			ours := lacking(chunk(r, 0), func(name string) bool { return strings.Contains(":"+own, ":"+name+"=") })
			chunks[i] = strings.Join(append([]string{own}, ours...), ":")
		}
		return []string{"select=" + strings.Join(chunks, "+")}, nil
	case given.asks("nodes") && (parallel || chunk(r, 0) != nil):
		return nil, errors.New("a submit argument sets nodes, which PBS does not mix with other requests for CPUs, memory or GPUs; use -lselect")
	case !given.asks("nodes", "ncpus", "mem", "vmem", "ngpus", "host", "arch"):
		if given.siteJobWide && r.Nodes <= 1 { // PBS makes one chunk of these
			return lacking(chunk(r, r.Tasks), func(name string) bool { return given.asks(name) }), nil
		}
		return selectResources(r, given), nil
	case parallel:
		return nil, errors.New("a submit argument sets a resource for the whole job, which PBS does not mix with nodes or parallel processes; use -lselect")
	default: // PBS refuses these beside select, and some sites allow nothing else
		return lacking(chunk(r, 0), func(name string) bool { return given.asks(name) }), nil
	}
}

// selectResources makes a chunk of each node, since a chunk is what lies on one host.
func selectResources(r grid.Resources, given submitArgs) []string {
	if r.Nodes == 0 && r.Tasks == 0 && chunk(r, 0) == nil {
		return nil
	}
	count := max(r.Nodes, 1)
	if r.Nodes == 0 && r.Memory == 0 && r.GPUs == 0 {
		count = max(r.Tasks, 1) // nothing is counted by the node, so each process may go anywhere
	}
	chunks := func(count, tasks int) string {
		return strings.Join(append([]string{fmt.Sprint(count)}, chunk(r, tasks)...), ":")
	}
	fuller := r.Tasks % count
	spec := chunks(count-fuller, r.Tasks/count)
	if fuller > 0 {
		spec = chunks(fuller, r.Tasks/count+1) + "+" + spec
	}
	if r.Nodes > 1 && !given.asks("place") {
		return []string{"select=" + spec, "place=scatter"}
	}
	return []string{"select=" + spec}
}

// chunk is the resources of a chunk that holds so many parallel processes, or 0 if none were asked for.
func chunk(r grid.Resources, tasks int) []string {
	var resources []string
	if r.CPUs > 0 || tasks > 0 {
		resources = append(resources, fmt.Sprintf("ncpus=%d", max(r.CPUs, 1)*max(tasks, 1)))
	}
	if tasks > 0 {
		resources = append(resources, fmt.Sprintf("mpiprocs=%d", tasks))
	}
	if tasks > 1 { // or each process would start a thread for every CPU of the chunk
		resources = append(resources, fmt.Sprintf("ompthreads=%d", max(r.CPUs, 1)))
	}
	if r.Memory > 0 {
		resources = append(resources, fmt.Sprintf("mem=%dmb", backend.Megabytes(r.Memory)))
	}
	if r.GPUs > 0 {
		resources = append(resources, fmt.Sprintf("ngpus=%d", r.GPUs))
	}
	return resources
}

// lacking returns the resources that the user has not named.
func lacking(resources []string, named func(name string) bool) []string {
	return slices.DeleteFunc(resources, func(resource string) bool {
		name, _, _ := strings.Cut(resource, "=")
		return named(name)
	})
}
