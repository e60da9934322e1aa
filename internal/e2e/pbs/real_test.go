package pbs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/internal/testkit/e2e"
	"github.com/gridexec/gridexec/internal/testkit/lab"
)

// realSite is an ordinary user on a real OpenPBS. Each test has a directory of its own, and leaves no job.
type realSite struct {
	*lab.PBSLab
	t       *testing.T
	user    e2e.User
	history bool
}

func TestOnARealOpenPBS(t *testing.T) {
	for _, history := range []bool{true, false} {
		t.Run(fmt.Sprint("history=", history), func(t *testing.T) { onARealOpenPBS(t, history) })
	}
}

func onARealOpenPBS(t *testing.T, history bool) {
	l := lab.PBS(t, history)
	for name, test := range map[string]func(realSite){
		"a task that renames its job":         realSite.taskRenamesItsJob,
		"a hook that renames jobs":            realSite.hookRenamesJobs,
		"a queued job that is deleted":        realSite.queuedJobIsDeleted,
		"a routing queue with a limit":        realSite.routingQueueHasALimit,
		"routing beside other jobs":           realSite.routingBesideOtherJobs,
		"routing with a limit on CPUs":        realSite.routingLimitsCPUs,
		"routing that rejects a job":          realSite.routingRejects,
		"threads in the slots of a pack":      realSite.slotsHaveTheirThreads,
		"default arguments of qsub":           realSite.qsubHasDefaults,
		"an element that ends before others":  realSite.elementEndsFirst,
		"a node that is down":                 realSite.nodeIsDown,
		"a dependency that fails":             realSite.dependencyFails,
		"a profile that reads standard input": realSite.profileReadsInput,
		"a limit on arrays":                   realSite.arraysHaveALimit,
		"a refusal":                           realSite.submitIsRefused,
		"a server that is down":               realSite.serverIsDown,
		"a cancel of scattered queued jobs":   realSite.scatteredJobsAreCancelled,
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(l.Home(), strings.ReplaceAll(name, " ", "-"))
			l.Run(t, append(l.AsUser(), "mkdir", dir)...)
			s := realSite{l, t, e2e.User{Dir: dir, Prefix: l.AsUser()}, history}
			test(s)
			s.awaitJobs(0)
		})
	}
}

// batch runs a command as the tasks t0, t1 and so on.
func (s realSite) batch(n int, command string, flags ...string) *e2e.Process {
	var tasks []e2e.Line
	for i := range n {
		tasks = append(tasks, e2e.Line{"name": fmt.Sprint("t", i), "command": command})
	}
	args := []string{"batch", "--scheduler=pbs", "--json", "--poll=1s", "--marker-timeout=3s", "--workdir=run", "--max-failures=never"}
	return s.user.Start(s.t, slices.Concat(args, flags, []string{e2e.WriteTasks(s.t, s.user.Dir, tasks...)})...)
}

func (s realSite) fresh() { require.NoError(s.t, os.RemoveAll(filepath.Join(s.user.Dir, "run"))) }

// awaitJobs waits until so many jobs and arrays are alive, and returns their IDs.
func (s realSite) awaitJobs(n int, filter ...string) (ids []string) {
	e2e.Await(s.t, fmt.Sprint(n, " jobs"), func() bool {
		ids = strings.Fields(s.Run(s.t, append([]string{"qselect"}, filter...)...))
		return len(ids) == n
	})
	return ids
}

// awaitAll waits until the run has n tasks, each of which meets a condition.
func (s realSite) awaitAll(n int, what string, holds func(e2e.Task) bool) {
	e2e.Await(s.t, what, func() bool {
		count := 0
		for _, task := range s.user.Status(s.t, "run") {
			if holds(task) {
				count++
			}
		}
		return count == n
	})
}

func isRunning(task e2e.Task) bool { return task.State == "running" && task.JobID != "" }

func (s realSite) allEnd(owner *e2e.Process, n int, state string) {
	owner.Exit()
	require.Len(s.t, owner.Tasks(), n)
	for _, task := range owner.Tasks() {
		assert.Equal(s.t, state, task.State, "%+v", task)
		assert.Equal(s.t, 1, task.Attempts, "%+v", task)
	}
}

