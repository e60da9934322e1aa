package slurm

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/lazy"
)

// placement is where a job asks to run, as squeue prints it.
type placement struct {
	nodes, partitions string
	count             int // the fewest nodes that would do
}

type reasonClass struct {
	pattern   lazy.Pattern
	obstacle  grid.Obstacle
	diagnosis string
	// ofPartition says that the reason may hold in only one of a job's partitions.
	ofPartition bool
}

// reasonClasses lacks InvalidAccount, which Slurm also shows in passing for jobs that then run.
var reasonClasses = []reasonClass{
	{lazy.Regexp(`^DependencyNeverSatisfied`), grid.Hopeless, "a job that it depends on did not end as required", false},
	{lazy.Regexp(`(?i)launch.fail|^JobHoldMaxRequeue`), grid.Hopeless, "Slurm could not launch it, and holds it", false},
	{lazy.Regexp(`^JobHeld|requeued.(in.)?held|^ReservationDeleted`), grid.Blocked, "it is held until someone runs scontrol release", false},
	{lazy.Regexp(`^PartitionTimeLimit`), grid.Hopeless, "it asks for more time than its partition allows", true},
	{lazy.Regexp(`^PartitionNodeLimit`), grid.Hopeless, "it asks for a number of nodes that its partition does not allow", true},
	{lazy.Regexp(`^(PartitionConfig|BadConstraints|MaxMemPerLimit)`), grid.Hopeless, "its partition cannot give what it asks for", true},
	{lazy.Regexp(`^(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?$`), grid.Hopeless, "it asks for more than its QOS or account allows one job", true},
	{lazy.Regexp(`^QOSMin`), grid.Hopeless, "it asks for less than its QOS requires", true},
	{lazy.Regexp(`^(QOS|Account)NotAllowed|(QOS|account) not permitted`), grid.Hopeless, "its partition does not admit its QOS or account", true},
	{lazy.Regexp(`^Partition(Down|Inactive)`), grid.Blocked, "its partition is out of service", true},
}

var (
	heldStates  = []string{"REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
	blamesNodes = lazy.Regexp(`^(ReqNodeNotAvail|NodeDown|Nodes.required.for.job.are)`)
	// ofOneUser matches a QOS's limits on what one user's running jobs may hold together.
	ofOneUser     = lazy.Regexp(`^QOSMax(Cpu|Memory|GRES|Billing|License)PerUser`)
	awaitsItsTurn = lazy.Regexp(`^(Resources|Priority)$`)
)

const unavailable = "UnavailableNodes:"

// wait is all that an obstacle depends on. The elements of an array share it.
type wait struct {
	cluster, state, reason, constraint string
	placement
	// userIsIdle says that no listed job of the user's has run. One that has just ended may still be the cause of a reason.
	userIsIdle bool
}

func (r row) hasRun() bool { return r.Phase != grid.Pending && r.Phase != grid.Ended || r.Host != "" }

// explainWaits sets the obstacles of pending jobs. It asks about the nodes at most once.
func (s *scheduler) explainWaits(ctx context.Context, cluster string, rows []row, userIsIdle bool) {
	nodes := sync.OnceValue(func() map[string][]node { return s.nodes(ctx, cluster) })
	known := map[wait]grid.Job{}
	for i, r := range rows {
		if r.Phase != grid.Pending || r.State == "CONFIGURING" {
			continue
		}
		w := wait{r.Cluster, r.State, r.Reason, r.constraint, r.placement, userIsIdle}
		j, seen := known[w]
		if !seen {
			j.Obstacle, j.Diagnosis = w.obstacle(nodes)
			known[w] = j
		}
		rows[i].Obstacle, rows[i].Diagnosis = j.Obstacle, j.Diagnosis
		// For a job that names no node, the list changes whenever any node of the partition does.
		if words, _, lists := strings.Cut(r.Reason, unavailable); lists && r.nodes == "" {
			rows[i].Reason = words + strings.TrimSuffix(unavailable, ":")
		}
	}
}

func (w wait) obstacle(nodes func() map[string][]node) (grid.Obstacle, string) {
	for _, class := range reasonClasses {
		if class.pattern().MatchString(w.reason) && (!class.ofPartition || !strings.Contains(w.partitions, ",")) {
			return class.obstacle, class.diagnosis
		}
	}
	if w.userIsIdle && ofOneUser().MatchString(w.reason) && !strings.Contains(w.partitions, ",") {
		return grid.Hopeless, "by itself it asks for more than its QOS allows one user"
	}
	if slices.Contains(heldStates, w.state) {
		return grid.Blocked, "it is held until someone runs scontrol release"
	}
	// Behind another job, one that names a drained node can be shown as merely waiting.
	if blamesNodes().MatchString(w.reason) || w.nodes != "" && awaitsItsTurn().MatchString(w.reason) {
		if diagnosis := w.missingNodes(nodes()[w.cluster]); diagnosis != "" {
			return grid.Blocked, diagnosis
		}
	}
	return grid.NoObstacle, ""
}
