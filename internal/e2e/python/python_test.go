// Package python_test runs the Python package: its own tests, its ways of installing, and Dask and Parsl on it.
package python_test

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/internal/rundir/runfs"
	"github.com/gridexec/gridexec/internal/testkit/e2e"
	"github.com/gridexec/gridexec/internal/testkit/faultfs"
	"github.com/gridexec/gridexec/internal/testkit/lab"
)

func TestMain(m *testing.M) { e2e.Main(m) }

var calls = flag.Int("calls", 100, "calls of each map in TestInstalled")

const debian = "/usr/bin/python3"

// newest is the interpreter that GRIDEXEC_PYTHON names, which has the newest packages.
func newest() string { return cmp.Or(os.Getenv("GRIDEXEC_PYTHON"), "python3") }

func requireModules(t *testing.T, python, modules string) {
	if testing.Short() {
		t.Skip("-short builds no program")
	}
	if exec.Command(python, "-c", "import grpc, google.protobuf, cloudpickle, tqdm, "+modules).Run() != nil {
		lab.Skip(t, "%s lacks grpcio, protobuf, cloudpickle, tqdm or one of: %s", python, modules)
	}
}

// newUser is in an empty directory, with the programs on the PATH.
func newUser(t *testing.T) e2e.User {
	bin := filepath.Dir(e2e.Binary(t))
	plugin.once.Do(func() {
		build := exec.Command("go", "build", "-o", bin, "./cmd/gridexec-plugin")
		build.Dir = lab.Root()
		plugin.said, plugin.err = build.CombinedOutput()
	})
	require.NoError(t, plugin.err, "%s", plugin.said)
	return e2e.User{Dir: t.TempDir(), Env: []string{"PATH=" + bin + ":" + os.Getenv("PATH")}}
}

var plugin struct {
	once sync.Once
	said []byte
	err  error
}

var source = filepath.Join(lab.Root(), "plugin", "python")

func script(name string) string {
	return filepath.Join(lab.Root(), "internal", "e2e", "python", "testdata", name)
}

// succeeds waits for a program for as long as the test may last.
func succeeds(t *testing.T, p *e2e.Process) string {
	t.Helper()
	<-p.Exited()
	require.Zero(t, p.Exit(), p.Output())
	return p.Output()
}

func TestThePackage(t *testing.T) {
	t.Parallel()
	for name, python := range map[string]string{"oldest": debian, "newest": newest()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			requireModules(t, python, "pytest")
			u := newUser(t)
			u.Env = append(u.Env, "PYTHONPATH="+source, "PYTHONPYCACHEPREFIX="+filepath.Join(u.Dir, "cache"))
			out := succeeds(t, u.StartProgram(t, python, "-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider",
				"--basetemp", filepath.Join(u.Dir, "t"), filepath.Join(source, "tests")))
			if name == "newest" && strings.Contains(out, "skipped") {
				lab.Skip(t, "%s lacks pandas, ipykernel or ipywidgets", python)
			}
		})
	}
}

func TestTheGuide(t *testing.T) {
	t.Parallel()
	requireModules(t, newest(), "dask, parsl")
	guide, err := os.ReadFile(filepath.Join(lab.Root(), "docs", "python.md"))
	require.NoError(t, err)
	var text string
	for _, block := range regexp.MustCompile("(?s)```python\n(.*?)```").FindAllStringSubmatch(string(guide), -1) {
		text += block[1]
	}
	u := newUser(t)
	u.Env = append(u.Env, "PYTHONPATH="+source, "RUN_TASK_SCHEDULER=local")
	assert.Regexp(t, `^2470\n49 \d\n\n\(5,\)\n81\n$`, succeeds(t, u.StartProgram(t, newest(), "-c", text)))
}

func TestCallsInAContainer(t *testing.T) {
	t.Parallel()
	requireModules(t, debian, "sys")
	env := lab.Apptainer(t)
	image, u := lab.Image(t, env, "tools.sif"), newUser(t)
	u.Env = env
	u.Env = append(u.Env, "PYTHONPATH="+source, "PYTHONDONTWRITEBYTECODE=1",
		// The image borrows Debian's Python, and sees none of the directories that Apptainer would bind by itself.
		"APPTAINER_BIND=/usr,/lib,/lib64", "APPTAINER_NO_MOUNT=tmp,home,cwd")
	program := filepath.Join(filepath.Dir(e2e.Binary(t)), "gridexec-plugin")
	succeeds(t, u.StartProgram(t, debian, script("contained.py"), image, program))
}

func TestDaskAndParslOnSlurm(t *testing.T) {
	t.Parallel()
	requireModules(t, newest(), "dask.array, parsl")
	slurm := lab.Slurm(t, lab.SlurmOptions{Nodes: 1})
	slurm.RequireMemoryLimits(t)
	u := newUser(t)
	u.Env = append(append(u.Env, slurm.Env()...), "PYTHONPATH="+source)
	succeeds(t, u.StartProgram(t, newest(), script("graphs.py")))
}

