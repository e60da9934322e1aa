package files_test

import (
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/internal/e2e/counted"
	"github.com/gridexec/gridexec/internal/lab"
)

func TestCephFSClientFrozenInMidBatchIsWaitedForAndExplained(t *testing.T) {
	ceph := lab.CephFS(t)
	b := counted.New(t, ceph.Login, 20)
	b.Flags = []string{"--queue-size=1"}
	useComputeNode(b, computeShell(t, withBind(ceph.Compute, ceph.Login)...), filepath.Join(ceph.Compute, "data"))
	gate := b.Hold(10)
	owner := b.Submit()
	gate.Await()

	// The worst moment is just after a task has written its files. The owner is held until then.
	baton := filepath.Base(counted.AwaitFile(t, b.Path("owner", "held.*")))
	pid, err := strconv.Atoi(strings.Split(baton, ".")[5])
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	wake := sync.OnceFunc(func() { assert.NoError(t, syscall.Kill(pid, syscall.SIGCONT)) })
	t.Cleanup(wake)
	gate.Open()
	counted.AwaitFile(t, b.Path("inbox", "10.1.*"))
	ceph.Freeze(ceph.Compute)
	frozen := time.Now()
	wake()

	b.AwaitReason("the filesystem is not answering")
	waiting := b.Status(t, b.Workdir)["t10"]
	t.Logf("%.0f s into the freeze: %s: %s", time.Since(frozen).Seconds(), waiting.State, waiting.Detail)
	assert.Contains(t, waiting.Detail, "the filesystem is not answering")
	ceph.Thaw(ceph.Compute)

	for name, task := range b.Finish(owner) {
		assert.Equal(t, 1, task.Attempts, name)
		assert.Empty(t, task.Warnings, name)
	}
}
