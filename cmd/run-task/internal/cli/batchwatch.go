package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/gridexec/gridexec/cmd/run-task/internal/display"
	"github.com/gridexec/gridexec/executor"
)

// batchWatch follows the tasks of one file. Its run may hold others.
type batchWatch struct {
	*app
	run   *executor.Run
	index map[string]int
	// ended, unless nil, gets the summary that toEnd has printed.
	ended func(summary string, status int)

	mu    sync.Mutex
	tasks []executor.Status

	// err and printErr may be read once watch has returned.
	err, printErr error
}

func newBatchWatch(a *app, run *executor.Run, plan executor.Plan) *batchWatch {
	b := &batchWatch{app: a, run: run, ended: a.onEnd, index: make(map[string]int, len(plan.Tasks)), tasks: make([]executor.Status, len(plan.Tasks))}
	for i, p := range plan.Tasks {
		b.index[p.Name] = i
		b.tasks[i] = executor.Status{Name: p.Name, State: executor.Waiting}
	}
	return b
}

// toEnd waits for every verdict or for a signal, prints the summary and returns the exit status.
func (b *batchWatch) toEnd(in *interrupts) (int, error) {
	ctx, stopWatch := context.WithCancel(context.Background())
	defer stopWatch()
	stopProgress := b.nowAndThen(b.run, b.progress)
	done := make(chan struct{})
	go func() {
		defer close(done)
		b.err = b.watch(ctx)
	}()
	select {
	case <-done:
	case <-in.first.Done():
	}
	stopProgress()

	if in.happened() {
		if in.signal != syscall.SIGINT {
			b.leaveRunning(in)
			return in.exitStatus(), nil
		}
		if b.cancelOnSignal(in, b.run.CancelAll) {
			in.linger(done)
		}
		stopWatch()
		summarised := make(chan struct{})
		go func() {
			defer close(summarised)
			_, _ = b.summarise(in.second, true) // the exit status is settled
		}()
		in.linger(summarised)
		return in.exitStatus(), nil
	}
	if b.err != nil {
		return 0, b.err
	}
	status, err := b.summarise(in.first, false)
	if err = errors.Join(b.printErr, err); err != nil && !errors.Is(err, syscall.EPIPE) {
		return 0, err
	}
	return status, nil
}

// follow is toEnd for a run that another process owns. It cancels nothing.
func (b *batchWatch) follow(ctx context.Context) (int, error) {
	stopProgress := b.nowAndThen(b.run, b.progress)
	err := b.watch(ctx)
	stopProgress()
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	if err != nil {
		return 0, err
	}
	b.ended = nil
	return b.summarise(ctx, false)
}

func (b *batchWatch) watch(ctx context.Context) error {
	left := len(b.index)
	for s, err := range b.run.Watch(ctx, "") {
		if err != nil {
			return err
		}
		i, ours := b.index[s.Name]
		if !ours {
			continue
		}
		b.mu.Lock()
		was := b.tasks[i]
		b.tasks[i] = s
		b.mu.Unlock()
		if was.State.Ended() {
			left++
		}
		if !s.State.Ended() {
			continue
		}
		// A task ends a second time only when a late marker replaces "lost".
		if b.json && b.printErr == nil && (s.State != was.State || s.Cause != was.Cause) {
			if b.printErr = display.JSON(b.stdout, s); b.printErr != nil {
				b.say("the batch goes on, but its results cannot be printed (%v); get them with: %s", b.printErr, b.hint("status --json"))
			}
		}
		if left--; left == 0 {
			return nil
		}
	}
	return executor.ErrClosed
}

// progress lists the tasks afresh, since a reason for waiting can change while its task does not.
func (b *batchWatch) progress(ctx context.Context) string {
	if b.json {
		return ""
	}
	var p display.Progress
	for s, err := range b.run.List(ctx) {
		if err != nil {
			return ""
		}
		if _, ours := b.index[s.Name]; ours {
			p.Add(s)
		}
	}
	return p.String()
}

func (b *batchWatch) summarise(ctx context.Context, interrupted bool) (int, error) {
	b.mu.Lock()
	tasks := slices.Clone(b.tasks)
	b.mu.Unlock()
	out := bufio.NewWriter(b.stdout)
	if b.json {
		out.Reset(b.stderr)
	}
	var text strings.Builder
	display.Summary{Tasks: tasks, Workdir: b.config.Dir, Interrupted: interrupted, Logs: b.run.Logs}.Write(ctx, io.MultiWriter(&text, out))
	status, err := exitOK, out.Flush()
	if slices.ContainsFunc(tasks, func(s executor.Status) bool { return s.State != executor.Succeeded }) {
		status = exitFailed
	}
	if b.ended != nil && !interrupted {
		b.ended(text.String(), status)
	}
	return status, err
}