// At full size:
//
//	GRIDEXEC_LABS=1 go test ./internal/e2e/python -v -timeout 0 -run Installed -calls 10000
func TestInstalled(t *testing.T) {
	t.Parallel()
	requireModules(t, newest(), "pip, setuptools, wheel, venv")
	for _, way := range []struct {
		name    string
		install func(*testing.T) (e2e.User, string)
	}{{"wheel", installWheel}, {"git", installFromGit}} {
		t.Run(way.name, func(t *testing.T) {
			u, python := way.install(t)
			t.Run("local", func(t *testing.T) { mapThroughAKill(t, u, python, "local", filepath.Join(t.TempDir(), "run")) })
			t.Run("slurm", func(t *testing.T) {
				u := u
				u.Env = append(lab.Slurm(t, lab.SlurmOptions{Nodes: 1, CPUs: 4}).Env(), u.Env...)
				// Each side misses what the other has made, until it has listed the directory or, for large pieces, tried to create them.
				nodes := faultfs.Mount(t, t.TempDir())
				login := faultfs.Mount(t, nodes.Backing)
				faults := []*faultfs.Fault{
					nodes.Inject(faultfs.Rule{Effect: faultfs.Stale, Path: "*.call"}),
					nodes.Inject(faultfs.Rule{Effect: faultfs.Stale, Path: "*.data", Until: faultfs.CreateTried}),
					login.Inject(faultfs.Rule{Effect: faultfs.Stale, Regexp: `\.(result|exitcode)$`}),
					login.Inject(faultfs.Rule{Effect: faultfs.Stale, Path: "*.raised.*"}),
				}
				u.Prefix = login.Command(nodes.Dir, "env").Args
				mapThroughAKill(t, u, python, "slurm", filepath.Join(nodes.Dir, "run"))
				for _, fault := range faults {
					assert.Positive(t, fault.Hits())
				}
			})
		})
	}
}

// install makes an environment that has the package's dependencies, and runs shell text that installs it with "$@".
func install(t *testing.T, u e2e.User, text string) (python string) {
	const prepare = `"$0" -m venv --system-site-packages --without-pip env; root=$1
		set -- env/bin/python -m pip install --quiet --no-index --no-build-isolation; `
	succeeds(t, u.StartProgram(t, "bash", "-ec", prepare+text, newest(), lab.Root()))
	return filepath.Join(u.Dir, "env", "bin", "python")
}

func installWheel(t *testing.T) (e2e.User, string) {
	// Without -trimpath, the build cache has every package already.
	u := e2e.User{Dir: t.TempDir(), Env: []string{"PYTHON=" + newest(), "GOFLAGS=-trimpath=false"}}
	return u, install(t, u, `"$root/scripts/release" dist `+runtime.GOOS+"/"+runtime.GOARCH+`; "$@" dist/*.whl; rm -r dist; env/bin/run-task --version`)
}

func installFromGit(t *testing.T) (e2e.User, string) {
	u := newUser(t)
	return u, install(t, u, `mkdir -p copy/plugin; cp -R "$root/plugin/python" copy/plugin; git -C copy init -q; git -C copy add .
		git -C copy -c user.name=test -c user.email=test@example.invalid commit -qm "The working tree"
		"$@" "git+file://$PWD/copy#subdirectory=plugin/python"; rm -rf copy`)
}

// awaitOwnersEnd waits for the plugin of a killed script, for which the next plugin would wait only briefly.
func awaitOwnersEnd(t *testing.T, workdir string) {
	watch := runfs.WatchOwner(workdir)
	e2e.Await(t, "the killed script's plugin to end", func() bool {
		owner, err := watch.Look(t.Context(), 0)
		return err == nil && owner == ""
	})
}

// mapThroughAKill kills the script in mid-run, and starts it again.
func mapThroughAKill(t *testing.T, u e2e.User, python, scheduler, workdir string) {
	u.Dir = t.TempDir()
	starts := e2e.Starts(filepath.Join(u.Dir, "starts"))
	argv := []string{python, script("squares.py"), scheduler, workdir, strconv.Itoa(*calls)}
	first := u.StartProgram(t, argv...)
	for step := 1; step <= 3; step++ { // in steps, since a third may outlast the patience for one condition
		e2e.Await(t, "calls to start", func() bool { return len(starts.Read(t)) >= step**calls/10 })
	}
	first.Signal(syscall.SIGKILL)
	first.Exit()
	awaitOwnersEnd(t, workdir)
	assert.Contains(t, succeeds(t, u.StartProgram(t, argv...)), "right, from "+filepath.Dir(filepath.Dir(python)))
	counts := starts.Read(t)
	require.Len(t, counts, *calls)
	for call, count := range counts {
		require.Equal(t, 1, count, "starts of call %s", call)
	}
}
