package lab

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// GridEngineLab is a private Grid Engine cell. Its daemons are qmaster and execd.
type GridEngineLab struct {
	// Dir is its SGE_ROOT.
	Dir string
}

// GridEngine starts a cell that lasts until the test ends. It leaves the test's own environment alone.
func GridEngine(t testing.TB) *GridEngineLab {
	t.Helper()
	Require(t, "gridengine")
	dir, err := os.MkdirTemp("/tmp", "sge-lab-") //nolint:usetesting // the script needs a plain path
	require.NoError(t, err)
	require.NoError(t, os.Chmod(dir, 0o755)) // ordinary users submit too
	l := &GridEngineLab{Dir: dir}
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := os.ReadFile(filepath.Join(dir, "spool", "qmaster", "messages"))
			t.Logf("the end of qmaster's messages:\n%s", log[max(0, len(log)-2000):])
		}
		if _, err := os.Stat(filepath.Join(dir, "env")); err == nil {
			l.Run(t, Script("gridengine"), "down", dir)
		}
		require.NoError(t, os.RemoveAll(dir))
	})
	l.Run(t, Script("gridengine"), "up", dir)
	return l
}

// Env returns the variables, PATH among them, to add to a child's environment so that it uses this cell.
func (l *GridEngineLab) Env() []string {
	return []string{
		"SGE_ROOT=" + l.Dir, "SGE_CELL=default", "SGE_QMASTER_PORT=6444", "SGE_EXECD_PORT=6445",
		"PATH=" + filepath.Join(l.Dir, "bin") + ":" + os.Getenv("PATH"),
	}
}

// Run runs a command, such as "qstat", against this cell and returns its standard output
// without the last newline. It fails the test if the command fails.
func (l *GridEngineLab) Run(t testing.TB, args ...string) string {
	t.Helper()
	cmd := exec.Command("env", args...) // which searches the cell's PATH
	cmd.Dir = "/"
	cmd.Env = append(os.Environ(), l.Env()...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%q said:\n%s%s", args, out, &stderr)
	return strings.TrimSuffix(string(out), "\n")
}

// Stop ends a daemon and waits for it.
func (l *GridEngineLab) Stop(t testing.TB, daemon string) {
	t.Helper()
	l.Run(t, Script("gridengine"), "stop", l.Dir, daemon)
}

// Start starts a stopped daemon with its saved state. It may not answer yet.
func (l *GridEngineLab) Start(t testing.TB, daemon string) {
	t.Helper()
	l.Run(t, Script("gridengine"), "start", l.Dir, daemon)
}

// Signal sends a signal to a running daemon.
func (l *GridEngineLab) Signal(t testing.TB, daemon string, sig syscall.Signal) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(l.Dir, "run", daemon+".pid"))
	require.NoError(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	require.NoError(t, err)
	its, err := os.Stat(filepath.Join("/proc", strconv.Itoa(pid), "ns", "net"))
	require.NoError(t, err, "%s is not running", daemon)
	ours, err := os.Stat(filepath.Join(l.Dir, "run", "net"))
	require.NoError(t, err)
	require.True(t, os.SameFile(its, ours), "another process has the pid of %s", daemon)
	require.NoError(t, syscall.Kill(pid, sig))
}
