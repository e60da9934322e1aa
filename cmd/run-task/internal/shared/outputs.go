package shared

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/fsync"
)

// Outputs is a task's declared outputs as they were before it was submitted.
type Outputs struct {
	files  *fsync.FS
	before map[string]fs.FileInfo // nil for one that was absent
}

// NoteOutputs leaves out an output that cannot be looked at, which is then never removed.
func NoteOutputs(ctx context.Context, t executor.Task) *Outputs {
	o := &Outputs{fsync.New(fsync.Options{}), map[string]fs.FileInfo{}}
	for _, path := range slices.Concat(t.Outputs, t.OptionalOutputs) {
		if info, err := o.look(ctx, path, fsync.Plain); err == nil || errors.Is(err, fs.ErrNotExist) {
			o.before[path] = info
		}
	}
	return o
}

// look asks about the directory first, in case the name now leads to another file.
func (o *Outputs) look(ctx context.Context, path string, e fsync.Effort) (fs.FileInfo, error) {
	if _, err := o.files.Stat(ctx, filepath.Dir(path), e); err != nil {
		return nil, err
	}
	return o.files.Stat(ctx, path, e)
}

// Changed refreshes the outputs on this machine, which the owner does only for a success,
// and returns the regular files among them that are not as they were.
func (o *Outputs) Changed(ctx context.Context) []string {
	var changed []string
	for path, was := range o.before {
		is, err := o.look(ctx, path, fsync.Listing)
		if err == nil && is.Mode().IsRegular() &&
			(was == nil || !os.SameFile(was, is) || !was.ModTime().Equal(is.ModTime()) || was.Size() != is.Size()) {
			changed = append(changed, path)
		}
	}
	slices.Sort(changed)
	return changed
}

// Remove deletes an output, with a deadline.
func (o *Outputs) Remove(ctx context.Context, path string) error {
	_, err := fsync.Call(ctx, o.files, filepath.Dir(path), func() (struct{}, error) { return struct{}{}, os.Remove(path) })
	return err
}