// The sleep outlasts the wait for the marker of a job that looks gone.
func (s realSite) taskRenamesItsJob() {
	s.allEnd(s.batch(1, `qalter -N case.a "$PBS_JOBID" && sleep 15`), 1, "succeeded")
}

func (s realSite) hookRenamesJobs() {
	hook := filepath.Join(s.user.Dir, "hook.py")
	require.NoError(s.t, os.WriteFile(hook, []byte("import pbs\npbs.event().job.Job_Name = 'site'\n"), 0o600))
	s.Configure(s.t, "create hook rename event = queuejob", "import hook rename application/x-python default "+hook)
	defer s.Configure(s.t, "delete hook rename")
	// This qsub loses the answer, so the owner has neither the job's ID nor its name.
	front := "#!/bin/sh\n[ \"$1\" = -f ] || exec real-qsub \"$@\"\nreal-qsub \"$@\" >/dev/null\n"
	require.NoError(s.t, os.WriteFile(filepath.Join(s.user.Dir, "qsub"), []byte(front), 0o755))
	s.user.Prefix = append(s.AsUser(), "sh", "-c", `ln -s "$(command -v qsub)" real-qsub 2>/dev/null; PATH=$PWD:$PATH exec "$@"`, "sh")

	owner := s.batch(3, "sleep 300")
	s.awaitJobs(1, "-N", "site")
	s.awaitAll(3, "the jobs to be found", isRunning)
	s.user.Run(s.t, 0, "cancel", "--workdir=run")
	s.allEnd(owner, 3, "cancelled")
}

func (s realSite) queuedJobIsDeleted() {
	if !s.history {
		s.t.Skip("only history says who deleted a job")
	}
	hasJob := func(task e2e.Task) bool { return task.JobID != "" }
	for _, n := range []int{1, 3} {
		s.fresh()
		owner := s.batch(n, "true", "--submit-arg=-h")
		s.awaitAll(n, "the jobs", hasJob)
		s.Run(s.t, append(s.AsRoot(), "qdel", s.awaitJobs(1)[0])...)
		s.awaitAll(n, "a retry after the administrator's delete", func(task e2e.Task) bool { return task.Attempts == 2 && hasJob(task) })
		for _, id := range strings.Fields(s.Run(s.t, "qselect")) {
			s.Run(s.t, "qdel", id)
		}
		owner.Exit()
		require.Len(s.t, owner.Tasks(), n)
		for _, task := range owner.Tasks() {
			assert.Equal(s.t, "cancelled", task.State, "%+v", task)
			assert.Equal(s.t, 2, task.Attempts)
		}
	}
}

func (s realSite) submitIsRefused() {
	for arg, words := range map[string]string{
		"-Wfoo=1":                                "Error (15002)",
		"-lmin_walltime=10:00,max_walltime=5:00": "can not be greater",
		"-Wdepend=afterok:99999":                 "does not know the job 99999",
		"-vA=1,,=":                               "cannot send environment",
	} {
		s.t.Run(arg, func(t *testing.T) {
			s := realSite{s.PBSLab, t, s.user, s.history}
			s.fresh()
			owner := s.batch(1, "true", "--submit-arg="+arg)
			owner.Ends(1)
			assert.Equal(t, "refused", owner.Tasks()["t0"].Cause)
			assert.Contains(t, owner.Tasks()["t0"].Detail, words)
		})
	}
}

func (s realSite) serverIsDown() {
	s.Stop(s.t, "server")
	owner := s.batch(1, "true", "--log-level=debug")
	e2e.Await(s.t, "five submits", func() bool { return strings.Count(owner.Errors(), "grid_token=") >= 5 })
	s.Start(s.t, "server")
	owner.Ends(0)
}

// Named one by one in a single qdel, such elements crash the server.
func (s realSite) scatteredJobsAreCancelled() {
	owner := s.batch(6, "true", "--submit-arg=-h")
	s.awaitAll(6, "the jobs", func(task e2e.Task) bool { return task.JobID != "" })
	s.user.Run(s.t, 0, "cancel", "--workdir=run", "t1", "t3", "t5")
	e2e.Await(s.t, "three elements to go", func() bool { return strings.Contains(s.Run(s.t, "qstat", "-f"), "Queued:3") })
	s.user.Run(s.t, 0, "cancel", "--workdir=run")
	s.allEnd(owner, 6, "cancelled")
}

