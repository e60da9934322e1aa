package schedulers_test

import (
	"flag"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/internal/testkit/e2e"
	"github.com/gridexec/gridexec/internal/testkit/lab"
)

var slow = flag.Bool("slow", false, "also do what can take minutes on HTCondor")

func awaitWords(t *testing.T, owner *e2e.Process, words string) {
	t.Helper()
	e2e.Await(t, words, func() bool { return strings.Contains(owner.Errors(), words) || exited(owner) })
	require.Contains(t, owner.Errors(), words)
}

func TestOneFileOnHTCondorThroughAKillAndAnOutage(t *testing.T) {
	t.Parallel()
	for how, flags := range jobsAndPacks("--scheduler=htcondor") {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			// A job that starts just as the schedd stops keeps its slot until its lease ends.
			l := lab.HTCondor(t, "JOB_DEFAULT_LEASE_DURATION = 120")
			throughAKillAnd(t, newUser(t, l.Env()...), flags, func(v verdict) verdict { return v }, outage{
				losesEnds: true,
				begin: func(owner *e2e.Process) {
					e2e.Await(t, "every running job to be known on its node", func() bool {
						return *slow || l.Run(t, "condor_q", "-run", "-constraint", "(time() - JobCurrentStartExecutingDate > 4) =!= true", "-af", "ProcId") == ""
					})
					l.Stop(t, "schedd")
					awaitWords(t, owner, "Can't find address")
				},
				end: func(owner *e2e.Process) {
					awaitWords(t, owner, "the run goes on when it is back")
					l.Start(t, "schedd")
				},
			})
		})
	}
}

// condorRun is a batch on a pool. Its tasks are t1, t2 and so on.
type condorRun struct {
	*testing.T
	user   e2e.User
	owner  *e2e.Process
	starts e2e.Starts
}

func startOnHTCondor(t *testing.T, u e2e.User, flags string, texts ...string) condorRun {
	lines, starts := countedLines(u, texts...)
	return condorRun{t, u, u.Start(t, batch(t, u, lines, strings.Fields("--scheduler=htcondor "+flags)...)...), starts}
}

// jobOf waits until t1 has a job, and has started so many times.
func (r condorRun) jobOf(starts int) (id string) {
	e2e.Await(r, "the first task's job", func() bool {
		started := r.starts.Read(r)["t1"] >= starts // first, or the job could be one that never started
		id = r.user.Status(r, "run")["t1"].JobID
		return started && id != ""
	})
	return id
}

// endsAs requires the verdict of t1, which is a cause or else a state, and words of HTCondor's in it.
func (r condorRun) endsAs(outcome, words string, starts int) {
	r.Helper()
	r.owner.Exit()
	task := r.user.Status(r, "run")["t1"]
	assert.Contains(r, []string{task.Cause, task.State}, outcome, "%+v", task)
	assert.Contains(r, task.Detail, words)
	assert.Equal(r, starts, r.starts.Read(r)["t1"])
}

const hog = "printf -v x %300000000s; sleep 600; :"

func TestEachEndOnHTCondorHasItsCause(t *testing.T) {
	t.Parallel()
	l := lab.HTCondor(t, lab.HoldsForMemory)
	cases := map[string]struct {
		flags, script, command, outcome, words string
	}{
		"a time limit":   {"--time=20s", "sleep 600", "", "time-limit", ""},
		"a memory limit": {"--mem=100M", hog, "", "out-of-memory", "memory usage exceeded request_memory"},
		"condor_hold":    {"", "sleep 600", "condor_hold", "cancelled", "held (via condor_hold"},
		"condor_rm":      {"", "sleep 600", "condor_rm", "cancelled", "removed (via condor_rm"},
	}
	t.Run("of a running task", func(t *testing.T) {
		for name, c := range cases {
			for how, pack := range map[string]string{"alone": "", "in a pack": " --pack=2"} {
				t.Run(name+" "+how, func(t *testing.T) {
					t.Parallel()
					r := startOnHTCondor(t, newUser(t, l.Env()...), c.flags+pack, c.script, "true")
					if id := r.jobOf(1); c.command != "" {
						l.Run(t, c.command, id)
					}
					r.endsAs(c.outcome, c.words, 1)
					assert.Equal(t, "succeeded", r.user.Status(t, "run")["t2"].State)
					assert.Equal(t, 1, r.starts.Read(t)["t2"])
					assert.Contains(t, r.user.Run(t, 0, "explain", "--workdir=run", "t1").Output(), c.words)
				})
			}
		}
		// These keep their fault retries, since the pool may also take a slot back before a job has started in it.
		for how, pack := range map[string]string{"alone": "", "in a pack": "--pack=2"} {
			t.Run("an eviction "+how, func(t *testing.T) {
				t.Parallel()
				r := startOnHTCondor(t, newUser(t, l.Env()...), pack, "(($(grep -c t1 starts) > 1)) || sleep 600", "true")
				first := r.jobOf(1)
				e2e.Await(t, "the schedd to know of the start", func() bool { return l.KnowsOfStart(t, first) })
				l.Run(t, "condor_vacate_job", first)
				r.endsAs("succeeded", "", 2)
				assert.NotEqual(t, first, r.jobOf(2))
				assert.Equal(t, 1, r.starts.Read(t)["t2"])
				assert.Regexp(t, "(?s)preempted.*evicted", r.user.Run(t, 0, "explain", "--workdir=run", "t1").Output())
			})
		}
	})
	e2e.Await(t, "every held job to go", func() bool { return l.Run(t, "condor_q", "-constraint", "JobStatus != 4", "-af", "JobStatus") == "" })
}

