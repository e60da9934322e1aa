package core

import (
	"cmp"

	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/executor/internal/wrapper"
	"github.com/gridexec/gridexec/internal/defaults"
)

// WatchdogRules is the part of an attempt's settings that is judged on the compute node.
func WatchdogRules(s *ledger.Settings) wrapper.Rules {
	var r wrapper.Rules
	k := &s.Kill
	if k.Slow > 0 || k.SlowFactor > 0 {
		r.Step, r.Slow, r.SlowFactor, r.SlowSteps = string(k.Step), k.Slow, k.SlowFactor, cmp.Or(k.SlowSteps, defaults.SlowSteps)
	}
	if k.Idle > 0 {
		r.Idle, r.IgnoreCPU = k.Idle, k.IgnoreCPU || s.Nodes > 1
	}
	if k.Idle > 0 || r.Step != "" {
		r.Watch = k.Watch.Strings()
	}
	if s.Signal != "" {
		r.Signal, r.SignalAfter = s.Signal, s.Time-s.SignalBefore
	}
	return r
}
