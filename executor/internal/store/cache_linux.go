package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// dropCache forgets what is cached from offset on. It is advice, so a refusal is no error.
func dropCache(file *os.File, offset int64) {
	_ = unix.Fadvise(int(file.Fd()), offset, 0, unix.FADV_DONTNEED)
}
