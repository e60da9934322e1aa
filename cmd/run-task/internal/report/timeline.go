package report

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/gridexec/gridexec/executor"
)

// The series of the timeline, from the bottom up.
const (
	running = iota
	underWay
	queued
)

// timeline is when attempts were queued and running.
type timeline struct {
	spans       []span
	first, last time.Time
	untimed     int
}

// span has no end while its attempt is live.
type span struct {
	series   int
	from, to time.Time
}

func (t *timeline) add(a *executor.Attempt) {
	switch {
	case a.State == executor.Queued:
		t.span(queued, a.Submitted, time.Time{})
	case a.State == executor.Running: // its start is recorded with its end
		t.span(underWay, a.Submitted, time.Time{})
	case !a.State.Ended(), a.Cause == executor.CauseNeverStarted:
	case a.Started.IsZero() || a.Ended.Before(a.Started):
		t.untimed++
	default:
		t.span(running, a.Started, a.Ended)
		if a.Submitted.Before(a.Started) { // two clocks may disagree
			t.span(queued, a.Submitted, a.Started)
		}
	}
}

func (t *timeline) span(series int, from, to time.Time) {
	if from.IsZero() {
		return
	}
	t.spans = append(t.spans, span{series, from, to})
	if t.first.IsZero() || from.Before(t.first) {
		t.first = from
	}
	if end := cmp.Or(to, from); end.After(t.last) {
		t.last = end
	}
}

// chart gives the mean number of tasks in each column's time. With no owner, it ends at the last time recorded.
func (t *timeline) chart(now time.Time, ownerless bool) *chart {
	const columns = 240
	if len(t.spans) == 0 {
		return nil
	}
	end := t.last
	for _, s := range t.spans {
		if s.to.IsZero() && !ownerless && now.After(end) {
			end = now
		}
	}
	length := max(1, end.Sub(t.first).Seconds())
	all := []series{
		running:  {Class: "running", Label: "running", values: make([]float64, columns)},
		underWay: {Class: "underway", Label: "running now, shown from their submit", values: make([]float64, columns)},
		queued:   {Class: "queued", Label: "queued", values: make([]float64, columns)},
	}
	for _, s := range t.spans {
		from, to := s.from.Sub(t.first).Seconds()/length*columns, float64(columns)
		if !s.to.IsZero() {
			to = s.to.Sub(t.first).Seconds() / length * columns
		}
		for i := int(from); i < columns && float64(i) < to; i++ {
			all[s.series].values[i] += min(to, float64(i+1)) - max(from, float64(i))
		}
	}
	c := &chart{Caption: "Tasks, by time since the first submit at " + t.first.Format("2006-01-02 15:04:05 MST")}
	if t.untimed > 0 {
		c.Note = fmt.Sprintf("Attempts left out because their times are not known: %d.", t.untimed)
	}
	step := durations.step(length / 7)
	for i := range int(math.Floor(length/step)) + 1 {
		c.X = append(c.X, tick{percent(float64(i)*step, length), durations.label(float64(i) * step)})
	}
	c.X[0].Label = "0"
	c.stack(all, 0, func(i int) string {
		return t.first.Add(time.Duration(float64(i) / columns * length * float64(time.Second))).Format("Jan 2 15:04:05")
	})
	return c
}
