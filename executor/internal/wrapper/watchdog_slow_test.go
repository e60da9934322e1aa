package wrapper

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gridexec/gridexec/executor/internal/rundir"
)

// Tasks here measure their steps in the watchdog's own ticks, of at least 0.1 s, and so the load does not matter.
var slowRules = Rules{Step: "^step [0-9]+$", Slow: 150 * time.Millisecond, SlowSteps: 2, Watch: []string{"*.log"}}

func TestSlowStepsInARowKill(t *testing.T) {
	for name, step := range map[string]string{
		"on standard output": "echo step $i",
		"on standard error":  "echo step $i >&2",
		"in a log":           "echo step $i >>a.log",
		"in two places":      "echo step $i; echo step $i >>a.log",
		"in a rewritten log": "echo step $i >a.log",
		"in a log for each":  "echo step $i >$i.log",
		"written in pieces":  "printf st; ticks 1; echo ep $i",
		"amid other bytes":   `head -c 30000 /dev/zero; printf '\n\377step 1\nstep %d\nsteps' $i`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWatched(t)
			w.set["chunk_bytes"], w.set["line_bytes"] = "20000", "100"
			w.watch(Attempt{Rules: slowRules, Script: ticks + "for ((i = 1; ; i++)); do " + step + "; ticks 4; done"}).wait()
			m := w.marker()
			assert.Equal(t, rundir.Report{Code: 143, Slow: true}, m.Report)
			assert.Regexp(t, `^2 steps in a row took over 0\.1s each; the last took at least [0-9.]+s$`, m.Why)
			assert.Contains(t, w.read(w.file(rundir.StuckFile)), "bash")
		})
	}
}

func TestStepsAreJudgedByTheFirst(t *testing.T) {
	w := newWatched(t)
	rules := Rules{Step: "step", SlowFactor: 1.5, SlowSteps: 2}
	w.watch(Attempt{Rules: rules, Script: ticks + `ticks 1; printf 'step\nstep\n'; for ((i = 4; ; i *= 2)); do ticks $i; echo step; done`}).wait()
	m := w.marker()
	assert.True(t, m.Slow)
	assert.Contains(t, m.Why, "(1.5 times a first step of at most ")
}

func TestWhatIsNoRunOfSlowStepsSurvives(t *testing.T) {
	const quick = `echo -n $'step 1\nstep 2\n'; `
	for name, script := range map[string]string{
		"one slow step":                  "echo step 1; ticks 12; echo step 2; ticks 2",
		"a slow start and a slow end":    "ticks 4; echo step 1; ticks 4; echo step 2; ticks 6",
		"slow steps between quick ones":  strings.Repeat(quick+"ticks 4; ", 4),
		"quick steps in separate writes": strings.Repeat("echo step 1; nap 0.01; echo step 1; nap 0.01; echo step 1; ticks 4; ", 3),
		"lines that do not match":        strings.Repeat("printf 'step 1'; ticks 4; echo x; ", 4),
		"a log that is only touched":     "echo step 1 >a.log; " + strings.Repeat("ticks 4; touch a.log; ", 4),
		"a suspension in each step": `for i in 1 2 3; do
			sleep 600 & kill -STOP $!; ticks 1; echo step 1; ticks 4; done; echo step 1; ticks 2; kill -KILL $(jobs -p)`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWatched(t)
			rules := slowRules
			if strings.Contains(name, "separate") {
				rules.SlowSteps = 3
			}
			w.succeeds(w.watch(Attempt{Rules: rules, Script: ticks + script}))
		})
	}
}

// Taken for a first step, these lines would make the real ones slow.
func TestAnEarlierAttemptsLinesAreNoSteps(t *testing.T) {
	for name, begin := range map[string]string{"left in place": "", "copied in": "ticks 1; cp a.log b; mv b b.log; "} {
		t.Run(name, func(t *testing.T) {
			w := newWatched(t)
			w.write(w.in("a.log"), strings.Repeat("step 1\n", 10))
			rules := Rules{Step: "step", SlowFactor: 3, SlowSteps: 2, Watch: []string{"*.log"}}
			w.succeeds(w.watch(Attempt{Rules: rules, Script: ticks + begin + strings.Repeat("ticks 9; echo step >>a.log; ", 3) + "ticks 2"}))
		})
	}
}
