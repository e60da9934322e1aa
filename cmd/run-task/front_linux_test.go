package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/internal/faultfs"
)

func TestExitsWhileACallIsStuckOnFUSE(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for a file call's deadline")
	}
	t.Parallel()
	view := faultfs.Mount(t, t.TempDir())
	view.Inject(faultfs.Rule{Effect: faultfs.Hang, Path: ".command.err", Side: faultfs.Owner, Ops: faultfs.Open})
	cmd := exec.Command("run-task", "batch", "--scheduler", "local", "--workdir", filepath.Join(view.Dir, "w"), "-")
	cmd.Dir, cmd.Stdin = t.TempDir(), strings.NewReader("exit 3\n")
	cmd.Env = append(os.Environ(), "GRIDEXEC_FRONT=")

	output := make(chan string, 1)
	go func() {
		text, _ := cmd.CombinedOutput() // it waits for the process and for the end of its pipes
		output <- string(text)
	}()
	select {
	case text := <-output:
		assert.Equal(t, 1, cmd.ProcessState.ExitCode())
		assert.Regexp(t, `(?s)1 task: 1 failed.*not read.*warning: [^\n]*/tasks/000/1\.1`, text)
		assert.Positive(t, view.Count(faultfs.Filter{}).Hung)
	case <-time.After(patience):
		require.Fail(t, "run-task has not exited")
	}
}
