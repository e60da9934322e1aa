package jobscript

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/executor"
)

func readJob(t *testing.T, text, scheduler string, base executor.Task, flags ...string) (*Job, error) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("job.sh", []byte(text), 0o600))
	return ReadJob(Call{Path: "job.sh", Scheduler: scheduler, Env: os.Environ(), Base: base, Given: func(flag string) bool { return slices.Contains(flags, flag) }})
}

func TestAFlagWinsOverTheScriptAndTheScriptOverADefault(t *testing.T) {
	const text = "#!/usr/bin/env python3\n#SBATCH -J fit -c 4 --mem-per-cpu=500\n#SBATCH -t 30 --gres=gpu:2 --mail-type=END\nprint(1)\n"
	base := executor.Task{Resources: executor.Resources{CPUs: 1, Memory: 1 << 30, GPUs: 1, Account: "lab", SubmitArgs: []string{"--nice"}}}
	for flags, want := range map[string]executor.Resources{
		"": {CPUs: 4, MemoryPerCPU: 500 << 20, Time: 30 * time.Minute, GPUs: 2, Account: "lab", SubmitArgs: []string{"--nice", "--gres=gpu:2", "--mail-type=END"}},

		"cpus mem gpus submit-arg": {CPUs: 1, Memory: 1 << 30, Time: 30 * time.Minute, GPUs: 1, Account: "lab", SubmitArgs: []string{"--mail-type=END", "--nice"}},
	} {
		job, err := readJob(t, text, "slurm", base, strings.Fields(flags)...)
		require.NoError(t, err)
		tasks, err := job.Tasks()
		require.NoError(t, err)
		assert.Equal(t, want, tasks.At(0).Resources, flags)
		assert.Equal(t, "fit", tasks.At(0).Name)
		assert.Equal(t, "SLURM_JOB_NAME=fit exec /usr/bin/env python3 job.sh", tasks.At(0).Script)
		assert.Empty(t, job.Warnings)
	}
}

func TestALaterLineWinsAndAVariableOverTheScript(t *testing.T) {
	const text = "#SBATCH --time=0 --mem=0 -p short -A mine --mail-type=END --reservation=a\n#SBATCH --time=2 --mem=100 --mail-type=FAIL\n"
	job, err := readJob(t, text, "slurm", executor.Task{})
	require.NoError(t, err)
	want := executor.Resources{Time: 2 * time.Minute, Memory: 100 << 20, Queue: "short", Account: "mine", SubmitArgs: strings.Fields("--mail-type=END --reservation=a --mail-type=FAIL")}
	assert.Equal(t, want, job.task.Resources)

	for name, value := range map[string]string{"ACCOUNT": "other", "PARTITION": "long", "TIMELIMIT": "9", "RESERVATION": "b", "ARRAY_INX": "1-3", "QOS": "low", "MEM": "1", "MEM_PER_CPU": "1"} {
		t.Setenv("SBATCH_"+name, value)
	}
	job, err = readJob(t, text, "slurm", executor.Task{Resources: executor.Resources{Queue: "flag"}}, "queue")
	require.NoError(t, err)
	want.Time, want.Queue, want.Account, want.SubmitArgs = 9*time.Minute, "flag", "other", strings.Fields("--mail-type=END --mail-type=FAIL --reservation=b")
	assert.Equal(t, want, job.task.Resources)
	assert.Equal(t, []int{1, 2, 3}, job.Array.Indexes)

	_, err = readJob(t, text, "slurm", executor.Task{Resources: executor.Resources{SubmitArgs: []string{"-a3"}}})
	require.ErrorContains(t, err, "write its long form, --array=3")

	t.Setenv("SBATCH_TIMELIMIT", "soon")
	_, err = readJob(t, text, "slurm", executor.Task{})
	assert.ErrorContains(t, err, "job.sh: cannot honour 'SBATCH_TIMELIMIT=soon'")
}

func TestEveryDirectiveThatHasNoEffectIsNamed(t *testing.T) {
	job, err := readJob(t, "#SBATCH -p long -c 2 --exclusive --qos=high\n#PBS -q a\nset -e\n#SBATCH --mem=1G\n", "local", executor.Task{})
	require.NoError(t, err)
	assert.Equal(t, executor.Resources{CPUs: 2}, job.task.Resources)
	assert.Regexp(t, `^job.sh:1: not applied: '-p long', '--exclusive', '--qos=high'; the local .*
job.sh:4: not applied: '#SBATCH --mem=1G'; .* before the first command.*
job.sh:2: not applied: '#PBS -q a'; .*$`, strings.Join(job.Warnings, "\n"))
}