// The last task is a single job, for which PBS would refuse the throttle.
func (s realSite) routingQueueHasALimit() {
	s.Configure(s.t, `create queue small queue_type = e, enabled = t, started = t, max_queued = "[u:PBS_GENERIC=4]"`,
		"create queue route queue_type = r, route_destinations = small, route_retry_time = 1", "set queue route enabled = t, started = t")
	s.allEnd(s.batch(9, "true", "--queue=route", "--submit-arg=-Wmax_run_subjobs=2"), 9, "succeeded")
}

// route makes a routing queue that leads to one queue with these settings, and returns the flag that names it.
func (s realSite) route(name, settings string) string {
	s.Configure(s.t, "create queue "+name+" queue_type = e, enabled = t, started = t, "+settings,
		"create queue to-"+name+" queue_type = r, route_retry_time = 1, route_destinations = "+name, "set queue to-"+name+" enabled = t, started = t")
	return "--queue=to-" + name
}

func (s realSite) routingBesideOtherJobs() {
	queue := s.route("shared", `max_queued = "[u:PBS_GENERIC=5]"`)
	other := s.Run(s.t, "qsub", "-q", "shared", "-h", "-J", "1-2", "--", "/bin/true")
	defer s.Run(s.t, "qdel", other)
	s.allEnd(s.batch(8, "true", queue), 8, "succeeded")
}

func (s realSite) routingLimitsCPUs() {
	for name, setting := range map[string]string{"held": "max_queued_res", "queued": "queued_jobs_threshold_res"} {
		queue := s.route(name, setting+`.ncpus = "[u:PBS_GENERIC=4]"`)
		s.fresh()
		s.allEnd(s.batch(5, "true", queue, "--cpus=2"), 5, "succeeded")
		s.fresh()
		s.batch(4, "true", queue, "--cpus=2", "--pack=4", "--pack-slots=4").Ends(0)
		s.fresh()
		owner := s.batch(1, "true", queue, "--cpus=5", "--kill-blocked=2s")
		owner.Ends(1)
		assert.Contains(s.t, owner.Tasks()["t0"].Detail, setting+".ncpus")
	}
}

func (s realSite) routingRejects() {
	queue := s.route("brief", "resources_max.walltime = 00:05:00")
	owner := s.batch(12, "true", queue, "--time=2m", "--pack=6", "--fault-retries=0")
	s.allEnd(owner, 12, "succeeded")
	assert.Equal(s.t, 1, strings.Count(owner.Errors(), "smaller packs"), owner.Errors())

	for queue, words := range map[string]string{
		queue: "resources_max.walltime = 00:05:00",
		s.route("private", "acl_user_enable = t, acl_users = user2"): "rejected by all possible destinations",
	} {
		s.fresh()
		owner = s.batch(1, "true", queue, "--time=10m")
		owner.Ends(1)
		assert.Equal(s.t, "refused", owner.Tasks()["t0"].Cause)
		assert.Contains(s.t, owner.Tasks()["t0"].Detail, words)
	}
}

// An array in a routing queue has no comment, so the server lends it that of its deleted element.
func (s realSite) elementEndsFirst() {
	queue := s.route("later", "priority = 0")
	s.Configure(s.t, "set queue to-later started = f")
	owner := s.batch(3, "true", queue, "--log-level=debug")
	s.awaitAll(3, "the jobs", func(task e2e.Task) bool { return task.JobID != "" })
	s.user.Run(s.t, 0, "cancel", "--workdir=run", "t0")
	e2e.Await(s.t, "the comment", func() bool { return strings.Contains(s.Run(s.t, "qstat", "-f"), "Subjob finished") })
	polls := strings.Count(owner.Errors(), "qselect")
	e2e.Await(s.t, "more polls", func() bool { return strings.Count(owner.Errors(), "qselect") >= polls+5 })
	s.awaitAll(2, "the true reason", func(task e2e.Task) bool { return strings.Contains(task.Detail, "routing queue") })
	s.user.Run(s.t, 0, "cancel", "--workdir=run")
	s.allEnd(owner, 3, "cancelled")
}

