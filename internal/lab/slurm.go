package lab

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// SlurmOptions shapes a Slurm lab.
type SlurmOptions struct {
	// Accounting adds slurmdbd and its database, and takes a few seconds longer.
	Accounting bool
	// Set holds further lines of slurm.conf.
	Set []string
	// Nodes defaults to 4, and CPUs, for each node, to 160.
	Nodes, CPUs int
}

// SlurmLab is a private Slurm cluster. Its daemons are slurmctld, slurmdbd, mariadb, munged, n1, n2 and so on.
type SlurmLab struct {
	// Dir holds slurm.conf, and the daemons' logs under log/.
	Dir string
}

// The labs' ports lie above the script's default, and below those that the kernel hands out.
const (
	firstSlurmPort = 20000
	lastSlurmPort  = 30000
	slurmPortBlock = 50
)

// Slurm starts a cluster that lasts until the test ends. It leaves the test's own environment alone.
func Slurm(t testing.TB, o SlurmOptions) *SlurmLab {
	t.Helper()
	Require(t, "slurm")
	require.Less(t, o.Nodes+2, slurmPortBlock, "too many nodes for one block of ports")
	port := reserveSlurmPorts(t)
	dir, err := os.MkdirTemp("/tmp", "slurm-lab-") //nolint:usetesting // it holds sockets, so it must be short
	require.NoError(t, err)
	require.NoError(t, os.Chmod(dir, 0o755)) // ordinary users submit too
	l := &SlurmLab{Dir: dir}

	args := []string{"up", dir, "--port", strconv.Itoa(port)}
	if o.Accounting {
		args = append(args, "--accounting")
	}
	if o.Nodes > 0 {
		args = append(args, "--nodes", strconv.Itoa(o.Nodes))
	}
	if o.CPUs > 0 {
		args = append(args, "--cpus", strconv.Itoa(o.CPUs))
	}
	for _, line := range o.Set {
		args = append(args, "--set", line)
	}
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := os.ReadFile(filepath.Join(dir, "log", "slurmctld.log"))
			t.Logf("the end of slurmctld.log:\n%s", log[max(0, len(log)-2000):])
		}
		if _, err := os.Stat(filepath.Join(dir, "env")); err == nil {
			l.Run(t, Script("slurm"), "down", dir)
		}
		require.NoError(t, os.RemoveAll(dir))
	})
	l.Run(t, append([]string{Script("slurm")}, args...)...)
	return l
}

// reserveSlurmPorts holds a block of ports by listening on its last one, which Slurm does
// not use. Only one process can, and the hold ends with the process however that dies.
func reserveSlurmPorts(t testing.TB) int {
	t.Helper()
	listen := func(port int) (net.Listener, error) { return net.Listen("tcp4", fmt.Sprintf("127.0.0.1:%d", port)) }
	free := func(first int) bool {
		for port := first; port < first+slurmPortBlock-1; port++ {
			l, err := listen(port)
			if err != nil {
				return false
			}
			l.Close()
		}
		return true
	}
	for first := firstSlurmPort; first < lastSlurmPort; first += slurmPortBlock {
		hold, err := listen(first + slurmPortBlock - 1)
		if err != nil {
			continue
		}
		if free(first) {
			t.Cleanup(func() { hold.Close() })
			return first
		}
		hold.Close()
	}
	t.Fatalf("no block of free ports from %d to %d", firstSlurmPort, lastSlurmPort)
	return 0
}

// Env returns the variables to add to a child's environment so that it uses this cluster.
func (l *SlurmLab) Env() []string {
	return []string{"SLURM_CONF=" + filepath.Join(l.Dir, "slurm.conf")}
}

// Run runs a command, such as "squeue", "-h", against this cluster and returns its
// standard output without the last newline. It fails the test if the command fails.
func (l *SlurmLab) Run(t testing.TB, args ...string) string {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = "/"
	cmd.Env = append(os.Environ(), l.Env()...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%q said:\n%s%s", args, out, &stderr)
	return strings.TrimSuffix(string(out), "\n")
}

// Stop ends a daemon and waits for it.
func (l *SlurmLab) Stop(t testing.TB, daemon string) {
	t.Helper()
	l.Run(t, Script("slurm"), "stop", l.Dir, daemon)
}

// Start starts a stopped daemon with its saved state. It may not answer yet.
func (l *SlurmLab) Start(t testing.TB, daemon string) {
	t.Helper()
	l.Run(t, Script("slurm"), "start", l.Dir, daemon)
}

// Signal sends a signal to a running daemon.
func (l *SlurmLab) Signal(t testing.TB, daemon string, sig syscall.Signal) {
	t.Helper()
	pid, err := l.pid(daemon)
	require.NoError(t, err, "%s is not running", daemon)
	require.NoError(t, syscall.Kill(pid, sig))
}

func (l *SlurmLab) pid(daemon string) (int, error) {
	text, err := os.ReadFile(filepath.Join(l.Dir, "run", daemon+".pid"))
	if err != nil {
		return 0, err
	}
	pid := strings.TrimSpace(string(text))
	env, err := os.ReadFile(filepath.Join("/proc", pid, "environ"))
	if err != nil {
		return 0, err
	}
	if !bytes.Contains(env, []byte("SLURM_LAB="+l.Dir+"\x00")) {
		return 0, errors.New("another process has its pid")
	}
	return strconv.Atoi(pid)
}
