package report

import (
	"maps"
	"math"
	"slices"

	"github.com/gridexec/gridexec/cmd/run-task/internal/display"
	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/defaults"
)

// scatter is what each task asked for and used of one resource.
type scatter struct {
	points   []point
	requests map[float64]bool
}

type point struct {
	asked, used float64
	failed      bool
}

func (s *scatter) add(asked, used float64, state executor.State) {
	if used <= 0 || state != executor.Succeeded && state != executor.Failed {
		return
	}
	if s.points = append(s.points, point{asked, used, state == executor.Failed}); s.requests == nil {
		s.requests = map[float64]bool{}
	}
	if asked > 0 {
		s.requests[asked] = true
	}
}

// chart is a histogram with a line at each request. With many requests, it shows each task's share of its own.
func (s *scatter) chart(unit scale) *chart {
	if len(s.points) == 0 {
		return nil
	}
	c, points, lines := &chart{Caption: "Tasks by " + unit.name}, s.points, slices.Sorted(maps.Keys(s.requests))
	if len(lines) > defaults.SummaryRequests {
		points = nil
		for _, p := range s.points {
			if p.asked > 0 {
				points = append(points, point{100, 100 * p.used / p.asked, p.failed})
			}
		}
		if unasked := len(s.points) - len(points); unasked > 0 {
			c.Note = "Left out: " + display.Tasks(unasked) + " that asked for none."
		}
		c.Caption, unit, lines = c.Caption+", as a share of what each asked for", shares, []float64{100}
	}
	most := 0.0
	for _, p := range points {
		most = max(most, p.asked, p.used)
	}
	const columnsATick = 10
	step := unit.step(most / 5)
	ticks := math.Floor(most/step) + 1
	end, columns := ticks*step, int(ticks)*columnsATick
	for i := range int(ticks) + 1 {
		c.X = append(c.X, tick{percent(float64(i), ticks), unit.label(float64(i) * step)})
	}
	c.X[0].Label = "0"
	for _, asked := range lines {
		c.Lines = append(c.Lines, tick{percent(asked, end), "asked " + unit.label(asked)})
	}
	all := []series{
		{Class: "succeeded", Label: "succeeded", values: make([]float64, columns)},
		{Class: "failed", Label: "failed", values: make([]float64, columns)},
	}
	for _, p := range points {
		values := all[0].values
		if p.failed {
			values = all[1].values
		}
		values[min(columns-1, int(p.used/end*float64(columns)))]++
	}
	c.stack(all, 0.15, func(i int) string {
		return unit.label(float64(i)*step/columnsATick) + " to " + unit.label(float64(i+1)*step/columnsATick)
	})
	return c
}
