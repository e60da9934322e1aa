package fsync

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Call runs any file call that concerns dir, and returns ErrStuck if it misses the deadline.
//
// Calls for one directory run one at a time, so call must not itself use fs for dir. While one
// is stuck, the others fail at once with ErrStuck, as all calls do while MaxStuck are stuck.
//
// A call cannot be interrupted: after ErrStuck or the end of ctx it may still be running, so it
// must share no variable with its caller. If it then succeeds with an io.Closer, that is closed.
func Call[T any](ctx context.Context, fs *FS, dir string, call func() (T, error)) (T, error) {
	return callOn(ctx, fs, dir, dir, call)
}

// callOn is Call with a path, in dir, for errors to name.
func callOn[T any](ctx context.Context, f *FS, dir, path string, call func() (T, error)) (T, error) {
	var zero T
	t, err := f.takeTurn(ctx, filepath.Clean(dir), path)
	if err != nil {
		return zero, err
	}
	f.counts.calls.Add(1)

	type result struct {
		value T
		err   error
	}
	results, abandoned := make(chan result), make(chan struct{})
	go func() {
		value, err := call()
		select {
		case results <- result{value, err}:
		case <-abandoned:
			// The turn is still held, since closing can block too.
			if closer, ok := any(value).(io.Closer); ok && err == nil {
				closer.Close()
			}
			t.end()
		}
	}()
	select {
	case r := <-results:
		t.end()
		return r.value, r.err
	case <-t.overdue:
		err = fmt.Errorf("%s: %w: a call has taken over %v", path, ErrStuck, f.deadline)
	case <-ctx.Done():
		err = fmt.Errorf("%s: %w", path, ctx.Err())
	}
	close(abandoned)
	return zero, err
}

// A gate admits a fixed number of calls, in order of arrival. FS.mu guards stuck and jammed.
type gate struct {
	places chan struct{}
	stuck  int
	jammed chan struct{} // closed while stuck calls hold every place
}

func newGate(places int) *gate {
	return &gate{places: make(chan struct{}, places), jammed: make(chan struct{})}
}

func (g *gate) stick() {
	if g.stuck++; g.stuck == cap(g.places) {
		close(g.jammed)
	}
}

func (g *gate) unstick() {
	if g.stuck == cap(g.places) {
		g.jammed = make(chan struct{})
	}
	g.stuck--
}

// A directory has one place, and is forgotten when nobody holds or awaits it.
type directory struct {
	*gate
	users int
}

// A turn is one call's hold on its directory and on a thread.
type turn struct {
	fs      *FS
	dir     string
	timer   *time.Timer
	overdue chan struct{} // closed at the deadline

	stuck, ended bool // guarded by FS.mu
}

func (f *FS) takeTurn(ctx context.Context, dir, path string) (*turn, error) {
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	f.mu.Lock()
	d := f.dirs[dir]
	if d == nil {
		d = &directory{gate: newGate(1)}
		f.dirs[dir] = d
	}
	d.users++
	f.mu.Unlock()

	patience := time.NewTimer(f.deadline)
	defer patience.Stop()
	err := f.enter(ctx, d.gate, patience.C, "an earlier call in its directory")
	if err == nil {
		if err = f.enter(ctx, f.threads, patience.C, "too many earlier calls"); err != nil {
			<-d.places
		}
	}
	if err != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.leave(dir)
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	t := &turn{fs: f, dir: dir, overdue: make(chan struct{})}
	t.timer = time.AfterFunc(f.deadline, func() { t.expire(path) })
	return t, nil
}

func (f *FS) enter(ctx context.Context, g *gate, patience <-chan time.Time, obstacle string) error {
	f.mu.Lock()
	jammed := g.jammed
	f.mu.Unlock()
	select {
	case g.places <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-jammed:
	case <-patience:
	}
	return fmt.Errorf("%w: not tried, because of %s", ErrStuck, obstacle)
}

// leave needs f.mu.
func (f *FS) leave(dir string) {
	d := f.dirs[dir]
	if d.users--; d.users == 0 {
		delete(f.dirs, dir)
	}
}

func (t *turn) expire(path string) {
	f := t.fs
	f.mu.Lock()
	if t.ended {
		f.mu.Unlock()
		return
	}
	t.stuck = true
	f.stuck[t.dir] = struct{}{}
	f.dirs[t.dir].stick()
	f.threads.stick()
	f.counts.timeouts.Add(1)
	f.mu.Unlock()
	close(t.overdue)
	f.log.Warn("a file call is stuck", "path", hclog.Quote(path), "deadline", f.deadline)
}

func (t *turn) end() {
	f := t.fs
	t.timer.Stop()
	f.mu.Lock()
	t.ended = true
	d := f.dirs[t.dir]
	if t.stuck {
		delete(f.stuck, t.dir)
		d.unstick()
		f.threads.unstick()
	}
	<-f.threads.places
	<-d.places
	f.leave(t.dir)
	f.mu.Unlock()
	if t.stuck {
		f.log.Info("a stuck file call has returned", "dir", hclog.Quote(t.dir))
	}
}
