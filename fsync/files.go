package fsync

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gridexec/gridexec/internal/unpolled"
)

var errSpecialFile = errors.New("not a regular file or a directory")

// List returns at most limit names from dir, or all if limit is 0, in no order. It bypasses the
// cached listing and never looks at an entry, so a file that is stuck does not hold it up.
func (f *FS) List(ctx context.Context, dir string, limit int) ([]string, error) {
	return Call(ctx, f, dir, func() ([]string, error) { return list(dir, limit) })
}

// ReadFile returns at most the first limit bytes of a file, or all if limit is 0. It bypasses
// cached contents, so a file that once read as empty or short is read anew.
func (f *FS) ReadFile(ctx context.Context, path string, limit int64, e Effort) ([]byte, error) {
	return climb(ctx, f, path, e, func() ([]byte, error) {
		file, err := openFresh(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		dropCache(file)
		if limit <= 0 {
			return io.ReadAll(file)
		}
		return io.ReadAll(io.LimitReader(file, limit))
	})
}

// Stat is os.Stat with attributes fresh from the server. It needs no permission to read the file.
func (f *FS) Stat(ctx context.Context, path string, e Effort) (fs.FileInfo, error) {
	return climb(ctx, f, path, e, func() (fs.FileInfo, error) {
		if err := syncPath(path); err != nil {
			return nil, err
		}
		return os.Stat(path)
	})
}

// Open opens a regular file or a directory for reading, with fresh attributes. Calls on the
// result, Close included, have no deadline unless they are made through Call.
func (f *FS) Open(ctx context.Context, path string, e Effort) (*os.File, error) {
	return climb(ctx, f, path, e, func() (*os.File, error) { return openFresh(path) })
}

func list(dir string, limit int) ([]string, error) {
	file, err := unpolled.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	dropCache(file)
	// Unlike ReadDir, this does not stat an entry whose type the filesystem leaves out.
	names, err := file.Readdirnames(limit)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return names, nil
}

func openFresh(path string) (*os.File, error) {
	file, err := unpolled.Open(path, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	mode, err := syncFile(file)
	if kind := mode & unix.S_IFMT; err == nil && kind != unix.S_IFREG && kind != unix.S_IFDIR {
		err = errSpecialFile
	}
	if err != nil {
		file.Close()
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return file, nil
}

// syncByOpening relies on close-to-open consistency, where attributes cannot be asked for.
func syncByOpening(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() || info.IsDir() {
		if file, err := unpolled.Open(path, unix.O_RDONLY); err == nil {
			file.Close()
		}
	}
	return nil
}

func cachedMode(file *os.File) (uint32, error) {
	var st unix.Stat_t
	err := unpolled.Uninterrupted(func() error { return unix.Fstat(int(file.Fd()), &st) })
	return uint32(st.Mode), err //nolint:unconvert // it has 16 bits on macOS
}
