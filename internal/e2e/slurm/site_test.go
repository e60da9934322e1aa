package slurm_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/internal/testkit/lab"
)

func TestABatchOverMaxArraySizeGoesInSeveralArrays(t *testing.T) {
	t.Parallel()
	r := newRun(t, newCluster(t, lab.SlurmOptions{Nodes: 1, CPUs: 8, Set: []string{"MaxArraySize=11"}}))
	r.tasks("t", 100, "true", succeeds)
	r.start()
	for _, task := range r.finish() {
		if _, text, isElement := strings.Cut(task.JobID, "_"); isElement {
			index, err := strconv.Atoi(text)
			require.NoError(t, err)
			assert.Less(t, index, 11)
		}
	}
	assert.LessOrEqual(t, len(r.calls("sbatch")), 12)
}

func aSubmitLimitIsWaitedOut(t *testing.T, c cluster) {
	r := newRun(t, c)
	wait, open := r.gate()
	r.tasks("t", 50, wait, succeeds)
	r.start("--account=capped")
	r.awaitStarted("t0")
	assert.Equal(t, "waiting", r.awaitDetail("AssocMaxSubmitJobLimit", "t49")["t49"].State)
	open()
	requireOneAttempt(t, r.finish())
}

func aPackOverTheLimitForOneUserShrinks(t *testing.T, c cluster) {
	const user = "bin" // who has no other jobs that could be filling the limit
	c.Run(t, "sacctmgr", "-i", "add", "qos", "narrow", "MaxTRESPerUser=cpu=2")
	c.AddAccount(t, user, "narrow", "QOS=narrow")
	r := newRunAs(t, c, user)
	r.tasks("t", 8, "true", succeeds)
	r.start("--pack=8", "--pack-slots=4", "--cpus=1", "--fault-retries=0")
	r.finish()
	assert.Contains(t, r.owner.Errors(), "more than its QOS allows one user")
}

func aLimitThatNeverClearsIsRefused(t *testing.T, c cluster) {
	const policy = `echo "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy` +
		` (job submit limit, user's size and/or time limits)" >&2; exit 1`
	for name, first := range map[string]string{
		"named":   "echo 'sbatch: error: QOSMaxWallDurationPerJobLimit' >&2; ",
		"unnamed": "",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRunAs(t, c, "daemon") // who has no other jobs that could be filling a limit
			r.fault("sbatch", first+policy)
			r.tasks("t", 200, "true", isRefused)
			r.start()
			assert.Contains(t, r.finish()["t199"].Detail, "violates accounting/QOS policy")
			assert.LessOrEqual(t, len(r.calls("sbatch")), 10)
		})
	}
}

func jobsBehindABusyNodeAllRun(t *testing.T, c cluster) {
	r := newRun(t, c)
	busy := r.otherJob("--partition=lone", "--exclusive")
	r.await("the node to be busy", func() bool { return c.state(t, busy) == "RUNNING" })
	names := r.tasks("t", 3, "true", succeeds)
	r.start("--queue=lone", "--submit-arg=--nodelist=n4", "--submit-arg=--exclusive", "--marker-timeout=1s")
	r.awaitDetail("PENDING (Re", names...) // Resources or ReqNodeNotAvail
	r.awaitListings()
	c.Run(t, "scancel", busy)
	requireOneAttempt(t, r.finish())
}

func aHiddenPartitionsJobsAreAlive(t *testing.T, c cluster) {
	r := newRun(t, c)
	f := addFlight(r)
	f.start("--queue=unseen", "--marker-timeout=1s")
	r.awaitListings()
	require.Empty(t, c.Run(t, append(r.Prefix, "sh", "-c", "squeue --me --noheader --format=%P | sed -n /unseen/p")...))
	requireOneAttempt(t, f.finish())
}

