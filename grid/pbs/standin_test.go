package pbs_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/pbs"
	"github.com/gridexec/gridexec/internal/testkit/conformance"
	"github.com/gridexec/gridexec/internal/testkit/standin"
	pbsin "github.com/gridexec/gridexec/internal/testkit/standin/pbs"
)

func slow(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes seconds")
	}
}

func start(t *testing.T, o pbsin.Options) *pbsin.Cluster {
	c := pbsin.Start(t, o)
	conformance.Setenv(t, c.Env()...)
	return c
}

func open(t *testing.T) grid.Scheduler {
	s, err := pbs.New(t.Context(), grid.Options{})
	require.NoError(t, err)
	return s
}

func fixture(t *testing.T, o pbsin.Options) (*pbsin.Cluster, *conformance.Fixture) {
	c := start(t, o)
	return c, conformance.NewFixture(t, open(t))
}

func TestConformance(t *testing.T) {
	slow(t)
	for _, history := range []bool{true, false} {
		t.Run(fmt.Sprint("history=", history), func(t *testing.T) {
			c := start(t, pbsin.Options{History: history, Options: standin.Options{Slots: 64}, Variable: "A=a,b\\c \"d\"\nJob Id: 1.x"})
			b := backEnd(history)
			b.Suspend = func(_ *conformance.Fixture, id grid.JobID) { c.ShowAs(id.Token, "S") }
			b.Rename = func(_ *conformance.Fixture, id grid.JobID, name string) { c.Rename(id.Token, name) }
			conformance.Run(t, b)
		})
	}
}

// backEnd is what a real server and the stand-in have in common.
func backEnd(history bool) conformance.Backend {
	return conformance.Backend{
		Open: open, New: pbs.New, HasHistory: history, ForgetsEnded: !history,
		Impossible: grid.Resources{Queue: "nope"}, Refusal: "Unknown queue",
		JobName: func(f *conformance.Fixture, id grid.JobID) string {
			out, err := exec.Command("qstat", "-f", id.ID).Output()
			require.NoError(f, err)
			_, name, _ := strings.Cut(string(out), "Job_Name = ")
			return name
		},
		Commands: conformance.Commands{
			Submit: "qsub", List: "qstat", History: "qstat", Cancel: "qdel", Others: []string{"qselect", "pbsnodes"},
			Down:      "Connection refused\ncannot connect to server head1 (errno=15010)",
			LostReply: "qsub: Premature end of message", Full: "qsub: would exceed queue workq's per-user limit",
			Running: "job_state = R", Strange: "job_state = Z", Hold: []string{"-h"},
		},
	}
}

func TestHistoryThatIsOffIsFoundOutAfterAnOutage(t *testing.T) {
	c := start(t, pbsin.Options{})
	c.SetDown(true)
	f := conformance.NewFixture(t, open(t))
	_, err := f.Scheduler.List(t.Context(), f.Prefix, nil)
	require.ErrorContains(t, err, "cannot connect")
	c.SetDown(false)

	ids := f.Submit(f.Request(2, conformance.Linger))
	assert.Equal(t, ids, f.Alive(ids), "qstat -x lists nothing here, and exits 0")
	c.Calls()
	f.List(ids)
	assert.Equal(t, map[string]int{"qselect": 1, "qstat": 1}, c.Calls())
}

func TestWithoutHistoryAFailedElementIsNoSuccess(t *testing.T) {
	_, f := fixture(t, pbsin.Options{})
	ids := f.Submit(f.Request(3, "cd '"+f.Dir+"'\ncase $grid_index in 0) exit 3 ;; 1) until [[ -e go ]]; do sleep 0.05; done ;; 2) sleep 300 ;; esac\n"))
	f.AwaitPhase(ids[:1], grid.Ended)
	f.Submit(f.Request(1, ": >'"+f.Dir+"/go'\n"))
	assert.Equal(t, grid.Unexplained, f.AwaitPhase(ids[:2], grid.Ended)[ids[0]].Ending)
}