func TestAScriptThatCannotBeRunAsWrittenIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"#!/bin/sh\r\nls\r\n": "carriage return", "\ufeff#!/bin/sh\n": "byte order mark", "\n": "it is empty",
		"\n#SBATCH --mem=lots": "job.sh:2: cannot honour '#SBATCH --mem=lots': not a size", "#SBATCH hetjob": "one job",
		"#SBATCH --wrap=ls": "take it out of the script", "#SBATCH -o %q.out": "%q is not a pattern", "#SBATCH -o": "needs a value",
		"#SBATCH -a 5-1": "like 1-100", "#SBATCH -a 1-$N": "like 1-100", "#SBATCH -a 0-1000000": "more than 1000000 tasks",
	} {
		_, err := readJob(t, text, "slurm", executor.Task{})
		assert.ErrorContains(t, err, want, text)
	}
}

func FuzzScript(f *testing.F) {
	f.Add("#!/bin/sh\n#SBATCH -a 1-9:4,2%2 -o 'l s/%x-%3a-%j' -J \"$(a)\" -D d\necho $SLURM_JOB_NAME")
	f.Fuzz(func(t *testing.T, text string) {
		if job, err := readJob(t, text, "slurm", executor.Task{}); err == nil {
			tasks, err := job.Tasks()
			require.NoError(t, err)
			require.Positive(t, tasks.Len())
		}
	})
}

func TestAScriptThatACommandRunsEarnsAWarningAndOneThatItReadsNone(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	require.NoError(t, os.Mkdir(dir+"/sub", 0o700))
	for _, name := range []string{"k.sh", "job", "sub/in.sh"} {
		require.NoError(t, os.WriteFile(dir+"/"+name, []byte("#SBATCH -c 2\n"), 0o600))
	}
	for want, texts := range [][]string{
		{"cat k.sh", "cp k.sh x", "timeout 5 cat k.sh", "grep bash k.sh", "sbatch k.sh", "cat k.sh | wc", "wc < k.sh", "./align job", "bash in.sh"},
		{
			"bash -euo pipefail k.sh", "bash -euo pipefail job", "timeout 5 bash k.sh", "timeout -s KILL 5m ./job", "env A=1 ./k.sh",
			"srun -p test ./job", "conda run -n x ./k.sh", "apptainer exec a.sif bash job", "sh -ec ./job",
			"cd sub && bash ../k.sh", "(cd x); cd sub; . ./in.sh", "bash -lc 'cd sub; ./in.sh a=1'", "bash < k.sh", "cat k.sh | bash",
			`bash "$HOME"/k.sh`, "~/k.sh", "./k.sh; bash k.sh",
		},
	} {
		for _, text := range texts {
			tasks := []executor.Task{{Dir: dir, Script: text}}
			if !strings.ContainsAny(text, "&;<|$~") {
				tasks = append(tasks, executor.Task{Dir: dir, Argv: strings.Fields(text)})
			}
			for _, task := range tasks {
				var callers Callers
				callers.Check(task)
				assert.Len(t, callers.Warnings, want, text)
			}
		}
	}
}

func TestSlurmsVariablesThatStayEmptyAreNamed(t *testing.T) {
	const text = "#SBATCH -a 1-2\n# $SLURM_NODELIST\nexport SLURM_HINT=a\necho $SLURM_HINT $SLURM_ARRAY_TASK_ID $SLURM_CPUS_PER_TASK ${SLURM_NTASKS:-1}\n" +
		"mkdir /scratch/$SLURM_JOB_ID ${SLURM_JOBID} $SLURM_JOB_ID\n"
	job, err := readJob(t, text, "local", executor.Task{})
	require.NoError(t, err)
	assert.Regexp(t, `^job.sh: the local scheduler does not set SLURM_JOB_ID, SLURM_JOBID;.*GRIDEXEC_TASK$`, strings.Join(job.Warnings, "\n"))
	job, err = readJob(t, text, "slurm", executor.Task{})
	require.NoError(t, err)
	assert.Empty(t, job.Warnings)

	job, err = readJob(t, "echo ${SLURM_RESTART_COUNT:-0} ${SLURM_CPUS_PER_TASK:-8}", "slurm", executor.Task{})
	require.NoError(t, err)
	assert.Contains(t, strings.Join(job.Warnings, "\n"), "SLURM_RESTART_COUNT never rises")
	assert.Empty(t, job.variables(), "Slurm sets SLURM_CPUS_PER_TASK only if the job asks for CPUs")
}

func TestTheTasksOfAnArrayHaveTheirOwnLogsWhereTheyShareAJobID(t *testing.T) {
	for variable, want := range map[string]string{
		"SLURM_JOB_ID=7": "7.out", "LSB_JOBID=7": "7_13.out", "JOB_ID=7": "7_13.out", "PBS_JOBID=7[2].server": "7_13.out",
	} {
		shell := exec.CommandContext(t.Context(), "bash", "-c", "printf %s "+logWord("%4A/%b/%j.out", "job", "13"))
		shell.Env = []string{variable, "PATH=" + os.Getenv("PATH")}
		got, err := shell.Output()
		require.NoError(t, err)
		assert.Equal(t, "0007/3/"+want, string(got), variable)
	}
}
