package pbs

import (
	"fmt"
	"strings"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/internal/lazy"
)

var (
	// amounts are those requested, available and in total. The last two keep changing.
	amounts   = lazy.Regexp(` *\(R: [^()]* A: [^()]*\)`)
	nodeIsOut = lazy.Regexp(`Node is in an ineligible state: .*?\b(down|offline|state-unknown|stale)\b`)
	namedNode = lazy.Regexp(`(?:^|:)(?:host|vnode)=([^:]+)`)
)

// explainWait reads the state and the comment of a pending job, or of an array.
func (r record) explainWait(j *grid.Job) {
	j.Reason = amounts.ReplaceAllString(r.comment(), "")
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
	default:
		// The comment tells of one node that was tried, and others may serve a job that names none.
		if m, nodes := nodeIsOut.FindStringSubmatch(j.Reason), r.namedNodes(); m != nil && len(nodes) == 1 {
			j.Obstacle, j.Diagnosis = grid.Blocked, fmt.Sprintf("node %s is %s", nodes[0], m[1])
		} else if m != nil && nodes != nil {
			j.Obstacle, j.Diagnosis = grid.Blocked, fmt.Sprintf("one of the nodes that it names is %s: %s", m[1], backend.FirstFew(nodes))
		}
	}
}

// namedNodes is empty unless each chunk of the job names its node.
func (r record) namedNodes() (nodes []string) {
	for chunk := range strings.SplitSeq(r.attributes["Resource_List.select"], "+") {
		m := namedNode.FindStringSubmatch(chunk)
		if m == nil {
			return nil
		}
		nodes = append(nodes, m[1])
	}
	return nodes
}