func TestLimitsAreToldFromACancel(t *testing.T) {
	slow(t)
	for _, flavour := range []pbsin.Flavour{pbsin.OpenPBS, pbsin.OpenPBS20, pbsin.Professional} {
		t.Run(string(flavour), func(t *testing.T) {
			c, f := fixture(t, pbsin.Options{Flavour: flavour, History: true, Options: standin.Options{Minute: 100 * time.Millisecond}})
			r := f.Request(4, conformance.Linger)
			r.Resources.Memory = 1 << 30
			ids := f.Submit(r)
			f.AwaitPhase(ids, grid.Running)
			c.Each(func(s *standin.State, j *standin.Job) {
				s.Kill(j, []standin.Cause{standin.MemoryLimit, standin.Cancelled, standin.NodeFailure, ""}[j.Index], syscall.SIGTERM)
			})
			r = f.Request(1, conformance.Linger)
			r.Resources.Time = time.Minute
			ids = append(ids, f.Submit(r)...)

			listing := f.AwaitPhase(ids, grid.Ended)
			for i, ending := range []grid.Ending{grid.OutOfMemory, grid.Cancelled, grid.NodeFailure, grid.Signalled, grid.TimeLimit} {
				assert.Equal(t, ending, listing[ids[i]].Ending, "%+v", listing[ids[i]])
			}
			assert.Greater(t, listing[ids[0]].PeakMemory, int64(1<<30))
		})
	}
}

func TestAJobHeldAfterFailedLaunchesIsPendingWithItsReason(t *testing.T) {
	c, f := fixture(t, pbsin.Options{})
	c.Hold(true)
	ids := slices.Concat(f.Submit(f.Request(1, conformance.Linger)), f.Submit(f.Request(2, conformance.Linger)))
	c.Each(func(_ *standin.State, j *standin.Job) {
		if j.Index == 0 {
			j.Shown = pbsin.FailedLaunches
		}
	})
	for _, j := range f.AwaitPhase(ids, grid.Pending) {
		assert.Equal(t, "H", j.State)
		assert.Contains(t, j.Reason, "too many failed attempts to run")
	}
}

func TestARequeuedElementIsMarkedAsRestarted(t *testing.T) {
	c, f := fixture(t, pbsin.Options{})
	ids := f.Submit(f.Request(2, conformance.Linger))
	f.AwaitPhase(ids, grid.Running)
	c.Do(func(s *standin.State) { s.Requeue(s.All()[1]) })
	listing := f.AwaitPhase(ids, grid.Running)
	assert.False(t, listing[ids[0]].Restarted)
	assert.True(t, listing[ids[1]].Restarted)
}

func TestArraysKeepWithinLimits(t *testing.T) {
	c, f := fixture(t, pbsin.Options{MaxArraySize: 10, QueueArraySize: 5})
	c.Hold(true)
	smaller := func(count int, r grid.Resources) (maxCount, calls int) {
		request := f.Request(count, conformance.Linger)
		request.Resources = r
		c.Calls()
		receipt := f.Scheduler.Submit(t.Context(), request)
		require.Equal(t, grid.RefusedForNow, receipt.Outcome, receipt.Message)
		calls = c.Calls()["qsub"]
		request.Count = receipt.MaxCount
		f.Submit(request)
		return receipt.MaxCount, calls
	}
	for _, want := range []struct {
		count           int
		resources       grid.Resources
		maxCount, calls int
	}{
		{11, grid.Resources{}, 10, 0},
		{8, grid.Resources{Queue: "short"}, 4, 1},
		{8, grid.Resources{Queue: "short"}, 4, 0},
		{8, grid.Resources{SubmitArgs: []string{"-rn"}}, 1, 0},
	} {
		maxCount, calls := smaller(want.count, want.resources)
		assert.Equal(t, []int{want.maxCount, want.calls}, []int{maxCount, calls}, "%+v", want)
	}
}

