package slurm_test

import (
	"flag"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/internal/testkit/lab"
)

var steeredTasks = flag.Int("steered-tasks", 100, "the size of the run that is steered")

// TestSteering has only two free CPUs while it steers, so that most of the run's jobs are pending.
func TestSteering(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.SlurmOptions{Nodes: 1, CPUs: 24})
	r := newRun(t, c)
	other := r.otherJob("--cpus-per-task=22", "--mem=10M")
	firstTwo, openFirstTwo := r.gate()
	rest, openRest := r.gate()
	wait := "case $GRIDEXEC_TASK in t0 | t1) " + firstTwo + " ;; *) " + rest + " ;; esac"
	names := r.tasks("t", *steeredTasks, `echo "$GRIDEXEC_TASK $SLURM_MEM_PER_NODE $GRIDEXEC_ATTEMPT" >>order; `+wait, succeeds)
	flags := []string{"--queue-size=20", "--mem=50M", "--label=align"}
	steer := func(status int, args ...string) string {
		return r.Run(t, status, append(args, "--workdir", r.workdir)...).Errors()
	}
	// Each change is seen in Slurm's own queue, and again after the owner has been killed and the same command given.
	takesEffect := func(what string, pending int, memory string) {
		for range 2 {
			r.await(what, func() bool {
				lines := strings.Fields(c.Run(t, "squeue", "--noheader", "--array", "--states=pending", "--format=%m"))
				return slices.Equal(lines, slices.Repeat([]string{memory}, pending))
			})
			r.killOwner()
			r.start(flags...)
			r.await("the new owner", func() bool { return !strings.Contains(steer(0, "status"), "no live owner") })
		}
	}
	r.await("the other job", func() bool { return c.state(t, other) == "RUNNING" })
	r.start(flags...)
	r.awaitStarted(names[:2]...)
	assert.Regexp(t, "(?m)^align", c.Run(t, "squeue", "--noheader", "--format=%.8j"))

	steer(0, "set", "--queue-size=5")
	takesEffect("a shorter queue", 3, "50M")
	steer(0, "set", "--queue-size=30")
	takesEffect("a longer queue", 28, "50M")
	assert.Contains(t, steer(2, "set", "--queue-size=3", "--queue=nosuch"), "invalid partition")
	assert.Contains(t, steer(2, "set", "--mem=900T"), "nothing was changed")
	assert.Contains(t, steer(2, "set", "--mem=20M", "--submit-arg=--mem=0"), `"--mem=0", which would win`)
	r.killOwner()
	jobs := func() []string { return strings.Fields(c.Run(t, "squeue", "--noheader", "--array", "--format=%i")) }
	sent := jobs()
	changed := r.Run(t, 0, "set", "--mem=80M", "--submit-arg=--comment=new", "--workdir", r.workdir)
	assert.Contains(t, changed.Output(), "any earlier --submit-arg is replaced")
	assert.Subset(t, jobs(), sent, "with no owner, the jobs are left alone")
	r.start(flags...)
	takesEffect("more memory", 28, "80M")
	steer(0, "pause")
	takesEffect("the pause", 0, "")
	steer(0, "unpause")
	takesEffect("the end of the pause", 28, "80M")

	last := names[len(names)-1]
	steer(0, "set", "--priority=1", last)
	r.await("the last task to be first in the queue", func() bool {
		job := r.Status(t, r.workdir)[last].JobID
		return job != "" && strings.HasPrefix(c.Run(t, "squeue", "--noheader", "--array", "--states=pending", "--sort=-p,i", "--format=%i")+"\n", job+"\n")
	})
	takesEffect("the priority", 28, "80M")
	openFirstTwo()
	r.await("the next two tasks", func() bool { return strings.Count(r.read("order"), "\n") >= 4 })
	openRest()
	c.Run(t, "scancel", other)
	for done := 100; done < len(names); done += 100 {
		r.await("more tasks", func() bool { return strings.Count(r.read("order"), "\n") >= done })
	}
	r.finish()
	order := strings.Split(strings.TrimSpace(r.read("order")), "\n")
	require.Len(t, order, len(names))
	assert.Contains(t, order[2:4], last+" 80 1")
	for i, line := range order {
		assert.True(t, strings.HasSuffix(line, " "+strconv.Itoa(50+30*min(i/2, 1))+" 1"), line)
	}
}

func TestANodeThatKeepsFailingTasksIsAvoidedByLaterOwners(t *testing.T) {
	t.Parallel()
	r := newRun(t, newCluster(t, lab.SlurmOptions{Nodes: 2, CPUs: 8}))
	const failsOnOneNode = "[[ $SLURMD_NODENAME != n1 ]]"
	// Each waits for all, so both nodes are filled.
	r.tasks("first", 16, "until (($(wc -l <starts) >= 16)); do sleep 0.1; done; "+failsOnOneNode, succeeds)
	r.start()
	r.owner.Ends(1)
	later := r.tasks("later", 16, failsOnOneNode, succeeds)
	r.start()
	r.owner.Ends(1)
	assert.Contains(t, r.owner.Errors(), "jobs are kept from the host n1")
	for _, name := range later {
		assert.Equal(t, "succeeded", r.owner.Tasks()[name].State, name)
	}
}
