package slurm_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func aFailedSubmitThatWasAcceptedIsFoundByItsToken(t *testing.T, c cluster) {
	r := newRun(t, c)
	r.fault("sbatch", `real "$@" >/dev/null; `+timedOut)
	names := r.tasks("t", 4, "true", succeeds)
	r.start("--submit-arg=--hold") // so that no claim can show the jobs
	tasks := r.awaitState("queued", names...)
	r.awaitListings()
	for _, task := range tasks {
		c.Run(t, "scontrol", "release", task.JobID)
	}
	requireOneAttempt(t, r.finish())
	assert.Len(t, r.calls("sbatch"), 1)
}

func aSubmitAcceptedAfterTheFenceRunsNothing(t *testing.T, c cluster) {
	r := newRun(t, c)
	wait, open := r.gate()
	r.fault("sbatch", once+`cat >"$here/late.script"; printf '%s\0' "$@" >"$here/late.args"; `+timedOut)
	names := r.tasks("t", 3, wait, succeeds)
	r.start("--fault-retries=0")
	r.awaitStarted(names...)

	// Were the owner to cancel the late jobs in time, the fence would go untested.
	r.fault("scancel", "exit 0")
	args := strings.Split(strings.TrimSuffix(r.read("bin/late.args"), "\x00"), "\x00")
	late := c.Run(t, slices.Concat(r.Prefix, []string{"sbatch"}, args, []string{r.path("bin/late.script")})...)
	r.await("the late jobs to run and end", func() bool { return c.state(t, late) == "FAILED\nFAILED\nFAILED" })
	r.awaitListings()
	open()
	for _, task := range r.finish() {
		assert.Equal(t, 2, task.Attempts)
	}
}

func aHungSubmitRunsItsTasksOnce(t *testing.T, c cluster) {
	for name, first := range map[string]string{"before it is sent": "", "after it is accepted": `real "$@" >/dev/null; `} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRun(t, c)
			hang, _ := r.gate()
			r.fault("sbatch", once+first+hang)
			r.tasks("t", 4, "true", succeeds)
			r.start("--command-timeout=4s")
			r.finish()
		})
	}
}

func aHungCancelIsRepeated(t *testing.T, c cluster) {
	r := newRun(t, c)
	hang, _ := r.gate()
	r.fault("scancel", once+hang)
	r.task("t", forEver, isCancelled)
	r.start("--command-timeout=4s")
	r.awaitStarted("t")
	r.Run(t, 0, "cancel", "--workdir", r.workdir)
	r.finish()
	assert.Greater(t, len(r.calls("scancel")), 1)
}

func aBrokenListingFailsNoTask(t *testing.T, c cluster) {
	const denied = `echo 'squeue: error: Protocol authentication error' >&2; `
	for name, broken := range map[string]struct{ fault, says string }{
		"an error":               {denied + "exit 1", "Protocol authentication error"},
		"an error with status 0": {denied + headerOnly, "Protocol authentication error"},
		"empty":                  {"exit 0", "empty"},
		"cut off":                {`all=$(real "$@"); printf %s "${all:0:$(head -n 1 <<<"$all" | wc -c)+6}"; exit 0`, "cut off"},
		"hung":                   {forEver, "gave no answer"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRun(t, c)
			f := addFlight(r)
			f.start("--marker-timeout=1s", "--command-timeout=4s")
			r.fault("squeue", broken.fault)
			before := r.awaitDetail(broken.says, "running0", "running1", "queued")
			r.awaitCalls("squeue", 3)
			after := r.awaitDetail(broken.says, "running0", "running1", "queued")
			r.fault("squeue", "")
			for name, task := range f.finish() {
				assert.Equal(t, before[name].State, after[name].State, name)
				assert.Equal(t, before[name].JobID, task.JobID, name)
			}
		})
	}
}

// A listing that is cut between two lines cannot be told from a complete one.
func aListingThatLacksLiveJobsRunsNothingTwice(t *testing.T, c cluster) {
	r := newRun(t, c)
	f := addFlight(r)
	f.start("--fault-retries=100")
	r.fault("squeue", headerOnly)
	r.awaitDetail("waiting for its marker", "running0", "running1")
	r.awaitStatus("a second attempt", secondAttempt, "queued")
	r.fault("squeue", "")
	r.awaitListings()
	r.await("the fenced jobs to be cancelled", func() bool { return len(r.liveJobs()) == 3 })
	require.Equal(t, 1, f.finish()["running0"].Attempts)
}

func aTaskThatIsNeverListedIsLostUntilItsMarkerComes(t *testing.T, c cluster) {
	r := newRun(t, c)
	wait, open := r.gate()
	r.task("t", wait, fails("lost"))
	r.start("--marker-timeout=2s", "--retries=1")
	r.awaitStarted("t")
	r.fault("squeue", headerOnly)
	r.owner.Ends(1)
	r.verify(r.owner.Tasks())

	open()
	r.awaitNoJobs()
	r.want["t"] = succeeds
	r.start("--rerun-failed")
	requireOneAttempt(t, r.finish())
}
