package htcondor

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/testkit/conformance"
	"github.com/gridexec/gridexec/internal/testkit/lab"
	"github.com/gridexec/gridexec/internal/testkit/shim"
)

// noted writes its starter's process number to the log, and lingers.
const noted = "echo $PPID\n" + conformance.Linger

// starts counts the runs of a noted job. Its log may also have bash's word that the sleep was killed.
func starts(f *conformance.Fixture) int {
	return len(regexp.MustCompile(`(?m)^\d+$`).FindAllString(f.Read("log"), -1))
}

func fixture(t *testing.T) *conformance.Fixture { return conformance.NewFixture(t, open(t)) }

func submit(f *conformance.Fixture, want grid.Resources, script string) []grid.JobID {
	r := f.Request(1, script)
	r.Resources = want
	return f.Submit(r)
}

func awaitStart(f *conformance.Fixture, l *lab.HTCondorLab, id grid.JobID) {
	f.Await("its start", func() bool { return strings.HasSuffix(f.Read("log"), "\n") })
	f.Await("the schedd to know of its start", func() bool { return l.KnowsOfStart(f, id.ID) })
}

func TestOnThePool(t *testing.T) {
	l := startLab(t, "SCHEDD_NAME = first@localhost", "MAX_JOBS_PER_SUBMISSION = 6", "START = TARGET.Unwelcome =!= true",
		"SUBMIT_REQUIREMENT_NAMES = Small", "SUBMIT_REQUIREMENT_Small = RequestCpus != 13", `SUBMIT_REQUIREMENT_Small_REASON = "13 is unlucky"`)

	t.Run("a cancel spares a stranger that a listing passed off as ours", func(t *testing.T) {
		theirs := fixture(t)
		ids := theirs.SubmitWith(2, "hold = true")
		shims := shim.Install(t, t.TempDir(), "condor_q", "condor_rm")
		t.Setenv("PATH", string(shims)+":"+os.Getenv("PATH"))
		ours := strings.ToUpper(ids[0].Token)
		shims.Fault(t, "condor_q", fmt.Sprintf(`real "${@/%s/%s}" | sed s/%[2]s/%[1]s/; exit 0`, ours, ids[0].Token))
		require.NoError(t, open(t).Cancel(t.Context(), []grid.JobID{{ID: ids[0].ID, Token: ours}}))
		shims.Fault(t, "condor_q", "")
		assert.Len(t, shims.Calls(t, "condor_rm"), 1)
		assert.Equal(t, ids, theirs.Alive(ids))
	})

	t.Run("another access point asks the schedd that has the jobs", func(t *testing.T) {
		f := fixture(t)
		ids := f.SubmitWith(2, "hold = true")
		conformance.Setenv(t, "_CONDOR_SCHEDD_HOST=second@localhost")
		elsewhere := &conformance.Fixture{T: t, Scheduler: open(t), Prefix: f.Prefix}
		_, err := elsewhere.Scheduler.List(t.Context(), f.Prefix, nil)
		require.ErrorContains(t, err, "Can't find address", "its own schedd is another")
		assert.Equal(t, ids, elsewhere.Alive(ids))
		require.NoError(t, elsewhere.Scheduler.Cancel(t.Context(), ids))
		assert.Equal(t, grid.Cancelled, elsewhere.AwaitRecords(ids)[ids[1]].Ending)
	})

	t.Run("a pool may keep no history", func(t *testing.T) {
		t.Setenv("_CONDOR_HISTORY", "")
		_, err := open(t).History(t.Context(), []grid.JobID{{Token: "t"}})
		assert.ErrorIs(t, err, grid.ErrNoHistory)
	})

	t.Run("a site's limits and warnings come in its own words", func(t *testing.T) {
		scratch := t.TempDir()
		var log bytes.Buffer
		s, err := New(t.Context(), grid.Options{Logger: hclog.New(&hclog.LoggerOptions{Output: &log, Level: hclog.Warn})})
		require.NoError(t, err)
		f := conformance.NewFixture(t, s)
		t.Setenv("TMPDIR", scratch)
		receipt := s.Submit(t.Context(), f.Request(8, "true"))
		assert.True(t, receipt.Outcome == grid.RefusedForNow && receipt.MaxCount == 4 && receipt.MaxCountLasts, "%+v", receipt)
		r := f.Request(1, "true")
		r.Resources.CPUs = 13
		receipt = s.Submit(t.Context(), r)
		assert.True(t, receipt.Outcome == grid.Refused && receipt.MayBeSize && strings.Contains(receipt.Message, "13 is unlucky"), "%+v", receipt)
		assert.Empty(t, f.List(nil))

		f.SubmitWith(1, "hold = true", "reqest_disk = 1G")
		f.SubmitWith(1, "hold = true", "reqest_disk = 1G")
		assert.Equal(t, 1, strings.Count(log.String(), "Is it a typo?"), log.String())
		scripts, err := os.ReadDir(scratch)
		require.NoError(t, err)
		assert.Empty(t, scripts)
	})

	t.Run("waits and ends", func(t *testing.T) {
		for name, test := range map[string]func(*conformance.Fixture){
			"a full pool is no obstacle": func(f *conformance.Fixture) {
				f.AwaitPhase(submit(f, grid.Resources{CPUs: 40}, conformance.Linger), grid.Running)
				ids := submit(f, grid.Resources{CPUs: 41}, conformance.Linger)
				f.Await("a round of matchmaking", func() bool { return f.List(ids)[ids[0]].Reason != "" })
				assert.Equal(f, "no match found", f.AwaitObstacle(ids, grid.NoObstacle).Reason)
			},
			"what no slot offers is named": func(f *conformance.Fixture) {
				hopeless := map[string]string{"request_gpus = 1": "TARGET.GPUs >= RequestGPUs", "request_memory = lots": "RequestMemory = undefined"}
				blocked := map[string]string{`requirements = Arch == "Z80"`: `Arch == "Z80"`, "+Unwelcome = true": "their own requirements"}
				for obstacle, cases := range map[grid.Obstacle]map[string]string{grid.Hopeless: hopeless, grid.Blocked: blocked} {
					for line, words := range cases {
						assert.Contains(f, f.AwaitObstacle(f.SubmitWith(2, line), obstacle).Diagnosis, words)
					}
				}
			},
			"a hold's cause outlasts our removal of the job": func(f *conformance.Fixture) {
				ids := submit(f, grid.Resources{Time: 1}, conformance.Linger)
				j := f.AwaitPhase(ids, grid.Ended)[ids[0]]
				assert.True(f, j.Ending == grid.TimeLimit && j.Leftover, "%+v", j)
				require.NoError(f, f.Scheduler.Cancel(f.Context(), ids))
				j.Leftover = false
				assert.Equal(f, j, f.AwaitRecords(ids)[ids[0]])
			},
			"a hold's cause outlasts a release": func(f *conformance.Fixture) {
				// The limit is short only once the job runs. One that was held before its start would run after the release.
				ids := f.SubmitWith(1, "allowed_job_duration = isUndefined(JobCurrentStartExecutingDate) ? 3600 : 1")
				f.AwaitPhase(ids, grid.Ended)
				l.Run(f, "condor_release", ids[0].ID)
				assert.Equal(f, grid.TimeLimit, f.AwaitRecords(ids)[ids[0]].Ending)
			},
			"a job that is being killed has not ended": func(f *conformance.Fixture) {
				gate := f.Dir + "/gate"
				ids := submit(f, grid.Resources{}, fmt.Sprintf("trap '' TERM; echo; until [[ -e %q ]]; do sleep 0.1; done", gate))
				awaitStart(f, l, ids[0])
				l.Run(f, "condor_hold", ids[0].ID)
				j := f.List(ids)[ids[0]]
				assert.True(f, j.Phase == grid.Running && j.State == "held", "%+v", j)
				require.NoError(f, os.WriteFile(gate, nil, 0o600))
				assert.Equal(f, grid.Cancelled, f.AwaitPhase(ids, grid.Ended)[ids[0]].Ending)
			},
			"a job that ran nothing stays listed with its code": func(f *conformance.Fixture) {
				ids := submit(f, grid.Resources{}, "exit 125\n")
				f.AwaitPhase(ids, grid.Ended)
				assert.Equal(f, 125, f.AwaitPhase(ids, grid.Ended)[ids[0]].Code)
				l.Run(f, "condor_rm", ids[0].ID)
				assert.Equal(f, 125, f.AwaitRecords(ids)[ids[0]].Code)
			},
			"a job whose starter dies is a node's failure": func(f *conformance.Fixture) {
				ids := submit(f, grid.Resources{}, noted)
				awaitStart(f, l, ids[0])
				killStarter(f)
				assert.Equal(f, grid.NodeFailure, f.AwaitRecords(ids)[ids[0]].Ending)
			},
			"an evicted job leaves the queue by itself": func(f *conformance.Fixture) {
				ids := submit(f, grid.Resources{}, noted)
				awaitStart(f, l, ids[0])
				l.Run(f, "condor_vacate_job", ids[0].ID)
				assert.Equal(f, grid.Preempted, f.AwaitRecords(ids)[ids[0]].Ending)
				assert.Equal(f, 1, starts(f), f.Read("log"))
			},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(fixture(t))
			})
		}
	})
}

