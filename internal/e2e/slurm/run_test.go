package slurm_test

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/internal/testkit/e2e"
	"github.com/gridexec/gridexec/internal/testkit/lab"
)

// run is one user's batch, in a directory of its own, with a shim in front of each Slurm command.
type run struct {
	e2e.User
	t        *testing.T
	c        cluster
	uid, gid int
	workdir  string
	starts   e2e.Starts

	lines []e2e.Line
	want  map[string]outcome
	owner *e2e.Process
}

// outcome is what must become of a task.
type outcome struct {
	State, Cause string
	Starts       int
}

var (
	succeeds      = outcome{State: "succeeded", Starts: 1}
	succeedsAgain = outcome{State: "succeeded", Starts: 2}
	isCancelled   = outcome{State: "cancelled", Starts: 1}
	isWithdrawn   = outcome{State: "cancelled"}
	isRefused     = outcome{State: "failed", Cause: "refused"}
)

func fails(cause string) outcome { return outcome{State: "failed", Cause: cause, Starts: 1} }

// Shell text for tasks.
const (
	forEver = "sleep 3600"
	// alone fails a task while another copy of it runs.
	alone = "exec 5>lock; flock --nonblock 5 || exit 9; "
	// killWrapper ends the job as a scheduler's SIGKILL does, with no marker.
	killWrapper = "kill -KILL $PPID; " + forEver
	// exitZeroOnTerm makes a task look like a success when its job is ended.
	exitZeroOnTerm = "trap 'exit 0' TERM; " + forEver + " & wait"
)

func newRun(t *testing.T, c cluster) *run {
	t.Helper()
	if c.accounting {
		return newRunAs(t, c, lab.AccountedUser)
	}
	return newRunAs(t, c, "nobody")
}

func newRunAs(t *testing.T, c cluster, name string) *run {
	t.Helper()
	u, err := user.Lookup(name)
	require.NoError(t, err)
	r := &run{t: t, c: c, want: map[string]outcome{}}
	r.uid, _ = strconv.Atoi(u.Uid)
	r.gid, _ = strconv.Atoi(u.Gid)
	r.Dir, err = os.MkdirTemp("", "e2e-slurm") //nolint:usetesting // only root can reach t.TempDir
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(r.Dir) })
	require.NoError(t, os.Chown(r.Dir, r.uid, r.gid))
	r.Env, r.Prefix = c.Env(), []string{"setpriv", "--reuid=" + u.Uid, "--regid=" + u.Gid, "--clear-groups"}
	r.workdir, r.starts = r.path("run"), e2e.Starts(r.path("starts"))
	r.installShims()
	return r
}

// path is below the run's own directory, unless it is absolute.
func (r *run) path(parts ...string) string {
	if path := filepath.Join(parts...); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(r.Dir, filepath.Join(parts...))
}

func (r *run) mkdir(parts ...string) string {
	path := r.path(parts...)
	require.NoError(r.t, os.MkdirAll(path, 0o755))
	require.NoError(r.t, os.Chown(path, r.uid, r.gid))
	return path
}

// read is a file's text, or nothing while there is no such file.
func (r *run) read(parts ...string) string {
	text, err := os.ReadFile(r.path(parts...))
	if !os.IsNotExist(err) {
		require.NoError(r.t, err)
	}
	return string(text)
}

// gate returns shell text that blocks until open is called.
func (r *run) gate() (wait string, open func()) {
	f, err := os.CreateTemp(r.Dir, "gate")
	require.NoError(r.t, err)
	r.t.Cleanup(func() { f.Close() })
	require.NoError(r.t, f.Chmod(0o644))
	require.NoError(r.t, syscall.Flock(int(f.Fd()), syscall.LOCK_EX))
	return fmt.Sprintf("flock --shared '%s' true", f.Name()),
		func() { require.NoError(r.t, syscall.Flock(int(f.Fd()), syscall.LOCK_UN)) }
}

// task adds a task that counts its start. Its line can be given further keys.
func (r *run) task(name, text string, want outcome) e2e.Line {
	line := e2e.Line{"name": name, "command": r.starts.Count(name) + "; " + text}
	r.lines, r.want[name] = append(r.lines, line), want
	return line
}

// tasks adds n tasks, named prefix0, prefix1 and so on.
func (r *run) tasks(prefix string, n int, text string, want outcome) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = prefix + strconv.Itoa(i)
		r.task(names[i], text, want)
	}
	return names
}

// firstTime is shell text that runs text in a task's first start, and nothing in later ones.
func firstTime(text string) string { return "if mkdir tried 2>/dev/null; then " + text + "; fi" }

