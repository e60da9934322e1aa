package slurm

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/grid"
)

func TestResourcesBecomeFlags(t *testing.T) {
	const usual = "--no-requeue --export=ALL"
	args := strings.Fields
	for _, c := range []struct {
		r    grid.Resources
		mode grid.MemoryMode
		want string
	}{
		{grid.Resources{}, grid.MemoryPerJob, usual},
		{grid.Resources{Memory: 1, Time: time.Second}, grid.MemoryPerJob, usual + " --mem=1M --time=1"},
		{grid.Resources{Memory: 1 << 30}, grid.MemoryUnsent, usual},
		{grid.Resources{Memory: 1 << 30, CPUs: 3}, grid.MemoryPerCPU, usual + " --cpus-per-task=3 --mem-per-cpu=342M"},
		{grid.Resources{Memory: 1 << 30, Tasks: 8, Nodes: 2}, grid.MemoryPerCPU, usual + " --mem-per-cpu=256M --nodes=2 --ntasks=8"},
		{grid.Resources{Memory: 2 << 30, MemoryPerCPU: 1 << 30, CPUs: 2}, grid.MemoryPerJob, usual + " --cpus-per-task=2 --mem-per-cpu=1024M"},
		{grid.Resources{Memory: 2 << 30, MemoryPerCPU: 2 << 30}, grid.MemoryUnsent, usual},
		{grid.Resources{QOS: "long", Constraint: "[a|b]&c"}, "", usual + " --qos=long --constraint=[a|b]&c"},
		{grid.Resources{QOS: "long", Constraint: "a", SubmitArgs: args("-qshort --constr=b")}, "", usual + " -qshort --constr=b"},
		{grid.Resources{GPUs: 2, Queue: "a b", Account: "-x"}, "", usual + " --partition=a b --account=-x --gres=gpu:2"},
		{grid.Resources{GPUs: 1, GPUType: "a100", SubmitArgs: args("--gres tmp:9G")}, "", usual + " --gres tmp:9G --gres=tmp:9G,gpu:a100:1"},
		{grid.Resources{GPUs: 1, SubmitArgs: args("--gres=gpu:4")}, "", usual + " --gres=gpu:4"},
		{grid.Resources{GPUs: 1, SubmitArgs: args("-G2")}, "", usual + " -G2"},
		{grid.Resources{Memory: 1, SubmitArgs: args("--mem-per-c 5")}, grid.MemoryPerJob, usual + " --mem-per-c 5"},
		{grid.Resources{Queue: "a", SubmitArgs: args("-Hpb --requeue --export=NONE")}, "", "-Hpb --requeue --export=NONE"},
		{grid.Resources{Time: time.Hour, SubmitArgs: args("--time-min=5")}, "", usual + " --time=60 --time-min=5"},
	} {
		given, err := parseSubmitArgs(c.r.SubmitArgs)
		require.NoError(t, err)
		got := strings.Join(sbatchArgs(grid.Request{Token: "t", Count: 1, Log: "/l", Resources: c.r}, given, c.mode), " ")
		assert.Equal(t, "--parsable --job-name=t --output=/l --open-mode=append --ignore-pbs "+c.want, got)
	}
}

func TestTheSubmitArgumentThatReplacesAResourceIsNamed(t *testing.T) {
	args := strings.Fields("--nice -p short --mem=0 --gres=tmp:5,gpu:1")
	for want, r := range map[string]grid.Resources{
		"-p short": {Queue: "long"}, "--mem=0": {MemoryPerCPU: 1}, "--gres=tmp:5,gpu:1": {GPUs: 2}, "": {CPUs: 2, Account: "a"},
	} {
		r.SubmitArgs = args
		assert.Equal(t, want, new(scheduler).Replacing(r))
	}
}

func TestSubmitArgsThatWouldLoseAJobAreRefusedInEverySpelling(t *testing.T) {
	check := func(line string) error {
		return new(scheduler).Check(grid.Resources{SubmitArgs: strings.Split(line, "·")})
	}
	for _, line := range []string{
		"--job-name=x", "--job-name·x", "--job=x", "--j·x", "-J·x", "-Jx", "-HJx", "-vvkJ·x", "--arr=1", "-a1", "-o·f", "--out=f",
		"-e·f", "--err=f", "--open=truncate", "-W", "-HW", "--wait", "--wai", "--wrap=x", "--test", "-Q", "--uid=1", "-D/", "-V",
		"--site-flag·--wait", "-p·a·-W", "script.sh", "--hold·script.sh", "--exclusive·user", "-pa·b", "--", ":", "-", "", "-Z",
		"--qos high", "--=x",
	} {
		assert.ErrorContains(t, check(line), "submit argument", line)
	}
	for _, line := range []string{
		"--wait-all-nodes=1", "-pJob", "-p·Wait", "-Aao", "-wn1", "--comment=--wait", "--comment·a b", "--exclusive", "--exclusive=user",
		"--site-option·value", "-HO", "--nice=-5", "--overcommit", "--account=a",
	} {
		assert.NoError(t, check(line), line)
	}
}
