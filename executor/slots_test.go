package executor_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/testkit/shim"
)

func TestASubmitArgumentThatLeavesTooLittleForTheSlotsEarnsAWarning(t *testing.T) {
	commands := []string{"qsub", "qstat", "qdel", "sbatch", "squeue", "scancel", "sinfo"}
	d := shim.Install(t, t.TempDir(), commands...)
	t.Setenv("PATH", string(d)+":"+os.Getenv("PATH"))
	for _, name := range commands {
		d.Fault(t, name, "exit 0")
	}
	d.Fault(t, "qstat", "echo 'usage: qstat [options]'; exit 0")
	for _, c := range []struct{ scheduler, argument, lacks string }{
		{"sge", "-pe smp 2", "8 CPUs"}, {"sge", "-pe smp 2-8", "8 CPUs"}, {"sge", "-l h_rt=9,gpu=1", "4 GPUs"},
		{"sge", "-pe smp", ""}, {"sge", "-pe smp 8", ""}, {"sge", "-l gpu=0,gpu_arch=3", ""},
		{"slurm", "--cpus-per-task=2", "8 CPUs"}, {"slurm", "--gres=gpu:a100:1", "4 GPUs"}, {"slurm", "--gres=gpu", "4 GPUs"},
		{"slurm", "-c8", ""}, {"slurm", "--gres=gpu:4,tmp:1G", ""}, {"slurm", "--exclusive", ""},
	} {
		cfg := executor.Config{Dir: filepath.Join(t.TempDir(), "run"), Scheduler: c.scheduler, Pack: 4, PackSlots: 4}
		log, err := os.Create(filepath.Join(t.TempDir(), "log"))
		require.NoError(t, err)
		cfg.Logger = hclog.New(&hclog.LoggerOptions{Output: log, Level: hclog.Warn})
		tasks := []executor.Task{{Script: "true", Resources: executor.Resources{CPUs: 2, SubmitArgs: []string{c.argument}}}}
		run, err := executor.Open(t.Context(), cfg)
		require.NoError(t, err)
		_, err = run.Submit(t.Context(), tasks, executor.SubmitOptions{})
		require.NoError(t, err)
		require.NoError(t, run.Close())
		require.NoError(t, log.Close())
		said, err := os.ReadFile(log.Name())
		require.NoError(t, err)
		if c.lacks == "" {
			assert.NotContains(t, string(said), "slots need", c.argument)
		} else {
			assert.Contains(t, string(said), "4 slots need "+c.lacks, c.argument)
		}
	}
}
