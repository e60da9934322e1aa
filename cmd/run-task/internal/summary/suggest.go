package summary

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/gridexec/gridexec/cmd/run-task/internal/display"
)

const (
	// memoryMargin multiplies the most that a task used, for a suggested request.
	memoryMargin = 1.2
	// timeMargin is larger than memoryMargin, since time varies more from node to node.
	timeMargin = 1.5
	// ampleMemory is the share of a request that tasks may use and still leave it ample. Cached files
	// fill any limit, so only a use well above it, where it is not enforced, shows a need.
	ampleMemory = 1.05
	// ampleTime is the same for time, of which a task on a slower node would run out.
	ampleTime = 0.9
	// spareCPU is how far a task's mean may pass its CPUs before it needs another.
	spareCPU = 0.5
	// leastCPU is the mean below which tasks may only have waited for work that is not measured, such as a step of srun.
	leastCPU = 0.05
)

// noteAmple is for the usage of one request, before any other is merged with it.
func (u *Usage) noteAmple() {
	if m := &u.memory; m.short == 0 && m.most <= m.mostAsked*ampleMemory {
		m.ample = m.mostAsked
	}
	if m := &u.time; m.short == 0 && (u.checkpoints || m.most <= m.mostAsked*ampleTime) {
		m.ample = m.mostAsked
	}
	if !u.needsMoreCPUs() {
		u.cpus.ample = max(1, u.cpus.mostAsked)
	}
}

// Suggestion is flags under which every one of these tasks should fit. It raises no request that was ample.
func (u *Usage) Suggestion() string {
	var flags []string
	need := func(m *measure, margin float64) float64 { return max(m.most*margin, 2*m.outgrown) }
	useShowsNeed := !u.spread && !u.limitIsVirtual
	if n := int64(need(&u.memory, memoryMargin)); u.memory.worthChanging(float64(roundMemory(n))) && (useShowsNeed || u.memory.short > 0) {
		flags = append(flags, "--mem "+RoundMemory(n))
	}
	if d := seconds(need(&u.time, timeMargin)); u.time.worthChanging(roundTime(d).Seconds()) && (!u.checkpoints || u.time.short > 0) {
		flags = append(flags, "--time "+RoundTime(d))
	}
	// An average hides a task's parallel phases, so only a request far above it is called too large.
	if n := math.Ceil(u.cpus.most); u.cpus.worthChanging(n) && !u.spread && u.cpus.most >= leastCPU && (2*n <= u.cpus.mostAsked || u.needsMoreCPUs()) {
		flags = append(flags, fmt.Sprintf("--cpus %.0f", n))
	}
	return strings.Join(flags, " ")
}

func (m *measure) worthChanging(to float64) bool {
	return to > 0 && (m.ample == 0 || to <= m.ample && to < m.mostAsked)
}

// needsMoreCPUs can be so only where the scheduler does not confine a job.
func (u *Usage) needsMoreCPUs() bool { return u.cpus.most > max(1, u.cpus.mostAsked)+spareCPU }

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

// RoundMemory rounds up to a value for --mem.
func RoundMemory(bytes int64) string {
	switch bytes = roundMemory(bytes); {
	case bytes < giga:
		return fmt.Sprint(bytes/mega, "M")
	case bytes <= 4*giga:
		return display.Size(bytes)
	}
	return fmt.Sprint(bytes/giga, "G")
}

const mega, giga = 1 << 20, 1 << 30

func roundMemory(bytes int64) int64 {
	switch {
	case bytes <= 1000*mega:
		return roundUp(bytes, 100*mega)
	case bytes <= 4*giga:
		return roundUp(bytes, giga/2)
	}
	return roundUp(bytes, giga)
}

// RoundTime rounds up to a value for --time. A job needs some minutes in any case, for a slow start.
func RoundTime(d time.Duration) string { return display.Duration(roundTime(d)) }

func roundTime(d time.Duration) time.Duration {
	switch {
	case d <= time.Hour:
		return roundUp(d, 5*time.Minute)
	case d <= 4*time.Hour:
		return roundUp(d, 30*time.Minute)
	}
	return roundUp(d, time.Hour)
}

func roundUp[N ~int64](n, step N) N { return (n + step - 1) / step * step }
