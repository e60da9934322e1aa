// Package unpolled opens files without os.OpenFile, which offers each to the runtime's poller.
// On FUSE that is a request, and if it blocks, so does the whole process.
package unpolled

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Open creates a file with mode 0600, and does not wait for a FIFO's writer.
func Open(path string, flags int) (*os.File, error) {
	var fd int
	err := Uninterrupted(func() (err error) {
		fd, err = unix.Open(path, flags|unix.O_CLOEXEC|unix.O_NONBLOCK|unix.O_NOCTTY, 0o600)
		return err
	})
	if err == nil {
		if err = unix.SetNonblock(fd, false); err == nil {
			return os.NewFile(uintptr(fd), path), nil
		}
		unix.Close(fd)
	}
	return nil, &fs.PathError{Op: "open", Path: path, Err: err}
}

// Uninterrupted repeats a call that a signal broke off, as the runtime's own do on FUSE.
func Uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
