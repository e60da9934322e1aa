package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/gridexec/gridexec/internal/unpolled"
)

// OS is a real directory, which must exist. Nothing is kept open or remembered between calls.
func OS(path string) Dir { return osDir(path) }

type osDir string

func (d osDir) String() string { return string(d) }

func (d osDir) path(name string) string { return filepath.Join(string(d), name) }

func (d osDir) open() (*os.File, error) {
	return unpolled.Open(string(d), os.O_RDONLY|syscall.O_DIRECTORY)
}

func (d osDir) Names() ([]string, error) {
	dir, err := d.open()
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	// With whole-second times, NFS keeps a listing that lacks a name made in the same second.
	dropCache(dir, 0)
	return dir.Readdirnames(-1)
}

func (d osDir) Open(name string, offset int64) (io.ReadCloser, error) {
	file, err := unpolled.Open(d.path(name), os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = d.openListed(name)
	}
	if err != nil {
		return nil, err
	}
	// A page that was read while another client wrote it may be cached with NULs in it.
	dropCache(file, offset-offset%int64(os.Getpagesize()))
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// openListed gets past a cached "not found".
func (d osDir) openListed(name string) (*os.File, error) {
	names, err := d.Names()
	if err != nil {
		return nil, err
	}
	file, err := unpolled.Open(d.path(name), os.O_RDONLY)
	if !errors.Is(err, fs.ErrNotExist) || !slices.Contains(names, name) {
		return file, err
	}
	// An exclusive create always asks the server, and its refusal corrects the cache.
	if made, err := unpolled.Open(d.path(name), os.O_RDONLY|os.O_CREATE|os.O_EXCL); err == nil {
		return made, nil
	}
	return unpolled.Open(d.path(name), os.O_RDONLY)
}

func (d osDir) Create(name string) (File, error) {
	file, err := unpolled.Open(d.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	if err := d.sync(); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func (d osDir) sync() error {
	dir, err := d.open()
	if err != nil {
		return err
	}
	defer dir.Close()
	err = dir.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil // Some network filesystems have no sync for directories.
	}
	return err
}

// Rename avoids os.Rename, which looks the new name up first.
func (d osDir) Rename(from, to string) error {
	for {
		err := syscall.Rename(d.path(from), d.path(to))
		if err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return &os.LinkError{Op: "rename", Old: d.path(from), New: d.path(to), Err: err}
		}
	}
}
