package lab

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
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
type SlurmLab struct{ cluster }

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
	if o.Nodes > 0 {
		args = append(args, "--nodes", strconv.Itoa(o.Nodes))
	}
	if o.CPUs > 0 {
		args = append(args, "--cpus", strconv.Itoa(o.CPUs))
	}
	for _, line := range o.Set {
		args = append(args, "--set", line)
	}
	l.up(t, "log/slurmctld.log", args...)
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
