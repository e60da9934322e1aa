package sge

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
)

// instance is a queue on one host.
type instance struct {
	Name  string `xml:"name"`
	State string `xml:"state"`
	Slots int    `xml:"slots_total"`
	Jobs  []row  `xml:"job_list"`
}

// troubles are the letters of an instance's state that stay until a person acts. Those of
// load (a, A), of a calendar (C, D) and of subordination (S) clear by themselves.
var troubles = []struct{ letter, words string }{
	{"u", "unreachable"}, {"E", "in error"}, {"d", "disabled"}, {"s", "suspended"}, {"c", "misconfigured"}, {"o", "orphaned"},
}

func (q instance) trouble() string {
	for _, t := range troubles {
		if strings.Contains(q.State, t.letter) {
			return t.words
		}
	}
	return ""
}

// wait is why a row's jobs are pending. Grid Engine's own explanations are off by default, so
// it goes by the job's holds and by the states of the queues that the job may use.
func (r row) wait(instances []instance) (obstacle grid.Obstacle, reason, diagnosis string) {
	switch {
	case len(r.Predecessors)+len(r.ArrayPredecessors) > 0:
		return grid.NoObstacle, "job dependencies", ""
	case strings.Contains(r.State, "h"):
		return grid.Blocked, "hold state", "it is held until someone runs qrls"
	}
	var said, states []string
	for _, q := range instances {
		if !r.mayUse(q) {
			continue
		}
		trouble := q.trouble()
		if trouble == "" {
			return grid.NoObstacle, "", ""
		}
		said, states = append(said, fmt.Sprintf("%s is %s", q.Name, trouble)), append(states, trouble)
	}
	if said == nil {
		return grid.NoObstacle, "", ""
	}
	slices.Sort(states)
	return grid.Blocked, "queues " + strings.Join(slices.Compact(states), " or "), "no queue that it may use is in service: " + backend.FirstFew(said)
}

// mayUse is false only where the job's requests surely rule an instance out.
func (r row) mayUse(q instance) bool {
	queue, host, _ := strings.Cut(q.Name, "@")
	for _, request := range r.Requests {
		if request.Name == "hostname" && !mayNameHost(request.Value, host) {
			return false
		}
	}
	return len(r.Queues) == 0 || slices.ContainsFunc(r.Queues, func(request string) bool {
		queues, hosts, onHosts := strings.Cut(request, "@")
		return mayName(queues, queue) && (!onHosts || mayNameHost(hosts, host))
	})
}

// mayName is true of every name for a host group or an expression.
func mayName(pattern, name string) bool {
	matched, err := path.Match(pattern, name)
	return matched || err != nil || strings.ContainsAny(pattern, "@!&|() ")
}

// mayNameHost passes over domains, which a cell may ignore.
func mayNameHost(pattern, host string) bool {
	pattern, host = strings.ToLower(pattern), strings.ToLower(host)
	shortPattern, _, _ := strings.Cut(pattern, ".")
	shortHost, _, _ := strings.Cut(host, ".")
	return mayName(pattern, host) || mayName(shortPattern, shortHost)
}
