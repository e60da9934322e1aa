package slurm_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/internal/testkit/e2e"
	"github.com/gridexec/gridexec/internal/testkit/lab"
)

// The tolerances are for each job, and not shares of a total, since what causes them does not grow with a job's length.
const (
	// sacct counts whole seconds, as do the test's own notes of when a job's commands began and ended.
	mostSecondsRounded = 2
	// An attempt with no marker is timed by listings, which are further apart on a busy machine.
	mostSecondsUnseen = 10
	// sacct's CPU time includes that of the wrapper or the worker, and of Slurm's own process in the job.
	mostCPUSecondsUnder = 0.5
	// Both sides round CPU time.
	mostCPUSecondsOver = 0.05
)

// spent is in seconds.
type spent struct{ cpuAsked, cpuUsed, gpuAsked float64 }

// billed is what sacct says of some jobs. cpus and gpus are the sums of their allocations.
type billed struct {
	spent
	// outside is the part of spent before the jobs' first commands and after their last, which no marker shows.
	outside          spent
	jobs, cpus, gpus float64
}

// TestTheCostAgreesWithSacct gives each kind of job its own account and queue, so that no error can make up for another.
func TestTheCostAgreesWithSacct(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.SlurmOptions{Accounting: true, Nodes: 1, Set: []string{
		"GresTypes=gpu", "AccountingStorageTRES=gres/gpu",
		"KillWait=100", // a cancelled task has no CPU time unless its wrapper lives to write the marker
	}})
	const accounts = "single,retried,cancelled,killed,worker,bash"
	c.Run(t, "sacctmgr", "-i", "add", "account", accounts)
	c.Run(t, "sacctmgr", "-i", "add", "user", lab.AccountedUser, "Account="+accounts)
	c.addGPUs(t) // the controller also reads the accounts as it starts again
	c.Run(t, "scontrol", "create", "PartitionName=other", "Nodes=n1")
	const (
		// work notes when its job first ran a command, and uses CPU time that does not depend on the machine's load.
		work  = `date +%s >>noted.$SLURM_JOB_ID; (ulimit -St 1; trap exit XCPU; while :; do :; done); `
		note  = `; date +%s >>noted.$SLURM_JOB_ID`
		short = work + "sleep 1" + note
		long  = work + "sleep 10" + note
	)
	r := newRun(t, c)
	add := func(account, queue, name, text string, want outcome) e2e.Line {
		line := r.task(name, text, want)
		line["account"], line["queue"], line["cpus"] = account, queue, 2
		return line
	}
	add("single", "main", "plain", long, succeeds)
	add("single", "other", "gpus", long, succeeds)["gpus"] = 2
	add("retried", "main", "retried", long+"; "+firstTime("exit 3"), succeedsAgain)["retries"] = 1
	add("cancelled", "main", "cancelled", long+"; touch cancellable; "+forEver, isCancelled)
	add("killed", "main", "killed", long+"; "+killWrapper, fails("signal"))
	r.start()

	// In each pack, two slots of three stand idle for most of the time.
	packs := map[string]*run{"worker": newRun(t, c), "bash": newRun(t, c)}
	for account, p := range packs {
		p.task("long", long, succeeds)
		p.tasks("short", 3, short, succeeds)
		flags := []string{"--pack=4", "--pack-slots=3", "--cpus=2", "--queue=main", "--account=" + account}
		if account == "bash" {
			p.start(append(flags, "--kill-idle=1h")...) // the worker leaves that rule to bash
		} else {
			p.start(append(flags, "--gpus=1")...)
		}
	}

	r.await("the task to cancel", func() bool { _, err := os.Stat(r.path("cancellable")); return err == nil })
	began := time.Now()
	r.Run(t, 0, "cancel", "--workdir", r.workdir, "cancelled")
	cancelTook := time.Since(began).Seconds()
	ours := map[string]spent{}
	runs := []*run{r, packs["worker"], packs["bash"]}
	for _, each := range runs {
		each.finish()
		each.addCost(ours)
	}
	assert.Contains(t, r.owner.Errors(), "Retried: 1 task, after 1 attempt failed (1 exit)")
	assert.Contains(t, r.owner.Errors(), "account single, queue other")

	theirs := c.billed(t, runs)
	require.Len(t, theirs, 7)
	require.Len(t, ours, len(theirs))
	for key, want := range theirs {
		got := ours[key]
		t.Logf("%-14s seconds, ours/sacct's: CPU asked %.1f/%.0f, CPU used %.2f/%.2f, GPU asked %.1f/%.0f",
			key, got.cpuAsked, want.cpuAsked, got.cpuUsed, want.cpuUsed, got.gpuAsked, want.gpuAsked)
		within := func(what string, got, least, most float64) {
			assert.True(t, least <= got && got <= most, "%s, %s: %.2f is not from %.2f to %.2f", key, what, got, least, most)
		}
		slack := float64(mostSecondsRounded)
		if key == "killed main" {
			slack = mostSecondsUnseen
		}
		over := slack
		if key == "cancelled main" {
			over += cancelTook // for sacct the job ends as it is cancelled, and for its marker once the signal has come
		}
		within("CPU asked", got.cpuAsked, want.cpuAsked-want.outside.cpuAsked-slack*want.cpus, want.cpuAsked+over*want.cpus)
		within("GPU asked", got.gpuAsked, want.gpuAsked-want.outside.gpuAsked-slack*want.gpus, want.gpuAsked+slack*want.gpus)
		if key == "killed main" {
			assert.Positive(t, got.cpuAsked)
			assert.Zero(t, got.cpuUsed, "only a marker gives the CPU time")
			assert.Contains(t, r.owner.Errors(), "CPU time may be missing for")
			continue
		}
		within("CPU used", got.cpuUsed, want.cpuUsed-mostCPUSecondsUnder*want.jobs, want.cpuUsed+mostCPUSecondsOver*want.jobs)
	}
	assert.Positive(t, theirs["single other"].gpuAsked)
	assert.InDelta(t, 3, theirs["worker main"].gpus, 0, "one job, with a GPU for each slot")
	assert.InDelta(t, 6, theirs["bash main"].cpus, 0, "one job, with two CPUs for each slot")
}

