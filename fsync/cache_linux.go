package fsync

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gridexec/gridexec/internal/unpolled"
)

// dropCache discards a file's cached pages, or a directory's cached listing. It is only advice.
func dropCache(file *os.File) {
	_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
}

// syncPath fetches a path's attributes from the server.
func syncPath(path string) error {
	_, err := statx(unix.AT_FDCWD, path, 0)
	switch {
	case err == nil:
		return nil
	case lacksStatx(err):
		return syncByOpening(path)
	}
	return &fs.PathError{Op: "stat", Path: path, Err: err}
}

// syncFile fetches an open file's attributes, which opening does not under nocto, and returns its mode.
func syncFile(file *os.File) (uint32, error) {
	mode, err := statx(int(file.Fd()), "", unix.AT_EMPTY_PATH)
	if lacksStatx(err) {
		return cachedMode(file)
	}
	return mode, err
}

func statx(fd int, path string, flags int) (mode uint32, err error) {
	var st unix.Statx_t
	err = unpolled.Uninterrupted(func() error {
		return unix.Statx(fd, path, flags|unix.AT_STATX_FORCE_SYNC, unix.STATX_BASIC_STATS, &st)
	})
	return uint32(st.Mode), err
}

// lacksStatx recognises a kernel before 4.11, and a container that filters the call.
func lacksStatx(err error) bool {
	return errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM)
}