func TestAResourceLimitIsFinalOnlyForAJobThatPassesItAlone(t *testing.T) {
	_, f := fixture(t, pbsin.Options{MaxQueuedCPUs: 4})
	queue := "workq"
	outcome := func(cpus int) grid.Outcome {
		r := f.Request(1, conformance.Linger)
		r.Resources = grid.Resources{CPUs: cpus, Queue: queue}
		return f.Scheduler.Submit(t.Context(), r).Outcome
	}
	assert.Equal(t, grid.Refused, outcome(5))
	assert.Equal(t, grid.Accepted, outcome(3))
	assert.Equal(t, grid.RefusedForNow, outcome(3))
	queue = "short"
	assert.Equal(t, grid.Refused, outcome(5), "jobs in another queue do not count")
}

func TestADependencyOnAnUnknownJobIsRefused(t *testing.T) {
	c, f := fixture(t, pbsin.Options{})
	c.Hold(true)
	parent := f.SubmitWith(1)[0].ID
	for depend, unknown := range map[string]string{
		"afterok:" + parent + ":999":                  "999",
		"afterany:" + parent + ",afterok:998[].head1": "998[].head1",
		"afterok:" + parent:                           "",
		"afterok:997.head2@head2":                     "",
	} {
		r := f.Request(2, conformance.Linger)
		r.Resources.SubmitArgs = []string{"-Wdepend=" + depend}
		if receipt := f.Scheduler.Submit(t.Context(), r); unknown == "" {
			assert.Equal(t, grid.Accepted, receipt.Outcome, receipt.Message)
		} else {
			assert.Equal(t, grid.Refused, receipt.Outcome)
			assert.Contains(t, receipt.Message, "does not know the job "+unknown)
		}
	}
	c.Inject("qstat", standin.Fault{Skip: true, Stderr: "qstat: Unknown Job Id " + parent + "\n", Code: 153})
	f.SubmitWith(1, "-Wdepend=afterok:"+parent) // qselect outranks a cache that is behind
}

func TestEveryResourceIsOneThatPBSAccepts(t *testing.T) {
	c, f := fixture(t, pbsin.Options{})
	c.Hold(true)
	for _, resources := range []grid.Resources{
		{CPUs: 2, Memory: 1 << 30, GPUs: 1, Nodes: 2, Tasks: 3, Time: time.Minute, Queue: "short", Account: "a b"},
		{CPUs: 2, Memory: 1 << 30, SubmitArgs: []string{"-l", "ncpus=4", "-Pproject"}},
		{CPUs: 2, Memory: 1 << 30, SubmitArgs: []string{"-lselect=1:host=node01"}},
	} {
		r := f.Request(2, conformance.Linger)
		r.Resources = resources
		f.Submit(r)
	}
	r := f.Request(1, conformance.Linger)
	r.Token = strings.Repeat("t", 231)
	assert.Equal(t, grid.Refused, f.Scheduler.Submit(t.Context(), r).Outcome)
}

func TestResourcesGoJobWideWhereTheSitesDefaultsDo(t *testing.T) {
	c, f := fixture(t, pbsin.Options{DefaultArguments: "-l mem=1gb"})
	c.Hold(true)
	submit := func(resources grid.Resources) grid.Receipt {
		r := f.Request(1, conformance.Linger)
		r.Resources = resources
		return f.Scheduler.Submit(t.Context(), r)
	}
	require.Equal(t, grid.Accepted, submit(grid.Resources{CPUs: 2}).Outcome)
	c.Calls()
	require.Equal(t, grid.Accepted, submit(grid.Resources{CPUs: 2, Tasks: 3}).Outcome)
	assert.Equal(t, 1, c.Calls()["qsub"], "the form is remembered")
	assert.Contains(t, strings.Join(c.Jobs()[1].Args, " "), "-l ncpus=6 -l mpiprocs=3 -l ompthreads=2")
	assert.Contains(t, submit(grid.Resources{Nodes: 2}).Message, `cannot be used with "select"`, "several nodes have no such form")
}

func TestAJobHasTheOwnersUmaskAndNoneOfItsEnvironment(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o027))
	t.Setenv("OWNERS_SECRET", "x")
	t.Setenv("PBS_DPREFIX", "grid_index")
	_, f := fixture(t, pbsin.Options{History: true})
	f.AwaitPhase(f.Submit(f.Request(1, `echo "$(umask) <$OWNERS_SECRET>"`+"\n")), grid.Ended)
	assert.Equal(t, "0027 <>\n", f.Read("log"))
}