func (s realSite) slotsHaveTheirThreads() {
	s.user.Env = append(s.user.Env, "OMP_NUM_THREADS=7") // PBS overrides it, also under -V
	expect := func(threads string, flags ...string) {
		s.fresh()
		flags = append(flags, "--cpus=2", "--pack=4", "--pack-slots=4")
		s.allEnd(s.batch(4, "[[ $OMP_NUM_THREADS == "+threads+" ]]", flags...), 4, "succeeded")
	}
	expect("2")
	expect("2", "--kill-idle=1h") // the worker leaves that rule to bash
	expect("3", "--submit-arg=-lselect=1:ompthreads=3")
	profile := filepath.Join(s.Home(), ".bash_profile")
	require.NoError(s.t, os.WriteFile(profile, []byte("export OMP_NUM_THREADS=5\n"), 0o644))
	defer os.Remove(profile)
	expect("5")
}

func (s realSite) qsubHasDefaults() {
	s.Configure(s.t, `set server default_qsub_arguments = "-l mem=1gb -k oe"`)
	defer s.Configure(s.t, "unset server default_qsub_arguments")
	s.allEnd(s.batch(2, "[[ $NCPUS == 2 ]]", "--cpus=2"), 2, "succeeded")
	s.fresh()
	s.allEnd(s.batch(1, `[[ $(wc -l <"$PBS_NODEFILE") == 3 ]]`, "--ntasks=3"), 1, "succeeded")
	s.awaitJobs(0)
	kept, err := filepath.Glob(filepath.Join(s.Home(), "*.[oe][0-9]*"))
	require.NoError(s.t, err)
	assert.Empty(s.t, kept)
}

func (s realSite) nodeIsDown() {
	s.Run(s.t, "pbsnodes", "-o", "pbslab")
	defer s.Run(s.t, "pbsnodes", "-r", "pbslab")
	owner := s.batch(1, "true", "--submit-arg=-lselect=1:host=pbslab", "--kill-blocked=2s")
	owner.Ends(1)
	assert.Equal(s.t, "blocked", owner.Tasks()["t0"].Cause)
	assert.Contains(s.t, owner.Tasks()["t0"].Detail, "node pbslab is offline")
}

func (s realSite) dependencyFails() {
	for _, n := range []int{1, 3} {
		s.fresh()
		parent := s.Run(s.t, "qsub", "-h", "-j", "oe", "-o", "localhost:/dev/null", "--", "/bin/false")
		owner := s.batch(n, "true", "--submit-arg=-Wdepend=afterok:"+parent)
		s.awaitJobs(2)
		s.Run(s.t, "qrls", parent)
		owner.Ends(1)
		require.Len(s.t, owner.Tasks(), n)
		for _, task := range owner.Tasks() {
			assert.Equal(s.t, map[bool]string{true: "blocked", false: "refused"}[s.history], task.Cause, "%+v", task)
			assert.Equal(s.t, 1, task.Attempts)
			assert.Contains(s.t, task.Detail, parent)
		}
	}
}

func (s realSite) profileReadsInput() {
	profile := filepath.Join(s.Home(), ".bash_profile")
	require.NoError(s.t, os.WriteFile(profile, []byte("read -r answer\n"), 0o644))
	defer os.Remove(profile)
	owner := s.batch(1, "true", "--fault-retries=0")
	owner.Ends(1)
	assert.Equal(s.t, "never-started", owner.Tasks()["t0"].Cause)
	if s.history {
		assert.Contains(s.t, owner.Tasks()["t0"].Detail, "~/.bash_profile")
	}
}

func (s realSite) arraysHaveALimit() {
	s.Configure(s.t, "set server max_array_size = 3")
	defer s.Configure(s.t, "set server max_array_size = 10000")
	owner := s.batch(12, "true")
	s.allEnd(owner, 12, "succeeded")
	assert.Equal(s.t, 1, strings.Count(owner.Errors(), "at most 3 jobs"), owner.Errors())
}
