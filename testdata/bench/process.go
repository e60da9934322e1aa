//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// tick is the unit of times in /proc, on every architecture that Go has.
	tick = 10 * time.Millisecond
	// memoryPoll spaces the looks at peak memory. That of wait4 would include the jobs', and our own before the exec.
	memoryPoll = 20 * time.Millisecond
)

// process is a runner's owner, in a process group of its own. It stays a zombie until
// end, so that its own CPU time can be told from its children's.
type process struct {
	cmd    *exec.Cmd
	began  time.Time
	exited chan struct{}
	// ended is set before exited is closed.
	ended time.Time
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd, began: time.Now(), exited: make(chan struct{})}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		for errors.Is(unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
			continue
		}
		p.ended = time.Now()
	}()
	return p, nil
}

// cpu is the time used by the process itself, and by the children that it has waited for.
func (p *process) cpu() (own, children time.Duration, err error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	if err != nil {
		return 0, 0, err
	}
	afterName := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var utime, stime, cutime, cstime int64
	_, err = fmt.Sscan(strings.Join(afterName[11:15], " "), &utime, &stime, &cutime, &cstime)
	return time.Duration(utime+stime) * tick, time.Duration(cutime+cstime) * tick, err
}

// memory is a field of /proc/PID/status in bytes, and 0 once the process has exited.
func (p *process) memory(field string) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	_, value, _ := strings.Cut(string(status), "\n"+field+":")
	value, _, _ = strings.Cut(value, "kB")
	kib, _ := strconv.Atoi(strings.TrimSpace(value))
	return kib << 10
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// end kills what is left of the group, whose id the zombie still holds, and returns the process's own outcome.
func (p *process) end() error {
	_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // usually nothing is left
	<-p.exited
	return p.cmd.Wait()
}