func TestANamedServerIsFollowed(t *testing.T) {
	_, f := fixture(t, pbsin.Options{History: true})
	r := f.Request(2, conformance.Linger)
	r.Resources.Queue = "workq@" + pbsin.Server
	ids := f.Submit(r)
	assert.Equal(t, pbsin.Server, ids[0].Cluster)
	all := slices.Concat(ids, f.Submit(f.Request(1, conformance.Linger)))
	listing, err := f.Scheduler.List(t.Context(), f.Prefix, all)
	require.NoError(t, err)
	assert.Len(t, listing, 3)
	assert.Equal(t, all, f.Alive(all))
	require.NoError(t, f.Scheduler.Cancel(t.Context(), ids))
	f.AwaitPhase(ids, grid.Ended)

	_, err = f.Scheduler.List(t.Context(), f.Prefix, []grid.JobID{{Cluster: "head2", Token: r.Token}})
	assert.ErrorContains(t, err, "cannot connect to server head2")
}

func TestAJobThatOnlyQselectShowsIsAlive(t *testing.T) {
	c, f := fixture(t, pbsin.Options{})
	ids := f.Submit(f.Request(1, conformance.Linger))
	c.Inject("qstat", standin.Fault{Times: 2, Skip: true, Stderr: "qstat: Unknown Job Id " + ids[0].ID + "\n", Code: 153})
	assert.Equal(t, ids, f.Alive(ids))
	require.NoError(t, f.Scheduler.Cancel(t.Context(), ids))
	assert.Zero(t, c.Calls()["qdel"], "its name was not seen")
}

func TestTheUsersOtherJobsAreReadOnce(t *testing.T) {
	c, f := fixture(t, pbsin.Options{})
	c.Hold(true)
	require.NoError(t, exec.Command("qsub", "-N", "other", "-J", "5-50:5").Run())
	assert.Empty(t, f.List(nil))
	c.Calls()
	assert.Empty(t, f.List(nil))
	assert.Equal(t, map[string]int{"qselect": 1}, c.Calls())

	// Its number passes to a job of ours, whose receipt is lost.
	c.Each((*standin.State).Cancel)
	c.ReuseNumber(c.Jobs()[0].Number)
	ids := f.Submit(f.Request(1, conformance.Linger))
	assert.Contains(t, f.List(conformance.WithoutIDs(ids)), ids[0])
}

func TestCancelReportsOnlyWhatLeavesAJobAlive(t *testing.T) {
	c, f := fixture(t, pbsin.Options{})
	ids := f.Submit(f.Request(1, conformance.Linger))
	c.Inject("qdel", standin.Fault{Times: 1, Skip: true, Stderr: "qdel: Job has finished 101.head1\n", Code: 35})
	require.NoError(t, f.Scheduler.Cancel(t.Context(), ids))
	c.Inject("qdel", standin.Fault{Times: 1, Skip: true, Stderr: "qdel: Server could not connect to MOM 101.head1\n", Code: 222})
	assert.ErrorContains(t, f.Scheduler.Cancel(t.Context(), ids), "could not connect to MOM")
}

func TestPendingJobsAreClassed(t *testing.T) {
	slow(t)
	c, f := fixture(t, pbsin.Options{})
	c.Hold(true)
	for _, count := range []int{1, 2} {
		assert.Equal(t, "Not Running: Insufficient amount of resource: ncpus", f.AwaitObstacle(f.SubmitWith(count), grid.NoObstacle).Reason)
		assert.Equal(t, "node node02 is offline", f.AwaitObstacle(f.SubmitWith(count, "-lselect=1:host=node02"), grid.Blocked).Diagnosis)
		assert.Contains(t, f.AwaitObstacle(f.SubmitWith(count, "-qidle"), grid.Blocked).Reason, "Queue not started")
		assert.Contains(t, f.AwaitObstacle(f.SubmitWith(count, "-lselect=1:ncpus=9999"), grid.Hopeless).Reason, "Can Never Run")
	}
}

