package display

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/defaults"
)

// Summary is the end of a batch.
type Summary struct {
	Tasks []executor.Status
	// Workdir is for the command that shows the rest.
	Workdir string
	// Interrupted leaves out the cancelled tasks, which are then no news.
	Interrupted bool
	// Logs is executor.Run's.
	Logs func(context.Context, string, executor.LogOptions) (io.ReadCloser, error)
}

// Write gives the counts, and then the tasks that need a look. It waits for no read once ctx has ended.
func (s Summary) Write(ctx context.Context, w io.Writer) {
	counts := map[executor.State]int{}
	for _, task := range s.Tasks {
		counts[task.State]++
	}
	fmt.Fprintln(w, Counts(counts))

	shown, omitted := s.choose()
	ctx, cancel := context.WithTimeout(ctx, defaults.SummaryTimeout)
	defer cancel()
	tails := s.readTails(ctx, shown)
	for i, task := range shown {
		fmt.Fprintln(w)
		heading(w, task)
		if task.Attempts > 1 {
			field(w, "attempts", fmt.Sprint(task.Attempts))
		}
		if tails[i] != nil {
			writeTail(ctx, w, tails[i])
		}
		field(w, "directory", task.Dir)
	}
	if len(omitted) > 0 {
		fmt.Fprintf(w, "\nNot shown: %s.\nSee them all with: run-task status --workdir %s\n", strings.Join(omitted, ", "), Word(s.Workdir))
	}
}

// choose takes from each kind of outcome in turn, so that a common one cannot crowd out a rare one.
func (s Summary) choose() (shown []executor.Status, omitted []string) {
	var kinds []string
	members := map[string][]int{}
	for i, task := range s.Tasks {
		kind := Outcome(task.State, task.Cause, task.ExitCode)
		switch {
		case task.State == executor.Succeeded && len(task.Warnings) > 0:
			kind += " with warnings"
		case task.State == executor.Failed, task.State == executor.Cancelled && !s.Interrupted:
		default:
			continue
		}
		if members[kind] == nil {
			kinds = append(kinds, kind)
		}
		members[kind] = append(members[kind], i)
	}
	taken, room := map[string]int{}, defaults.SummaryEntries
	for round := range defaults.SummaryAlike {
		for _, kind := range kinds {
			if room > 0 && round < len(members[kind]) {
				taken[kind]++
				room--
			}
		}
	}
	for _, kind := range kinds {
		for _, i := range members[kind][:taken[kind]] {
			shown = append(shown, s.Tasks[i])
		}
		if rest := len(members[kind]) - taken[kind]; rest > 0 {
			omitted = append(omitted, fmt.Sprintf("%d more %s", rest, kind))
		}
	}
	return shown, omitted
}

type tail struct {
	text []byte
	err  error
}

// readTails starts a read for each failure that has an attempt.
func (s Summary) readTails(ctx context.Context, tasks []executor.Status) []chan tail {
	tails := make([]chan tail, len(tasks))
	workers := semaphore.NewWeighted(defaults.SummaryReaders)
	for i, task := range tasks {
		if task.State != executor.Failed || task.Attempts == 0 {
			continue
		}
		tails[i] = make(chan tail, 1)
		go func() {
			if workers.Acquire(ctx, 1) == nil {
				defer workers.Release(1)
				tails[i] <- s.readTail(ctx, task)
			}
		}()
	}
	return tails
}

func (s Summary) readTail(ctx context.Context, task executor.Status) tail {
	r, err := s.Logs(ctx, task.Name, executor.LogOptions{Attempt: task.Attempts, Stderr: true, Tail: defaults.SummaryTailBytes})
	if err != nil {
		return tail{err: err}
	}
	defer r.Close()
	text, err := io.ReadAll(io.LimitReader(r, defaults.SummaryTailBytes))
	return tail{text, err}
}

func writeTail(ctx context.Context, w io.Writer, from <-chan tail) {
	t := tail{err: errors.New("no answer in time")}
	select {
	case t = <-from:
	case <-ctx.Done():
		if len(from) > 0 {
			t = <-from
		}
	}
	if t.err != nil {
		field(w, "stderr", "not read: "+t.err.Error())
		return
	}
	// A progress bar's every CR starts a line, so that it cannot push the error out of view.
	lines := strings.FieldsFunc(string(t.text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range lines[max(0, len(lines)-defaults.SummaryLines):] {
		fmt.Fprintf(w, "  | %s\n", clip(strings.ReplaceAll(line, "\t", "    "), 500))
	}
}
