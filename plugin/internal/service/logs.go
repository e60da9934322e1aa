package service

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/fsync"
	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/plugin/internal/pb"
	"github.com/gridexec/gridexec/plugin/internal/wire"
)

// Logs says which attempt it reads and where, so that a host can go on from there after a restart.
func (s *Service) Logs(r *pb.LogsRequest, stream pb.Executor_LogsServer) error {
	ctx := stream.Context()
	run, err := s.opened()
	if err != nil {
		return err
	}
	if r.Offset < 0 {
		return wire.Errorf(executor.ErrInvalid, "the offset %d is negative; use 0 for the start", r.Offset)
	}
	out := output{run: run, files: s.files, name: string(r.Name)}
	out.options = executor.LogOptions{Attempt: int(r.Attempt), Stderr: r.Stderr, Follow: r.Follow}
	if r.Attempt == 0 {
		if out.options.Attempt, err = out.latest(ctx); err != nil {
			return err
		}
	}
	whole, err := run.Logs(ctx, out.name, out.options)
	if err != nil {
		return err
	}
	defer whole.Close()
	attempt := int64(out.options.Attempt)
	if err := stream.Send(&pb.LogsResponse{Attempt: attempt}); err != nil {
		return err
	}

	var reader io.Reader = whole
	var position int64
	start := r.Offset
	if r.Tail > 0 || start > 0 {
		size, err := out.size(ctx)
		if err != nil {
			return err
		}
		if r.Tail > 0 {
			start = max(size-r.Tail, 0)
		}
		// One byte early, since a tail cannot be empty.
		if end := out.from(ctx, start-1, size); end != nil {
			defer end.Close()
			reader, position = end, start-1
		}
	}
	buffer := make([]byte, defaults.PluginLogBytes)
	for {
		n, err := reader.Read(buffer)
		if skip := max(start-position, 0); skip < int64(n) {
			if err := stream.Send(&pb.LogsResponse{Attempt: attempt, Offset: position + skip, Data: bytes.Clone(buffer[skip:n])}); err != nil {
				return err
			}
		}
		if position += int64(n); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// output is one output file of a task.
type output struct {
	run     *executor.Run
	files   *fsync.FS
	name    string
	options executor.LogOptions
}

// latest is the attempt that Run.Logs picks by default.
func (o output) latest(ctx context.Context) (int, error) {
	attempts, err := o.run.Attempts(ctx, o.name)
	n := len(attempts)
	if err != nil || n == 0 || !o.options.Follow || !attempts[n-1].State.Ended() {
		return max(n, 1), err
	}
	for status, err := range o.run.List(ctx, o.name) {
		if err != nil {
			return 0, err
		}
		if !status.State.Ended() || status.Attempts > n {
			n++
		}
	}
	return n, nil
}

// size is 0 for a file that does not exist yet.
func (o output) size(ctx context.Context) (int64, error) {
	attempts, err := o.run.Attempts(ctx, o.name)
	if err != nil || o.options.Attempt > len(attempts) {
		return 0, err
	}
	attempt, name, effort := attempts[o.options.Attempt-1], ".command.out", fsync.Cheap
	if o.options.Stderr {
		name = ".command.err"
	}
	if attempt.State.Ended() || !o.options.Follow {
		effort = fsync.Listing
	}
	// Opening a file, unlike a stat, makes NFS ask for its size afresh.
	file, err := o.files.Open(ctx, filepath.Join(attempt.Dir, name), effort)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return fsync.Call(ctx, o.files, attempt.Dir, func() (int64, error) {
		defer file.Close()
		return file.Seek(0, io.SeekEnd)
	})
}

// from saves reading a long file up to start. Run.Logs counts only from the end, which is
// a known place only while the size stays the same. Otherwise from returns nil.
func (o output) from(ctx context.Context, start, size int64) io.ReadCloser {
	if start <= 0 || start >= size {
		return nil
	}
	o.options.Tail = size - start
	tail, err := o.run.Logs(ctx, o.name, o.options)
	if err != nil {
		return nil
	}
	reader := bufio.NewReader(tail)
	if _, err := reader.Peek(1); err == nil {
		if now, err := o.size(ctx); err == nil && now == size {
			return struct {
				io.Reader
				io.Closer
			}{reader, tail}
		}
	}
	tail.Close()
	return nil
}
