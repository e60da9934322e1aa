package local

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gridexec/gridexec/internal/defaults"
)

// readStart is shell text that sets grid_job to the shell's start time, as inspect gives it.
const readStart = `read -r grid_job </proc/$$/stat; grid_stat=(${grid_job##*) }); grid_job=${grid_stat[19]}; unset grid_stat
`

// scriptFile returns a file to pass as scriptFD, and the path at which a job reads it.
func scriptFile(text []byte) (*os.File, string, error) {
	f, err := namelessFile()
	if err != nil {
		return nil, "", err
	}
	if _, err := f.Write(text); err != nil {
		f.Close()
		return nil, "", err
	}
	return f, "/proc/self/fd/" + strconv.Itoa(scriptFD), nil
}

func namelessFile() (*os.File, error) {
	if fd, err := unix.MemfdCreate("gridexec-job", unix.MFD_CLOEXEC); err == nil {
		return os.NewFile(uintptr(fd), "script"), nil
	}
	f, err := os.CreateTemp("/tmp", "gridexec-job-") // TMPDIR is often on the shared filesystem
	if err == nil {
		_ = os.Remove(f.Name())
	}
	return f, err
}

func bootID() (string, error) {
	text, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	first, _, _ := strings.Cut(strings.TrimSpace(string(text)), "-")
	return first, err
}

func inspect(pid int) (process, error) {
	text, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return process{}, err
	}
	const state, session, start = 0, 3, 19 // counted from the field after the name, which may hold anything
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) <= start {
		return process{}, fmt.Errorf("cannot understand the state of process %d: %q", pid, text)
	}
	ticks, err := strconv.ParseUint(fields[start], 10, 64)
	return process{
		start:  ticks,
		leader: fields[session] == strconv.Itoa(pid),
		dead:   fields[state] == "Z" || fields[state] == "X",
	}, err
}

// commandLine waits out the moment, just after a process has started, in which it has none.
func commandLine(pid int) ([]string, error) {
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		text, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
		if err != nil || len(text) > 0 || time.Since(began) > defaults.LocalExecWait {
			return strings.Split(string(text), "\x00"), err
		}
		if p, err := inspect(pid); err != nil || p.dead {
			return nil, syscall.ESRCH
		}
	}
}

func ownPids() ([]int, error) {
	entries, err := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		pid, notPid := strconv.Atoi(entry.Name())
		var stat syscall.Stat_t
		if notPid == nil && syscall.Stat("/proc/"+entry.Name(), &stat) == nil && int(stat.Uid) == os.Geteuid() {
			pids = append(pids, pid)
		}
	}
	return pids, err
}
