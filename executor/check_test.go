package executor_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/executor"
)

func TestRulesThatCannotWorkAreRefusedWithTheWayOut(t *testing.T) {
	hour := executor.Resources{Time: time.Hour, Memory: 1 << 20}
	for words, task := range map[string]executor.Task{
		"give its memory too":       {Retry: executor.Retry{Failures: 1, MemoryFactor: 2}},
		"it has no time limit":      {Retry: executor.Retry{Failures: 1, TimeFactor: 2}},
		"it has no retries":         {Resources: hour, Retry: executor.Retry{MemoryFactor: 2}},
		"can be multiplied by 1 to": {Resources: hour, Retry: executor.Retry{Failures: 1, MemoryFactor: 0.5}},
		"more time than its":        {Resources: hour, Retry: executor.Retry{MaxTime: time.Minute}},
		"what a step is":            {Kill: executor.Kill{SlowFactor: 3}},
		"both a time and":           {Kill: executor.Kill{SlowFactor: 3, Slow: time.Hour, Step: "x"}},
		"one slow step never kills": {Kill: executor.Kill{SlowFactor: 3, Step: "x", SlowSteps: 1}},
		"write [0-9] for":           {Kill: executor.Kill{SlowFactor: 3, Step: `step \d`}},
		"@(a|b)":                    {Kill: executor.Kill{Idle: time.Hour, Watch: []string{"*.{nc,log}"}}},
		"write the whole path":      {Kill: executor.Kill{Idle: time.Hour, Watch: []string{"~/log"}}},
		"use one of USR1":           {Resources: hour, Checkpoint: executor.Checkpoint{Signal: "KILL", Before: time.Minute}},
		"but has none":              {Checkpoint: executor.Checkpoint{Signal: "USR1", Before: time.Minute}},
		"limit of only 1h0m0s":      {Resources: hour, Checkpoint: executor.Checkpoint{Signal: "USR1", Before: time.Hour}},
	} {
		task.Script = "true"
		_, err := executor.Preview(t.Context(), executor.Config{Dir: filepath.Join(t.TempDir(), "run")}, []executor.Task{task}, executor.SubmitOptions{})
		require.ErrorIs(t, err, executor.ErrInvalid, words)
		assert.ErrorContains(t, err, words)
	}
}