func TestAJobThatDiesInAnOutageDoesNotRestart(t *testing.T) {
	l := startLab(t, "SHADOW_LAZY_QUEUE_UPDATE = false", "JOB_DEFAULT_LEASE_DURATION = 20")
	f := fixture(t)
	ids := submit(f, grid.Resources{}, noted)
	awaitStart(f, l, ids[0])
	// By default the count reaches the schedd late, and whether an outage loses it is a matter of chance.
	f.Await("the count of its starts", func() bool { return l.Run(t, "condor_q", "-af", "NumJobStarts") == "1" })
	l.Run(t, "condor_qedit", ids[0].ID, "NumJobStarts", "0")
	l.Stop(t, "schedd")
	_, err := f.Scheduler.List(t.Context(), f.Prefix, ids)
	require.ErrorContains(t, err, "Can't find address for schedd")
	assert.NotContains(t, err.Error(), "Extra Info")

	killStarter(f)
	l.Start(t, "schedd")
	f.Await("its end or a second start", func() bool {
		jobs, err := f.Scheduler.List(t.Context(), f.Prefix, ids)
		return err == nil && len(jobs) == 0 || starts(f) > 1
	})
	require.Equal(t, 1, starts(f), f.Read("log"))
	assert.Contains(t, []grid.Ending{grid.NodeFailure, grid.Preempted}, f.AwaitRecords(ids)[ids[0]].Ending)
}

