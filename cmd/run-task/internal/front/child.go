package front

import (
	"os"
	"strconv"
	"syscall"
)

// Lifeline is a child's link to its front.
type Lifeline struct{ socket *os.File }

// Inherited returns nil unless a front started this process, which from then on dies when
// the front does. It must be called before any process is started or the environment is copied.
func Inherited() *Lifeline {
	fd, err := strconv.Atoi(os.Getenv(lifelineVariable))
	os.Unsetenv(lifelineVariable)
	if err != nil {
		return nil
	}
	syscall.CloseOnExec(fd)
	l := &Lifeline{os.NewFile(uintptr(fd), "lifeline")}
	go func() {
		_, _ = l.socket.Read(make([]byte, 1)) // the front never writes
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}()
	return l
}

// Report lets the front exit with this status. All output must have been written.
func (l *Lifeline) Report(status int) {
	_, _ = l.socket.Write([]byte{byte(status)}) // fails only if the front has gone
}