func TestAnArrayIsNoLargerThanARoutingQueueCanPassOn(t *testing.T) {
	_, f := fixture(t, pbsin.Options{QueueArraySize: 5})
	r := f.Request(6, conformance.Linger)
	r.Resources.Queue = "route"
	receipt := f.Scheduler.Submit(t.Context(), r)
	assert.Equal(t, grid.RefusedForNow, receipt.Outcome)
	assert.Equal(t, 5, receipt.MaxCount)
}

func TestARoutedArrayFitsBesideTheUsersOtherJobs(t *testing.T) {
	for name, o := range map[string]pbsin.Options{"jobs": {MaxQueued: 10}, "CPUs": {MaxQueuedCPUs: 20}} {
		t.Run(name, func(t *testing.T) {
			c, f := fixture(t, o)
			c.Hold(true)
			require.NoError(t, exec.Command("qsub", "-q", "short", "-l", "ncpus=2", "-J", "1-2").Run())
			require.NoError(t, exec.Command("qsub", "-q", "short", "-l", "ncpus=2").Run())
			require.NoError(t, exec.Command("qsub", "-q", "workq").Run())
			submit := func(count int) []any {
				r := f.Request(count, conformance.Linger)
				r.Resources = grid.Resources{Queue: "route", CPUs: 2}
				receipt := f.Scheduler.Submit(t.Context(), r)
				return []any{receipt.Outcome, receipt.MaxCount, receipt.MaxCountLasts}
			}
			accepted := []any{grid.Accepted, 0, false}
			assert.Equal(t, []any{grid.RefusedForNow, 10, true}, submit(20))
			assert.Equal(t, []any{grid.RefusedForNow, 7, false}, submit(10))
			assert.Equal(t, accepted, submit(7))
			assert.Equal(t, []any{grid.RefusedForNow, 1, false}, submit(2))
			assert.Equal(t, accepted, submit(1), "a single job can wait in the routing queue")
		})
	}
}

func TestOnlyTheServersOwnRejectionRefusesARoutedJob(t *testing.T) {
	c, f := fixture(t, pbsin.Options{})
	c.Hold(true)
	submit := func(count int, limit time.Duration) grid.Receipt {
		r := f.Request(count, conformance.Linger)
		r.Resources = grid.Resources{Queue: "route", Time: limit}
		return f.Scheduler.Submit(t.Context(), r)
	}
	for _, count := range []int{1, 2} {
		receipt := submit(count, 2*time.Hour)
		assert.Equal(t, grid.Refused, receipt.Outcome)
		assert.True(t, receipt.MayBeSize)
		assert.Contains(t, receipt.Message, "queue short has resources_max.walltime = 01:00:00")
	}

	// This job is forgotten at once, as one that has run is.
	c.Inject("qsub", standin.Fault{Times: 1, Skip: true, Stdout: "99.head1\n"})
	assert.Equal(t, grid.Accepted, submit(1, time.Hour).Outcome)
	require.Len(t, c.Jobs(), 1)
	assert.Equal(t, standin.Cancelled, c.Jobs()[0].Cause, "the trial is deleted")

	c.Calls()
	assert.Equal(t, grid.Accepted, submit(1, time.Hour).Outcome)
	assert.Equal(t, map[string]int{"qsub": 1}, c.Calls(), "such a request has just passed")
}

func TestAJobsEnvironmentCannotPassForARecord(t *testing.T) {
	for flavour, header := range map[pbsin.Flavour]string{
		pbsin.OpenPBS:          "Job Id: 102.head1\n    Job_Name = x\n    job_state = F",
		"pbs_version = 18.1.4": "Job Id: 5.head1",
	} {
		t.Run(string(flavour), func(t *testing.T) {
			_, f := fixture(t, pbsin.Options{Flavour: flavour, Variable: "SAVED=a\n\n" + header})
			ids := slices.Concat(f.SubmitWith(1), f.SubmitWith(1))
			assert.Equal(t, ids, f.Alive(ids))
		})
	}
}