func TestASecondCancelForcesAnUnreachableJobOut(t *testing.T) {
	l := startLab(t)
	f := fixture(t)
	ids := submit(f, grid.Resources{}, noted)
	awaitStart(f, l, ids[0])
	// A startd that could answer would tell the schedd at once that the job has gone.
	freezeStartd(t, l)
	killStarter(f)
	f.Await("the loss of its node", func() bool { return f.List(ids)[ids[0]].Unreachable })

	require.NoError(t, f.Scheduler.Cancel(t.Context(), ids))
	j := f.List(ids)[ids[0]]
	require.True(t, j.Phase == grid.Running && j.State == "removed" && j.Unreachable, "%+v", j)
	assert.Contains(t, j.Diagnosis, "lost touch with localhost")

	require.NoError(t, f.Scheduler.Cancel(t.Context(), ids))
	assert.Contains(t, f.AwaitRecords(ids)[ids[0]].Reason, "-forcex")
	assert.Empty(t, f.List(ids))
}

// freezeStartd silences the lab's node until the test ends.
func freezeStartd(t *testing.T, l *lab.HTCondorLab) {
	_, rest, _ := strings.Cut(strings.ToUpper(l.Run(t, "condor_who", "-quick")), "STARTD_PID = ")
	var startd int
	_, err := fmt.Sscan(rest, &startd)
	require.NoError(t, err)
	require.Positive(t, startd)
	require.NoError(t, syscall.Kill(startd, syscall.SIGSTOP))
	t.Cleanup(func() { assert.NoError(t, syscall.Kill(startd, syscall.SIGCONT)) })
}

// killStarter ends the daemon that runs a noted job.
func killStarter(f *conformance.Fixture) {
	var starter int
	_, err := fmt.Sscan(f.Read("log"), &starter)
	require.NoError(f, err)
	require.NoError(f, syscall.Kill(starter, syscall.SIGKILL))
}
