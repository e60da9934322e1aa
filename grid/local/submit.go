package local

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
)

// A job's command line is: bash SCRIPT argvMark TOKEN INDEX HOST:BOOT LOG.
const argvMark = "gridexec-job"

// scriptFD is above the descriptors that scripts name, and those that bash picks for itself.
const scriptFD = 64

const prologue = readStart + `grid_index=$3 grid_job=$4:$$:$grid_job
exec >>"$5" 2>&1
set --
`

func (s *scheduler) Submit(ctx context.Context, r grid.Request) grid.Receipt {
	if refusal, ok := backend.Screen(ctx, s, r); !ok {
		return refusal
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	// A new process closes its copies of our files, and on a frozen mount that blocks.
	receipt, err := backend.Await(ctx, func() (grid.Receipt, error) { return s.startAll(ctx, r), nil })
	if err != nil {
		return grid.Receipt{Outcome: grid.Uncertain, Message: "starting bash: " + err.Error()}
	}
	return receipt
}

func (s *scheduler) startAll(ctx context.Context, r grid.Request) grid.Receipt {
	failed := func(started bool, err error) grid.Receipt {
		outcome := grid.RefusedForNow
		if started {
			outcome = grid.Uncertain
		}
		return grid.Receipt{Outcome: outcome, Message: "cannot start a job: " + err.Error()}
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return failed(false, err)
	}
	defer null.Close()
	script, path, err := scriptFile(append([]byte(prologue), r.Script...))
	if err != nil {
		return failed(false, err)
	}
	defer script.Close()

	files := make([]*os.File, scriptFD+1)
	files[0], files[1], files[2], files[scriptFD] = null, null, null, script
	attr := &os.ProcAttr{Dir: "/", Env: s.env, Files: files, Sys: &syscall.SysProcAttr{Setsid: true}}
	ids := make([]string, r.Count)
	for i := range ids {
		if err := ctx.Err(); err != nil {
			return failed(i > 0, err)
		}
		argv := []string{"bash", path, argvMark, r.Token, strconv.Itoa(i), s.Route(r.Resources), r.Log}
		child, err := os.StartProcess(s.bash, argv, attr)
		if err != nil {
			return failed(i > 0, err)
		}
		if ids[i], err = s.follow(child, jobKey{r.Token, i}); err != nil {
			return failed(true, err)
		}
	}
	s.log.Debug("started local jobs", "token", r.Token, "count", r.Count)
	return grid.Receipt{Outcome: grid.Accepted, IDs: ids}
}

// follow records a child and reaps it, even when it cannot give the child's ID.
func (s *scheduler) follow(child *os.Process, key jobKey) (string, error) {
	p, err := inspect(child.Pid) // before reaping, while the pid is still the child's
	j := s.newJob(key, identity{s.host, s.boot, child.Pid, p.start})
	j.child = child
	s.mu.Lock()
	s.jobs[key] = j
	id := j.ID
	s.mu.Unlock()
	go s.reap(j)
	if err != nil {
		return "", fmt.Errorf("reading its start time: %w", err)
	}
	return id, nil
}

func (s *scheduler) reap(j *job) {
	state, err := j.child.Wait()
	s.mu.Lock()
	switch {
	case err != nil: // something else in this process reaps children
		s.end(j, grid.Unexplained, 0, err.Error())
	case state.Exited():
		s.end(j, grid.Exited, state.ExitCode(), "")
	default:
		s.end(j, grid.Signalled, 0, state.String())
	}
	if j.cancelled {
		_ = syscall.Kill(-j.process.pid, syscall.SIGKILL) // what the script left in its group, if anything
	}
	s.mu.Unlock()
	select {
	case s.ended <- struct{}{}:
	default:
	}
}
