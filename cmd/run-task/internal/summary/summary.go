// Package summary says how a batch went: its counts, its like failures, and what its tasks used and cost.
package summary

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/gridexec/gridexec/cmd/run-task/internal/cost"
	"github.com/gridexec/gridexec/cmd/run-task/internal/display"
	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/defaults"
)

// summaryCharges is how many pairs of an account and a queue get a line each.
const summaryCharges = 5

// Summary is the end of a batch.
type Summary struct {
	Counts map[executor.State]int
	// Dropped counts the tasks, among the failed and the cancelled, that the user does not want any more.
	Dropped int
	Groups  []Group
	Usage   []Usage
	Cost    cost.Bill
	// AskedAnew says that the command has flags for its failed tasks which a resume would lack.
	AskedAnew bool
}

// Gather reads the tasks that are ours. Once ctx has ended it waits for no task's file, and gives the rest.
// After an interrupt, cancelled tasks are no news, and are only counted.
func Gather(ctx context.Context, run *executor.Run, ours func(executor.Status) bool, interrupted bool) (*Summary, error) {
	s := &Summary{Counts: map[executor.State]int{}}
	info, err := run.Info(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	var (
		grouper Grouper
		meter   = Meter{Scheduler: info.Scheduler}
		counted []bool
	)
	for task, err := range run.List(context.WithoutCancel(ctx)) {
		if err != nil {
			return nil, err
		}
		if counted = append(counted, ours(task)); counted[len(counted)-1] {
			s.Counts[task.State]++
			if task.Dropped {
				s.Dropped++
			} else if !interrupted || task.State != executor.Cancelled {
				grouper.Add(task)
			}
		}
	}
	for attempts, err := range run.History(context.WithoutCancel(ctx)) {
		if err != nil {
			return nil, err
		}
		if len(counted) == 0 {
			break
		}
		if counted[0] {
			meter.Add(attempts)
			s.Cost.Add(attempts)
		}
		counted = counted[1:]
	}
	s.Groups, s.Usage = grouper.Groups(ctx, run.Logs), meter.Usage()
	return s, nil
}

// Write gives the counts, the tasks that need a look, the usage, the cost, and how to go on.
func (s *Summary) Write(w io.Writer, workdir string) {
	counts := display.Counts(s.Counts)
	if s.Dropped > 0 {
		counts += fmt.Sprintf(" (%d dropped)", s.Dropped)
	}
	fmt.Fprintln(w, counts)
	for _, line := range s.Cost.Repeats() {
		fmt.Fprintln(w, line)
	}
	omitted := 0
	for i, g := range s.Groups {
		if i < defaults.SummaryEntries {
			g.write(w)
		} else {
			omitted += g.Size
		}
	}
	if omitted > 0 {
		fmt.Fprintf(w, "\nNot shown: %s, in %d more groups.\n", display.Tasks(omitted), len(s.Groups)-defaults.SummaryEntries)
	}
	for _, u := range s.Usage {
		if u.WorthTelling() {
			u.write(w)
		}
	}
	if s.Cost.WorthTelling() {
		fmt.Fprintln(w)
		s.Cost.Table(summaryCharges).Write(w)
	}
	s.writeNextSteps(w, workdir)
}

func (g *Group) write(w io.Writer) {
	fmt.Fprintln(w)
	if g.Size == 1 {
		display.Heading(w, g.Example)
	} else {
		fmt.Fprintf(w, "%s, such as %s\n", g.Title(), display.Escape(g.Example.Name))
	}
	display.About(w, g.Example)
	if g.Example.Attempts > 1 {
		display.Field(w, "attempts", fmt.Sprint(g.Example.Attempts))
	}
	display.Field(w, "stderr", g.Unread)
	display.Quote(w, g.Stderr)
	display.Field(w, "directory", g.Example.Dir)
	display.Field(w, "others", g.Others())
}

func (u *Usage) write(w io.Writer) {
	fmt.Fprintf(w, "\nAsked and used, by %s:\n", display.Tasks(u.Tasks))
	for _, row := range u.Rows() {
		display.Field(w, row.What, "asked "+row.Asked+"; used "+row.Used)
	}
	display.Field(w, "suggested", u.Suggestion())
}

func (s *Summary) writeNextSteps(w io.Writer, workdir string) {
	var steps []string
	stopped, failed := false, 0
	for _, g := range s.Groups {
		if g.Example.State == executor.Failed {
			if failed == 0 {
				steps = append(steps, "To see why, and what to try: "+display.Hint("explain", workdir, g.Example.Name))
			}
			failed += g.Size
		}
		stopped = stopped || g.Example.Reason == executor.ReasonRunStopped
	}
	if failed > 1 {
		steps = append(steps, "To list the failures: "+display.Hint("status --state failed", workdir))
	}
	switch {
	case stopped:
		steps = append(steps, "The batch stopped early. Mend the cause, then repeat its command with --rerun-failed; the cancelled tasks run too.",
			"To run them whatever fails, repeat it with --max-failures never.")
	case s.AskedAnew:
		steps = append(steps, "To run what failed again, with what it now asks for, repeat this command with --rerun-failed.")
	case failed > 0:
		steps = append(steps, "To run what failed again: "+display.Hint("resume --rerun-failed", workdir))
	}
	if steps != nil {
		fmt.Fprintf(w, "\n%s\n", strings.Join(steps, "\n"))
	}
}