func TestEachWaitOnHTCondorHasItsReason(t *testing.T) {
	t.Parallel()
	l := lab.HTCondor(t)
	user := func(t *testing.T, env ...string) e2e.User {
		t.Parallel()
		return newUser(t, append(l.Env(), env...)...)
	}
	t.Run("a request that no slot can match", func(t *testing.T) {
		r := startOnHTCondor(t, user(t), "--cpus=999 --kill-blocked=2s", "true")
		r.endsAs("blocked", "TARGET.Cpus >= RequestCpus; it asks for RequestCpus = 999", 0)
		assert.Contains(t, r.owner.Errors(), "can never start")
	})
	t.Run("nodes with another filesystem", func(t *testing.T) {
		u := user(t, "_CONDOR_FILESYSTEM_DOMAIN=elsewhere")
		r := startOnHTCondor(t, u, "--kill-blocked=2s", "true")
		r.endsAs("blocked", "TARGET.FileSystemDomain == MY.FileSystemDomain; no node says that it shares this machine's filesystem", 0)
		const advice = "requirements=isString(TARGET.FileSystemDomain)"
		require.Contains(t, r.owner.Errors(), advice)
		startOnHTCondor(t, u, "--rerun-failed --submit-arg="+advice, "true").endsAs("succeeded", "", 1)
	})
	t.Run("a pending job that is held, and then released", func(t *testing.T) {
		r := startOnHTCondor(t, user(t), "--submit-arg=hold=true", "true")
		awaitWords(t, r.owner, "submitted on hold at user's request")
		l.Run(t, "condor_release", r.jobOf(0))
		r.endsAs("succeeded", "", 1)
	})
	t.Run("a pending job that its user removes", func(t *testing.T) {
		r := startOnHTCondor(t, user(t), "--submit-arg=hold=true", "true")
		l.Run(t, "condor_rm", r.jobOf(0))
		r.endsAs("cancelled", "cancelled by hand before it started", 0)
	})
	t.Run("slots of a pack get their share of the CPUs", func(t *testing.T) {
		const check = `[[ $OMP_NUM_THREADS$MKL_NUM_THREADS == 22 ]] && grep -x 'RequestCpus = 4' "$_CONDOR_JOB_AD"`
		startOnHTCondor(t, user(t), "--cpus=2 --pack=2 --pack-slots=2", check, check).owner.Ends(0)
	})
	t.Run("the doctor", func(t *testing.T) {
		said := user(t).Run(t, 0, "doctor", "--scheduler=htcondor").Output()
		for _, words := range []string{"$CondorVersion", "FILESYSTEM_DOMAIN = localhost", "condor_history answers", "a pack of 2 tasks ran"} {
			assert.Contains(t, said, words)
		}
	})
}

func TestNodesThatOnlyClaimToSeeTheWorkDirectoryOnHTCondor(t *testing.T) {
	if !*slow {
		t.Skip("a job waits two minutes for its directory; pass -slow")
	}
	t.Parallel()
	u := newUser(t, lab.HTCondor(t).Env()...)
	unshared := t.TempDir()
	u.Prefix = e2e.WithBind(t.TempDir(), unshared)
	said := u.Run(t, 125, "--scheduler=htcondor", "--poll=1s", "--fault-retries=0", "--workdir", filepath.Join(unshared, "run"), "--", "true").Errors()
	assert.Contains(t, said, "check that the compute nodes see the work directory")
	t.Log(said)
}
