package display

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gridexec/gridexec/executor"
)

// Table writes one line for each task. A name is never cut short, since other commands take it.
func Table(w io.Writer, tasks []executor.Status) {
	const widest = 40 // one long cell does not widen every line
	rows := [][5]string{{"NAME", "STATE", "ATTEMPTS", "JOB", "COMMAND"}}
	for _, s := range tasks {
		last := clip(s.Command, 60)
		if notes := slices.Concat([]string{s.Detail}, s.Warnings); s.Detail != "" || len(notes) > 1 {
			last += "  # " + clip(strings.TrimPrefix(strings.Join(notes, "; warning: "), "; "), 300)
		}
		rows = append(rows, [5]string{
			Escape(s.Name), Outcome(s.State, s.Cause, s.ExitCode), fmt.Sprint(s.Attempts), Escape(cmp.Or(s.JobID, "-")), last,
		})
	}
	var widths [4]int
	for _, row := range rows {
		for i := range widths {
			widths[i] = max(widths[i], min(widest, utf8.RuneCountInString(row[i])))
		}
	}
	for _, row := range rows {
		for i, width := range widths {
			fmt.Fprintf(w, "%-*s  ", width, row[i])
		}
		fmt.Fprintln(w, row[4])
	}
}

// Task writes all that is known of one task, with each of its attempts.
func Task(w io.Writer, s executor.Status, attempts []executor.Attempt) {
	heading(w, s)
	field(w, "evidence", string(s.Evidence))
	for _, a := range attempts {
		line := Outcome(a.State, a.Cause, a.ExitCode)
		if a.JobID != "" {
			line += ", job " + a.JobID
		}
		if a.Host != "" {
			line += ", on " + a.Host
		}
		field(w, fmt.Sprint("attempt ", a.Number), line)
	}
	field(w, "directory", s.Dir)
}

func heading(w io.Writer, s executor.Status) {
	fmt.Fprintf(w, "task %s: %s\n", Escape(s.Name), Outcome(s.State, s.Cause, s.ExitCode))
	field(w, "command", s.Command)
	field(w, "detail", s.Detail)
	for _, warning := range s.Warnings {
		field(w, "warning", warning)
	}
}

func field(w io.Writer, label, text string) {
	if text != "" {
		fmt.Fprintf(w, "  %-10s %s\n", label+":", Escape(text))
	}
}

// Progress gathers the states of a batch for one line.
type Progress struct {
	counts  map[executor.State]int
	reasons map[executor.State]map[string]int
}

// Add counts a task.
func (p *Progress) Add(s executor.Status) {
	if p.counts == nil {
		p.counts, p.reasons = map[executor.State]int{}, map[executor.State]map[string]int{}
	}
	p.counts[s.State]++
	if !s.State.Ended() && s.Detail != "" {
		if p.reasons[s.State] == nil {
			p.reasons[s.State] = map[string]int{}
		}
		p.reasons[s.State][s.Detail]++
	}
}

// String gives the counts and the commonest reason in each state. Taken together, the tasks
// that only wait for a slot would hide why the queued ones do not start.
func (p *Progress) String() string {
	line := Counts(p.counts)
	for _, state := range states {
		if n := p.reasons[state]; n != nil {
			reason := slices.MaxFunc(slices.Sorted(maps.Keys(n)), func(a, b string) int { return n[a] - n[b] })
			line += fmt.Sprintf("; %d of the %s: %s", n[reason], state, clip(reason, 300))
		}
	}
	return line
}