// addGPUs gives the node some that no task opens. Slurm wants a device file for each.
func (c cluster) addGPUs(t *testing.T) {
	conf := filepath.Join(c.Dir, "slurm.conf")
	text, err := os.ReadFile(conf)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(conf, []byte(strings.Replace(string(text), "NodeName=n1 ", "NodeName=n1 Gres=gpu:5 ", 1)), 0o644))
	var devices strings.Builder
	for _, name := range strings.Fields("null zero full random urandom") {
		devices.WriteString("Name=gpu File=/dev/" + name + "\n")
	}
	require.NoError(t, os.WriteFile(filepath.Join(c.Dir, "gres.conf"), []byte(devices.String()), 0o644))
	for _, daemon := range []string{"n1", "slurmctld"} {
		c.Stop(t, daemon)
	}
	for _, daemon := range []string{"slurmctld", "n1"} {
		c.Start(t, daemon)
	}
	e2e.Await(t, "the node with its GPUs", func() bool { return c.Run(t, "sinfo", "--noheader", "--format=%t %G") == "idle gpu:5" })
}

// addCost adds what the run's report says, by account and queue.
func (r *run) addCost(to map[string]spent) {
	var report struct {
		Charges []struct {
			Account, Queue string
			CPUAsked       float64 `json:"cpu_hours_asked"`
			CPUUsed        float64 `json:"cpu_hours_used"`
			GPUAsked       float64 `json:"gpu_hours_asked"`
		} `json:"by_account_and_queue"`
	}
	require.NoError(r.t, json.Unmarshal([]byte(r.Run(r.t, 0, "report", "--cost", "--format=json", "--workdir", r.workdir).Output()), &report))
	for _, c := range report.Charges {
		to[c.Account+" "+c.Queue] = spent{c.CPUAsked * 3600, c.CPUUsed * 3600, c.GPUAsked * 3600}
	}
}

var allocatedGPUs = regexp.MustCompile(`gres/gpu=(\d+)`)

// billed adds up every job of the cluster by account and queue, once accounting has them all as ended.
func (c cluster) billed(t *testing.T, runs []*run) map[string]billed {
	sacct := func(args ...string) string {
		return c.Run(t, append([]string{"env", "SLURM_TIME_FORMAT=%s", "sacct", "--allusers", "--noheader", "--parsable2", "--starttime=now-1hours"}, args...)...)
	}
	e2e.Await(t, "accounting to have every end", func() bool { return !strings.Contains(sacct("--format=End"), "Unknown") })
	number := func(text string) float64 {
		n, err := strconv.ParseFloat(text, 64)
		require.NoError(t, err)
		return n
	}
	all := map[string]billed{}
	// With --allocations, sacct would leave out the CPU time, which it takes from a job's steps.
	for line := range strings.Lines(sacct("--format=JobIDRaw,Account,Partition,ElapsedRaw,AllocCPUS,CPUTimeRAW,TotalCPU,AllocTRES")) {
		f := strings.Split(line, "|")
		if strings.Contains(f[0], ".") {
			continue
		}
		cpus, gpus, noted := number(f[4]), 0.0, ""
		if m := allocatedGPUs.FindStringSubmatch(f[7]); m != nil {
			gpus = number(m[1])
		}
		for _, r := range runs {
			noted += r.read("noted." + f[0])
		}
		require.NotEmpty(t, noted, "a job that ran no command: %s", line)
		times := strings.Fields(noted)
		outside := number(f[3]) - (number(times[len(times)-1]) - number(times[0]))
		minutes, seconds, _ := strings.Cut(f[6], ":")

		b := all[f[1]+" "+f[2]]
		b.jobs, b.cpus, b.gpus = b.jobs+1, b.cpus+cpus, b.gpus+gpus
		b.spent = spent{b.cpuAsked + number(f[5]), b.cpuUsed + 60*number(minutes) + number(seconds), b.gpuAsked + gpus*number(f[3])}
		b.outside = spent{cpuAsked: b.outside.cpuAsked + cpus*outside, gpuAsked: b.outside.gpuAsked + gpus*outside}
		all[f[1]+" "+f[2]] = b
	}
	return all
}
