package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/testkit/conformance"
	"github.com/gridexec/gridexec/internal/testkit/shim"
)

const sinfoOutput = `NODELIST|PARTITION|STATE|AVAIL_FEATURES|REASON
n1|main|allocated|fast|none
n2|main|reserved|big|none
n3|main|drained|fast,big,rare|bad disk
n3|small|drained|fast,big,rare|bad disk
n4|main|down*|(null)|Not responding
n4|small|down*|(null)|Not responding
n5|main|draining@|(null)|Reboot ASAP
n6|main|idle*|(null)|none
`

const nodesRequired = "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions"

func TestReasonsAreClassed(t *testing.T) {
	for obstacle, reasons := range map[grid.Obstacle]string{
		grid.Hopeless: "PartitionTimeLimit|PartitionNodeLimit|PartitionConfig|DependencyNeverSatisfied|QOSMaxWallDurationPerJobLimit|" +
			"QOSMaxGRESPerJob|AssocMaxMemPerNode|QOSMinCpuNotSatisfied|launch failed requeued held|launch_failed_requeued_held",
		grid.Blocked: "JobHeldUser|JobHeldAdmin|PartitionDown|job requeued in held state",
		grid.NoObstacle: "|Resources|Priority|Dependency|BeginTime|InvalidAccount|JobArrayTaskLimit|QOSMaxNodePerUserLimit|" +
			"QOSMaxJobsPerUserLimit|AssocMaxJobsLimit|AssocGrpCpuLimit|MaxNodePerAccount|OfTheFuture",
	} {
		for reason := range strings.SplitSeq(reasons, "|") {
			got, _ := wait{reason: reason, placement: placement{"", "main", 1}}.obstacle(nil)
			assert.Equal(t, obstacle, got, reason)
		}
	}
	got, _ := wait{reason: "PartitionTimeLimit", placement: placement{"", "main,short", 1}}.obstacle(nil)
	assert.Equal(t, grid.NoObstacle, got, "the other partition may take it")
}

func TestOnlyNodesOutOfServiceThatAJobNeedsBlockIt(t *testing.T) {
	nodes, err := parseNodes(sinfoOutput, "")
	require.NoError(t, err)
	const lists, drained, down = "ReqNodeNotAvail, UnavailableNodes:", "node n3 is drained (bad disk)", "node n4 is down (Not responding)"
	for _, c := range []struct {
		reason string
		placement
		want string
	}{
		{lists + "n1", placement{"n1", "main", 1}, ""},
		{lists + "n[1,3-4]", placement{"n1", "main", 1}, ""},
		{"ReqNodeNotAvail, May be reserved for other job", placement{"n2", "main", 1}, ""},
		{lists + "n5", placement{"n5", "main", 1}, ""},
		{lists + "n6", placement{"n6", "main", 1}, ""},
		{lists + "n[3-4]", placement{"", "main", 1}, ""},
		{lists + "n[3-4]", placement{"", "small,main", 4}, ""},
		{lists + "n3", placement{"n[1,3]", "main", 1}, ""},
		{lists + "n9", placement{"n9", "hidden", 1}, ""},
		{lists + "n3", placement{"n3", "main", 1}, drained},
		{lists + "n3", placement{"n[1,3]", "main", 2}, drained},
		{"ReqNodeNotAvail, May be reserved for other job", placement{"n4", "main", 1}, down},
		{"Priority", placement{"n4", "main", 1}, down},
		{nodesRequired, placement{"", "small", 1}, "too few nodes of the partition small are in service: " + drained + ", " + down},
		{lists + "n4", placement{"", "main", 5}, "too few nodes of the partition main are in service: " + down},
	} {
		obstacle, diagnosis := wait{reason: c.reason, placement: c.placement}.obstacle(func() map[string][]node { return nodes })
		assert.Equal(t, c.want, diagnosis, "%+v", c)
		assert.Equal(t, c.want != "", obstacle == grid.Blocked, "%+v", c)
	}
}

func TestAFeatureThatOnlyNodesOutOfServiceHaveBlocksAJob(t *testing.T) {
	nodes, err := parseNodes(sinfoOutput, "")
	require.NoError(t, err)
	for constraint, blocked := range map[string]bool{
		"rare": true, "fast&big": true, "fast,big": true, "rare|absent": true,
		"fast": false, "rare|big": false, "absent": false, "rare*1&fast": false, "[rare|big]": false, "rare&fast|big": false,
	} {
		w := wait{reason: nodesRequired, constraint: constraint, placement: placement{"", "main", 1}}
		obstacle, diagnosis := w.obstacle(func() map[string][]node { return nodes })
		assert.Equal(t, blocked, obstacle == grid.Blocked, constraint)
		if blocked {
			assert.Contains(t, diagnosis, "with the features "+constraint+" are in service: node n3 is drained (bad disk)")
		}
	}
}

