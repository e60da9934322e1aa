package wrapper

import "time"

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
	return 5 * time.Minute
}
