package wrapper

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/gridexec/gridexec/internal/defaults"
)

// Rules is what the watchdog looks after. The zero value starts none.
type Rules struct {
	Idle      time.Duration
	Watch     []string
	IgnoreCPU bool

	Step       string
	Slow       time.Duration
	SlowFactor float64
	SlowSteps  int

	// Signal, a name without SIG, is sent SignalAfter the job's start, and in place of a SIGTERM.
	Signal      string
	SignalAfter time.Duration
}

// Beat is the longest time between two changes of the attempt's rundir.BeatFile, or 0 if it has none.
func (r Rules) Beat() time.Duration {
	if r.Idle == 0 && r.Slow == 0 && r.SlowFactor == 0 {
		return 0
	}
	tick := defaults.WatchdogMaxTick
	for _, limit := range []time.Duration{r.Idle, r.Slow} {
		if limit > 0 {
			tick = min(tick, max(limit/defaults.WatchdogChecks, defaults.WatchdogMinTick))
		}
	}
	// A beat waits for the end of a tick, and one more is allowed for the looks.
	return (defaults.WatchdogBeatTicks + 2) * tick
}

// fixedRuleWords is how many words come before the patterns of Watch.
const fixedRuleWords = 8

// words is what watchdog.bash finds in gx_rules, and nil for no rules.
func (r Rules) words() []string {
	if len(r.Watch) == 0 {
		r.Watch = nil
	}
	if reflect.ValueOf(r).IsZero() {
		return nil
	}
	number := func(d time.Duration) string { return strconv.FormatInt(int64(d), 10) }
	return append([]string{
		number(r.Idle), strconv.FormatBool(r.IgnoreCPU),
		r.Step, number(r.Slow), strconv.FormatFloat(r.SlowFactor, 'f', -1, 64), strconv.Itoa(r.SlowSteps),
		r.Signal, number(r.SignalAfter),
	}, r.Watch...)
}

func parseRules(words []string) (Rules, error) {
	if len(words) == 0 {
		return Rules{}, nil
	}
	if len(words) < fixedRuleWords {
		return Rules{}, fmt.Errorf("the rules have %d words, and need %d", len(words), fixedRuleWords)
	}
	var errs []error
	number := func(word string) int64 {
		n, err := strconv.ParseInt(word, 10, 64)
		errs = append(errs, err)
		return n
	}
	ignoreCPU, cpuErr := strconv.ParseBool(words[1])
	factor, factorErr := strconv.ParseFloat(words[4], 64)
	r := Rules{
		Idle: time.Duration(number(words[0])), IgnoreCPU: ignoreCPU,
		Step: words[2], Slow: time.Duration(number(words[3])), SlowFactor: factor, SlowSteps: int(number(words[5])),
		Signal: words[6], SignalAfter: time.Duration(number(words[7])),
		Watch: append([]string(nil), words[fixedRuleWords:]...),
	}
	return r, errors.Join(append(errs, cpuErr, factorErr)...)
}
