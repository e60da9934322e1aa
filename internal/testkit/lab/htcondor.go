package lab

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

// HTCondorLab is a private HTCondor pool with one node. Its daemons are schedd, startd and negotiator.
type HTCondorLab struct{ cluster }

// HoldsForMemory is the setting with which a pool holds a job that uses more memory than it asked for.
const HoldsForMemory = "use POLICY : Hold_If_Memory_Exceeded"

// HTCondor starts a pool that lasts until the test ends, with further lines of configuration. It leaves the test's own environment alone.
func HTCondor(t testing.TB, settings ...string) *HTCondorLab {
	t.Helper()
	Require(t, "htcondor")
	l := &HTCondorLab{newCluster(t, "htcondor")}
	l.env = func() []string {
		return []string{"CONDOR_CONFIG=" + filepath.Join(l.Dir, "condor_config"), "PATH=" + filepath.Join(l.Dir, "bin") + ":" + os.Getenv("PATH")}
	}
	args := []string{"--port", strconv.Itoa(reservePorts(t))}
	for _, setting := range settings {
		args = append(args, "--set", setting)
	}
	l.up(t, "log/SchedLog", args...)
	return l
}

// KnowsOfStart reports whether the schedd has heard that a job began. Until then, it would run the job again after an eviction.
func (l *HTCondorLab) KnowsOfStart(t testing.TB, job string) bool {
	t.Helper()
	return l.Run(t, "condor_q", job, "-af", "JobCurrentStartExecutingDate > 0") == "true"
}