func TestNodesAreAskedAboutOnceAndOnlyWhenAReasonNeedsIt(t *testing.T) {
	sh := newShims(t)
	s := open(t)
	list := func(sinfo string, waits ...string) (jobs []grid.Job, calls int) {
		text := listing()
		for i, w := range waits {
			text += fmt.Sprintf("%d|PENDING|0|0||%s%st-%[1]d%[3]s\n", i+1, w, nameMark)
		}
		sh.set("squeue", printing(text))
		sh.set("sinfo", sinfo)
		before := len(sh.calls("sinfo"))
		jobs, err := s.List(t.Context(), "t-", nil)
		require.NoError(t, err)
		require.Len(t, jobs, len(waits))
		return jobs, len(sh.calls("sinfo")) - before
	}
	const pinned, free = "n3|main|1|ReqNodeNotAvail, UnavailableNodes:n3", "|main|1|ReqNodeNotAvail, UnavailableNodes:n[3-4]"
	_, calls := list(printing(sinfoOutput), "|main|1|Resources", "n3|main|1|JobHeldUser")
	assert.Zero(t, calls)

	jobs, calls := list(printing(sinfoOutput), pinned, free)
	assert.Equal(t, 1, calls)
	assert.Equal(t, grid.Blocked, jobs[0].Obstacle)
	assert.Equal(t, grid.NoObstacle, jobs[1].Obstacle)
	assert.Equal(t, "ReqNodeNotAvail, UnavailableNodes", jobs[1].Reason)

	for _, spoilt := range []string{failing("no answer"), "", printing(strings.TrimSpace(sinfoOutput)), printing(sinfoOutput + "n7|ma\n")} {
		jobs, calls = list(spoilt, pinned, free)
		assert.Equal(t, 1, calls)
		assert.Equal(t, grid.NoObstacle, jobs[0].Obstacle, spoilt)
	}
}

func TestALimitForOneUserIsHopelessOnlyIfNoJobOfTheirsUsesIt(t *testing.T) {
	sh := newShims(t)
	s := open(t)
	for other, want := range map[string]grid.Obstacle{
		"PENDING|0|0|": grid.Hopeless, "CANCELLED|0|0|": grid.Hopeless, "RUNNING|0|0|n1": grid.NoObstacle, "COMPLETED|0|0|n1": grid.NoObstacle,
	} {
		sh.set("squeue", printing(listing()+fmt.Sprintf(
			"1|PENDING|0|0|||main|1|QOSMaxGRESPerUser%st-1%[1]s\n2|%s||main|1|None%[1]sanother%[1]s\n", nameMark, other)))
		jobs, err := s.List(t.Context(), "t-", nil)
		require.NoError(t, err)
		require.Len(t, jobs, 1)
		assert.Equal(t, want, jobs[0].Obstacle, other)
	}
}

func TestHostListsAreExpanded(t *testing.T) {
	for list, want := range map[string]string{
		"n1": "n1", "a,b.c": "a b.c", "n[1-3,7],m2": "n1 n2 n3 n7 m2", "g[08-10]-ib": "g08-ib g09-ib g10-ib", "r[1-2]n[3,5]": "r1n3 r1n5 r2n3 r2n5",
	} {
		assert.Equal(t, strings.Fields(want), expandHosts(list))
		assert.Equal(t, strings.Fields(want)[0], firstHost(list))
	}
	for _, list := range []string{"", "n[1-", "n[3-1]", "n[a]", "n[1-2,...]", "a b"} {
		assert.Empty(t, expandHosts(list), list)
	}
}

func TestAvoidedHostsJoinTheUsersOwn(t *testing.T) {
	for args, last := range map[string]string{
		"": "--exclude=a,b", "-x n[1-2]": "--exclude=n[1-2],a,b", "--exclude=/file": "--exclude=/file", "-wa": "-wa", "--nodefile=f": "--nodefile=f",
	} {
		r := grid.Request{Count: 1, Avoid: []string{"b", "a"}, Resources: grid.Resources{SubmitArgs: strings.Fields(args)}}
		given, err := parseSubmitArgs(r.Resources.SubmitArgs)
		require.NoError(t, err)
		sent := sbatchArgs(r, given, grid.MemoryPerJob)
		assert.Equal(t, last, sent[len(sent)-1])
	}
}

func TestAFrontForSbatchIsLeftToRetry(t *testing.T) {
	newShims(t).set("sbatch", "echo 'sbatch: error: Slurm temporarily unable to accept job, sleeping and retrying' >&2; sleep 0.1; echo 7")
	assert.Equal(t, grid.Accepted, open(t).Submit(t.Context(), request(1)).Outcome)
}

func TestAnSbatchThatWouldRetryIsStopped(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows which program a process runs")
	}
	sh := newShims(t)
	bash, err := os.ReadFile("/bin/bash")
	require.NoError(t, err)
	program := filepath.Join(t.TempDir(), "sbatch")
	shim.WriteProgram(t, program, bash)
	sh.set("sbatch", "exec "+program+` -c 'echo "sbatch: error: Slurm job queue full, sleeping and retrying" >&2; sleep 2; echo 7'`)
	f := conformance.NewFixture(t, open(t))
	f.Await("a refusal", func() bool { // on a slow machine it is left to retry
		receipt := f.Scheduler.Submit(t.Context(), request(8))
		return receipt.Outcome == grid.RefusedForNow && receipt.MaxCount == 4
	})
}