func theUsersSlurmVariablesChangeNothing(t *testing.T, c cluster) {
	r := newRun(t, c)
	r.Env = append(r.Env, "SQUEUE_FORMAT=%j", "SQUEUE_FORMAT2=Name", "SQUEUE_PARTITION=lone", "SCANCEL_STATE=PENDING",
		"SBATCH_PARTITION=nowhere", "SBATCH_EXPORT=NONE", "SBATCH_WAIT=1", "SBATCH_ARRAY_INX=3-4", "MINE=kept")
	r.task("env", `[ "$MINE $SLURM_JOB_PARTITION" = "kept main" ]`, succeeds)
	r.task("unwanted", forEver, isCancelled)
	f := addFlight(r)
	f.start("--queue=main", "--marker-timeout=1s")
	r.awaitStarted("unwanted")
	r.awaitListings()
	r.Run(t, 0, "cancel", "--workdir", r.workdir, "unwanted")
	requireOneAttempt(t, f.finish())
}

func memoryCanBeAskedForByCPU(t *testing.T, c cluster) {
	r := newRun(t, c)
	r.fault("sbatch", `if [[ " $*" == *' --mem='* ]]; then
		echo 'sbatch: error: --mem is not allowed here; use --mem-per-cpu' >&2
		echo 'sbatch: error: Batch job submission failed: Unspecified error' >&2
		exit 1
	fi`)
	r.task("t", `[ "$SLURM_MEM_PER_CPU" = 300 ]`, isRefused)
	r.start("--mem=600M", "--cpus=2")
	assert.Contains(t, r.finish()["t"].Detail, "--mem is not allowed here")
	r.want["t"] = succeeds
	r.start("--mem=600M", "--cpus=2", "--mem-mode=cpu", "--rerun-failed")
	r.finish()
}

func anOldSqueueIsUnderstood(t *testing.T, c cluster) {
	r := newRun(t, c)
	r.fault("squeue", `for word; do
		case $word in
		--me | --only-job-state | --json) echo "squeue: unrecognized option '$word'" >&2; exit 1 ;;
		--Format=*:\|*) echo "squeue: error: Invalid job format specification: $word" >&2; exit 1 ;;
		--states=all) ;;
		--states=*) echo "squeue: error: Invalid job state specified: ${word#*=}" >&2; exit 1 ;;
		esac
	done`)
	f := addFlight(r)
	f.start("--marker-timeout=1s")
	r.awaitListings()
	requireOneAttempt(t, f.finish())
}

func jobsOnAnotherClusterAreFollowedThere(t *testing.T, c cluster) {
	// unlessThere makes a command do something else when it is not sent to the other cluster.
	unlessThere := func(text string) string {
		return `[[ $1 == --clusters=other ]] || { ` + text + "; }; shift; "
	}
	r := newRun(t, c)
	r.fault("sbatch", `id=$(real "$@") && echo "$id;other"; exit`)
	r.fault("squeue", unlessThere(headerOnly)+"echo 'CLUSTER: other'; "+forgetful)
	r.fault("sacct", unlessThere("exit 0")+`real "$@" | sed 's/|lab|/|other|/'; exit`)
	r.fault("scancel", unlessThere("exit 0"))
	wait, open := r.gate()
	r.task("killed", wait+"; "+killWrapper, fails("signal"))
	r.task("unwanted", forEver, isCancelled)
	f := addFlight(r)
	f.start()
	r.awaitStarted("killed", "unwanted")
	r.killOwner() // the cluster's name must outlive the owner
	r.start()
	r.awaitListings()
	open()
	r.Run(t, 0, "cancel", "--workdir", r.workdir, "unwanted")
	requireOneAttempt(t, f.finish())
	assert.Len(t, r.calls("sbatch"), 2)
}

func whereArraysAreBannedJobsGoSingly(t *testing.T, c cluster) {
	r := newRun(t, c)
	r.fault("sbatch", `if [[ $* == *--array* ]]; then
		printf 'sbatch: error: %s\n' 'one job at a time, please' 'Batch job submission failed: Unspecified error' >&2; exit 1
	fi`)
	r.tasks("t", 6, "true", succeeds)
	r.start()
	requireOneAttempt(t, r.finish())
	assert.Len(t, r.calls("sbatch"), 6+2)
}
