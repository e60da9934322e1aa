package report

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/gridexec/gridexec/cmd/run-task/internal/display"
)

// chart is stacked columns on a plot of 100 by 100, which the page stretches. Its labels are not stretched.
type chart struct {
	Series []series
	X, Y   []tick
	// Lines mark what was asked for.
	Lines []tick
	// Tips has a text for each column.
	Tips []tip
	// Caption names the axes, and Note says what was left out.
	Caption, Note string
}

type series struct {
	Class, Label, Path string
	values             []float64
}

type tick struct {
	At    float64
	Label string
}

type tip struct {
	At, Width float64
	Text      string
}

// stack draws the series one on another, with a gap between columns, and drops any that is empty.
func (c *chart) stack(all []series, gap float64, columnName func(i int) string) {
	columns := len(all[0].values)
	tops, highest := make([]float64, columns), 0.0
	for i := range columns {
		for _, s := range all {
			tops[i] += s.values[i]
		}
		highest = max(highest, tops[i])
	}
	step := max(1, roundStep(highest/4))
	top := step * max(1, math.Ceil(highest/step-1e-6))
	for y := 0.0; y <= top; y += step {
		c.Y = append(c.Y, tick{percent(y, top), display.Number(y)})
	}
	width, facts := 100/float64(columns), make([][]string, columns)
	clear(tops)
	for _, s := range all {
		var path strings.Builder
		for i, value := range s.values {
			if value < 1e-6 {
				continue
			}
			height := 100 * value / top
			if gap > 0 {
				height = max(height, 1.2) // one task among thousands is the one that matters
			}
			tops[i] += height
			fmt.Fprintf(&path, "M%.3f %.2fh%.3fv%.2fh%.3fz", width*(float64(i)+gap/2), 100-tops[i], width*(1-gap), height, -width*(1-gap))
			facts[i] = append(facts[i], display.Number(value)+" "+s.Label)
		}
		if s.Path = path.String(); s.Path != "" {
			c.Series = append(c.Series, s)
		}
	}
	for i, facts := range facts {
		if facts != nil {
			c.Tips = append(c.Tips, tip{percent(float64(i), float64(columns)), width, columnName(i) + ": " + strings.Join(facts, ", ")})
		}
	}
}

func percent(part, whole float64) float64 { return math.Round(1e5*part/whole) / 1e3 }

// roundStep is the least of 1, 2 and 5 times a power of ten that reaches n.
func roundStep(n float64) float64 {
	if n <= 0 {
		return 1
	}
	power := math.Pow(10, math.Floor(math.Log10(n)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= n {
			return factor * power
		}
	}
	return 10 * power
}

// scale is how an amount is labelled. step gives a round distance between ticks, of at least the one given.
type scale struct {
	name  string
	label func(float64) string
	step  func(float64) float64
}

var (
	sizes = scale{
		"peak memory",
		func(n float64) string { return display.Size(int64(n)) },
		func(n float64) float64 { return math.Exp2(math.Ceil(math.Log2(max(n, 1<<20)))) },
	}
	durations = scale{
		"run time",
		func(n float64) string { return display.Duration(time.Duration(n * float64(time.Second))) },
		func(n float64) float64 {
			const minute, hour, day = 60, 3600, 86400
			for _, step := range []float64{1, 2, 5, 10, 15, 30, minute, 2 * minute, 5 * minute, 10 * minute, 15 * minute, 30 * minute, hour, 2 * hour, 3 * hour, 6 * hour, 12 * hour} {
				if step >= n {
					return step
				}
			}
			return day * max(1, roundStep(n/day))
		},
	}
	shares = scale{label: func(n float64) string { return display.Number(n) + "%" }, step: roundStep}
)
