package lab

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// slurmPrefix names the variable that holds the directory in which a Slurm other than Debian's
// was installed. The lab's script reads it too.
const slurmPrefix = "GRIDEXEC_SLURM"

// That Slurm's commands go first on PATH before any test runs, since tests put shims in front of
// what they find there. A test binary that another has started keeps its order.
func init() {
	prefix, path := os.Getenv(slurmPrefix), os.Getenv("PATH")
	if bin := filepath.Join(prefix, "bin"); prefix != "" && !slices.Contains(filepath.SplitList(path), bin) {
		os.Setenv("PATH", bin+":"+path)
	}
}

// SlurmOptions shapes a Slurm lab.
type SlurmOptions struct {
	// Accounting adds slurmdbd and its database, and takes a few seconds longer.
	Accounting bool
	// CgroupV2 is for a test in the NFS lab's guest.
	CgroupV2 bool
	// Set holds further lines of slurm.conf. A test that calls on a stopped daemon sets a short MessageTimeout.
	Set []string
	// Nodes defaults to 4, and CPUs, for each node, to 160.
	Nodes, CPUs int
}

// SlurmLab is a private Slurm cluster. Its daemons are slurmctld, slurmdbd, mariadb, munged, n1, n2 and so on.
type SlurmLab struct{ cluster }

// The labs' ports lie above the script's default, and below those that the kernel hands out.
const (
	firstSlurmPort = 20000
	lastSlurmPort  = 30000
	slurmPortBlock = 50
)

// patient keeps a loaded machine from turning a slow answer into an error, or a slow launch into a node's failure.
var patient = []string{"MessageTimeout=100", "BatchStartTimeout=600"}

// Slurm starts a cluster that lasts until the test ends. It leaves the test's own environment alone.
// The Slurm is Debian's, or the one whose prefix GRIDEXEC_SLURM names.
func Slurm(t testing.TB, o SlurmOptions) *SlurmLab {
	t.Helper()
	Require(t, "slurm")
	require.Less(t, o.Nodes+2, slurmPortBlock, "too many nodes for one block of ports")
	port := reservePorts(t)
	l := &SlurmLab{newCluster(t, "slurm")}
	l.env = func() []string { return []string{"SLURM_CONF=" + filepath.Join(l.Dir, "slurm.conf")} }
	l.owns = func(proc string) bool {
		env, _ := os.ReadFile(filepath.Join(proc, "environ"))
		return bytes.Contains(env, []byte("SLURM_LAB="+l.Dir+"\x00"))
	}

	args := []string{"--port", strconv.Itoa(port)}
	if o.Accounting {
		args = append(args, "--accounting")
	}
	if o.CgroupV2 {
		args = append(args, "--cgroup-v2")
	}
	if o.Nodes > 0 {
		args = append(args, "--nodes", strconv.Itoa(o.Nodes))
	}
	if o.CPUs > 0 {
		args = append(args, "--cpus", strconv.Itoa(o.CPUs))
	}
	for _, line := range slices.Concat(patient, o.Set) {
		args = append(args, "--set", line)
	}
	l.up(t, "log/slurmctld.log", args...)
	return l
}

// RequireMemoryLimits skips a test unless the kernel enforces this cluster's memory limits.
func (l *SlurmLab) RequireMemoryLimits(t testing.TB) {
	t.Helper()
	conf, err := os.ReadFile(filepath.Join(l.Dir, "slurm.conf"))
	require.NoError(t, err)
	if !bytes.Contains(conf, []byte("TaskPlugin=task/cgroup")) {
		Skip(t, "the Slurm lab enforces memory limits only with cgroup v1")
	}
}

// InstallSlurm installs what a cluster without accounting needs, and starts none.
func InstallSlurm(t testing.TB) {
	t.Helper()
	Require(t, "slurm")
	out, err := exec.Command(Script("slurm"), "prepare").CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// SlurmVariables are those with which a test in the NFS lab's guest gets the same Slurm as here.
func SlurmVariables() []string {
	return []string{"GRIDEXEC_LABS=1", slurmPrefix + "=" + os.Getenv(slurmPrefix)}
}

// reservePorts holds a block of ports by listening on its last one, which Slurm does
// not use. Only one process can, and the hold ends with the process however that dies.
func reservePorts(t testing.TB) int {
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

// AccountedUser is an ordinary user for a cluster that enforces accounts. Current Slurm gives the name "nobody" none.
const AccountedUser = "daemon"

// AddAccount makes an account for a user, with limits such as "MaxSubmitJobs=5", and waits for the controller to know it.
// A user's first account is their default.
func (l *SlurmLab) AddAccount(t testing.TB, user, account string, limits ...string) {
	t.Helper()
	l.Run(t, "sacctmgr", "-i", "add", "account", account)
	l.Run(t, append([]string{"sacctmgr", "-i", "add", "user", user, "Account=" + account}, limits...)...)
	require.Eventually(t, func() bool {
		return strings.Contains(l.Run(t, "scontrol", "show", "assoc_mgr", "flags=assoc"), "Account="+account+" UserName="+user)
	}, time.Minute, 100*time.Millisecond, "the controller does not know the account")
}
