package snakemake

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/defaults"
)

func script(properties string) string {
	return "#!/bin/sh\nmodule load x\n# properties = " + properties + "\nthe job\n"
}

func TestARulesRequestsOverruleTheProfiles(t *testing.T) {
	base := executor.Resources{Queue: "default", Time: time.Hour}
	for resources, want := range map[string]executor.Resources{
		`{}`: {CPUs: 2, Queue: "default", Time: time.Hour},
		`{"mem_mb": 2000, "mem_mib": 954, "runtime": 7, "queue": "b", "partition": "a"}`: {CPUs: 2, Memory: 2000 << 20, Time: 7 * time.Minute, Queue: "a"},
		`{"mem_mb": "<TBD>", "runtime": "2h", "slurm_partition": 7, "gpu": 1}`:           {CPUs: 2, Time: 2 * time.Hour, Queue: "7", GPUs: 1},
		`{"mem_mb": 1500000.5, "runtime": 0, "slurm_account": "lab", "other": NaN}`:      {CPUs: 2, Memory: 1500001 << 20, Time: time.Hour, Queue: "default", Account: "lab"},
	} {
		text := script(`{"rule": "align", "threads": 2, "output": ["NaN", "é b"], "resources": ` + resources + `}`)
		task, label, err := parse(text, "/w", executor.Task{Resources: base, Retry: executor.Retry{Failures: 2}})
		require.NoError(t, err, resources)
		assert.Equal(t, want, task.Resources, resources)
		assert.Equal(t, "align", label)
		assert.Equal(t, []string{"NaN", "é b"}, task.OptionalOutputs)
		assert.Zero(t, task.Retry.Failures)
		assert.Contains(t, task.Script, "module load x\n\nthe job\n")
	}
}

func TestAGroupIsNamedForItsIDAndItsTextStaysAComment(t *testing.T) {
	task, label, err := parse(script(`{"type": "group", "groupid": "g\nreboot", "jobid": "a-b"}`), "/w", executor.Task{})
	require.NoError(t, err)
	assert.Equal(t, "g\nreboot", label)
	assert.NotContains(t, task.Script, "\nreboot")
}

func TestAJobWithVeryManyFilesStillFitsATask(t *testing.T) {
	names := `"x"` + strings.Repeat(`, "`+strings.Repeat("n", 99)+`"`, 10_000)
	task, _, err := parse(script(`{"input": [`+names+`], "output": [`+names+`]}`), "/w", executor.Task{})
	require.NoError(t, err)
	assert.Greater(t, len(task.OptionalOutputs), 1000)
	assert.Less(t, len(task.Script)+len(strings.Join(task.OptionalOutputs, " ")), defaults.MaxTaskBytes)
}

func TestBadPropertiesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"#!/bin/sh\nthe job\n":                                    "has no properties",
		script(`{properties}`):                                    "not as Snakemake writes them",
		script(`{"rule": "r", "resources": {"mem_mb": -5}}`):      `rule r: mem_mb is "-5M"`,
		script(`{"rule": "r", "resources": {"runtime": "1:30"}}`): `rule r: runtime is "1:30"`,
	} {
		_, _, err := parse(text, "/w", executor.Task{})
		assert.ErrorContains(t, err, want)
	}
}
