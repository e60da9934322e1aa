package pbs

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/lazy"
)

var (
	// amounts are those requested, available and in total. The last two keep changing.
	amounts   = lazy.Regexp(` *\(R: [^()]* A: [^()]*\)`)
	namedNode = lazy.Regexp(`(?:^|[:+])(?:host|vnode)=([^:+]+)`)
	nodeIsOut = lazy.Regexp(`(?m)^(\S+) +(\S*\b(?:down|offline|state-unknown|[Ss]tale)\b\S*)`)
	runLimit  = lazy.Regexp(`limit reached on resource (\w+)`)
	// noReason is a comment on the past. A queued element shows its array's, which may be about another element.
	noReason = lazy.Regexp(`^(Job Array Began|Subjob (finished|failed|terminated))`)
)

// explainWait reads the state and the comment of a pending job, or of an array.
func (r record) explainWait(j *grid.Job) {
	j.Reason = amounts().ReplaceAllString(r.comment(), "")
	if noReason().MatchString(j.Reason) {
		j.Reason = ""
	}
	switch held := r.state() == "H"; {
	case held && strings.Contains(j.Reason, "too many failed attempts"):
		j.Obstacle, j.Diagnosis = grid.Hopeless, "PBS could not launch it, and holds it"
	case held && r.attributes["depend"] != "" && !strings.ContainsAny(r.attributes["Hold_Types"], "uo"): // the server will release it
	case held:
		j.Obstacle, j.Diagnosis = grid.Blocked, "it is held until someone runs qrls"
	case r.state() != "Q":
	case strings.HasPrefix(j.Reason, "Can Never Run"):
		j.Obstacle, j.Diagnosis = grid.Hopeless, "PBS can never meet what it asks for"
	case strings.Contains(j.Reason, "Queue not started"):
		j.Obstacle, j.Diagnosis = grid.Blocked, "its queue is out of service"
	}
}

// hindrances explains the waits that a job's record does not. Its functions ask the server, at most once.
type hindrances struct {
	user     string
	site     func() site
	nodesOut func() map[string]string
}

func (s *scheduler) hindrances(ctx context.Context, cluster string) hindrances {
	return hindrances{
		user: s.user,
		site: sync.OnceValue(func() site { return s.site(ctx, cluster) }),
		nodesOut: sync.OnceValue(func() map[string]string {
			argv := []string{"pbsnodes", "-l"}
			if cluster != "" {
				argv = append(argv, "-s", cluster)
			}
			result, _ := s.run(ctx, argv...) // where it fails or is missing, no node is known to be out
			return parseNodesOut(result.Stdout)
		}),
	}
}

// parseNodesOut returns the state of each node that is out of service.
func parseNodesOut(text string) map[string]string {
	states := map[string]string{}
	for _, m := range nodeIsOut().FindAllStringSubmatch(text, -1) {
		states[m[1]] = m[2]
	}
	return states
}

func (h hindrances) explain(jobs []grid.Job, records []record) {
	wholes := wholeRecords(records)
	for i, j := range jobs {
		if id, _ := parseID(j.ID); j.State == "Q" && j.Obstacle == grid.NoObstacle {
			h.explainQueued(&jobs[i], wholes[id.number])
		}
	}
}

func (h hindrances) explainQueued(j *grid.Job, r record) {
	// The scheduler's comment on a job whose node is out only speaks of a lack of resources.
	for _, m := range namedNode().FindAllStringSubmatch(r.attributes["Resource_List.select"], -1) {
		if state := h.nodesOut()[m[1]]; state != "" {
			j.Obstacle, j.Diagnosis = grid.Blocked, fmt.Sprintf("node %s is %s", m[1], state)
			return
		}
	}
	queue := r.attributes["queue"]
	if m := runLimit().FindStringSubmatch(j.Reason); m != nil {
		site, setting := h.site(), "max_run_res."+m[1]
		limit := tighter(site.server.limit(setting, h.user), site.queues[queue].limit(setting, h.user))
		if limit > 0 && r.size("Resource_List."+m[1]) > limit {
			j.Obstacle, j.Diagnosis = grid.Hopeless, fmt.Sprintf("by itself it asks for more %s than %s allows", m[1], setting)
		}
	}
	// A job becomes eligible, and so gets an etime, only in a queue that runs jobs.
	if j.Reason == "" && r.attributes["etime"] == "" && h.site().queues[queue].routes() {
		j.Reason = "it waits in the routing queue " + queue + " for a queue that has room for it"
		if open, bars := h.site().routesFor(queue, h.user, r.demand()); len(open) == 0 && len(bars) > 0 {
			j.Obstacle, j.Diagnosis = grid.Hopeless, "no queue can take it: "+strings.Join(bars, "; ")
		}
	}
}