// awaitFirstTime waits until a task is inside firstTime, so that no later start can take itself for the first.
func (r *run) awaitFirstTime(name string) e2e.Task {
	r.t.Helper()
	r.await("the first time of "+name, func() bool { return r.exists("tried") })
	return r.awaitStarted(name)[name]
}

func (r *run) batchArgs(flags ...string) []string {
	file := e2e.WriteTasks(r.t, r.Dir, r.lines...)
	return slices.Concat([]string{"batch", "--scheduler=slurm", "--json", "--workdir", r.workdir}, flags, []string{file})
}

// start starts the batch, or resumes it.
func (r *run) start(flags ...string) {
	r.t.Helper()
	r.owner = r.Start(r.t, r.batchArgs(append([]string{"--poll=1s"}, flags...)...)...)
}

func (r *run) killOwner() {
	r.t.Helper()
	r.owner.Signal(syscall.SIGKILL)
	r.owner.Ends(-1)
	r.owner = nil
}

// finish waits for the batch, and requires each task's outcome and an empty queue.
func (r *run) finish() map[string]e2e.Task {
	r.t.Helper()
	status := r.owner.Exit()
	tasks := r.verify(r.owner.Tasks())
	recorded := r.Status(r.t, r.workdir)
	for name, task := range tasks {
		if task.JobID == "" { // the job of an uncertain submit can be found after its marker
			task.JobID = recorded[name].JobID
			tasks[name] = task
		}
	}
	assert.Equal(r.t, tasks, recorded, "status must agree with what the batch printed")
	wantStatus := 0
	for _, want := range r.want {
		if want.State != "succeeded" {
			wantStatus = 1
		}
	}
	require.Equal(r.t, wantStatus, status, "exit status")
	r.awaitNoJobs()
	return r.verify(tasks) // no job that outlived the owner has started anything
}

func (r *run) verify(tasks map[string]e2e.Task) map[string]e2e.Task {
	r.t.Helper()
	starts := r.starts.Read(r.t)
	for name, want := range r.want {
		task := tasks[name]
		require.Equal(r.t, want, outcome{task.State, task.Cause, starts[name]}, "task %q: %+v", name, task)
	}
	require.Len(r.t, tasks, len(r.want))
	return tasks
}

// await waits for a condition, and gives up at once if the owner ends without it.
func (r *run) await(what string, holds func() bool) {
	r.t.Helper()
	e2e.Await(r.t, what, func() bool {
		ended := r.owner != nil && hasExited(r.owner)
		if holds() {
			return true
		}
		if ended {
			require.FailNow(r.t, "the owner ended before "+what, r.owner.Output())
		}
		return false
	})
}

func hasExited(p *e2e.Process) bool {
	select {
	case <-p.Exited():
		return true
	default:
		return false
	}
}

// awaitStatus waits until status shows something of each named task, and returns that status.
func (r *run) awaitStatus(what string, holds func(e2e.Task) bool, names ...string) (tasks map[string]e2e.Task) {
	r.t.Helper()
	r.await(fmt.Sprintf("status shows %q for %q", what, names), func() bool {
		tasks = r.Status(r.t, r.workdir)
		return !slices.ContainsFunc(names, func(name string) bool { return !holds(tasks[name]) })
	})
	return tasks
}

func (r *run) awaitState(state string, names ...string) map[string]e2e.Task {
	r.t.Helper()
	return r.awaitStatus(state, func(task e2e.Task) bool { return task.State == state }, names...)
}

func (r *run) awaitDetail(text string, names ...string) map[string]e2e.Task {
	r.t.Helper()
	return r.awaitStatus(text, func(task e2e.Task) bool { return strings.Contains(task.Detail, text) }, names...)
}

// awaitStarted waits until the tasks' commands have begun, which "running" alone does not prove.
func (r *run) awaitStarted(names ...string) map[string]e2e.Task {
	r.t.Helper()
	r.await(fmt.Sprintf("the start of %q", names), func() bool {
		starts := r.starts.Read(r.t)
		return !slices.ContainsFunc(names, func(name string) bool { return starts[name] == 0 })
	})
	return r.awaitState("running", names...)
}

// otherJob submits a job of the same user that has nothing to do with the run, and returns its ID.
func (r *run) otherJob(flags ...string) string {
	r.t.Helper()
	return r.c.Run(r.t, slices.Concat(r.Prefix, []string{"sbatch", "--parsable", "--output=/dev/null", "--wrap", forEver}, flags)...)
}

func (c cluster) state(t *testing.T, job string) string {
	t.Helper()
	return c.Run(t, "squeue", "--noheader", "--states=all", "--format=%T", "--jobs="+job)
}

func requireOneAttempt(t *testing.T, tasks map[string]e2e.Task) {
	t.Helper()
	for name, task := range tasks {
		require.Equal(t, 1, task.Attempts, "attempts of %s", name)
	}
}
