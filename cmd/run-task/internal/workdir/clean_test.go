package workdir

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/defaults"
)

// remotelyOwned is an empty run whose baton is held on another host. beat renames it as that owner would.
func remotelyOwned(t *testing.T) (dir string, beat func()) {
	dir = filepath.Join(t.TempDir(), "run")
	run, err := executor.Open(t.Context(), executor.Config{Dir: dir})
	require.NoError(t, err)
	require.NoError(t, run.Close())
	held, err := filepath.Glob(dir + "/owner/free.*")
	require.NoError(t, err)
	require.Len(t, held, 1)
	beats := 0
	beat = func() {
		beats++
		next := fmt.Sprintf("%s/owner/held.1.0.%d.1.7.0.0.boot.machine.elsewhere", dir, beats)
		assert.NoError(t, os.Rename(held[0], next))
		held[0] = next
	}
	beat()
	return dir, beat
}

func TestAnOwnerElsewhereLivesWhileItsBatonMoves(t *testing.T) {
	t.Parallel()
	dir, beat := remotelyOwned(t)
	run, err := executor.Attach(t.Context(), dir)
	require.NoError(t, err)
	defer run.Close()
	p := NewPulse(run, dir)
	p.limit = 2 * time.Millisecond
	owner := func() string {
		info, err := p.look(t.Context(), time.Millisecond)
		require.NoError(t, err)
		return info.Owner
	}
	for range 3 {
		beat()
		assert.Equal(t, "pid 7 on elsewhere", owner())
		assert.Equal(t, "pid 7 on elsewhere", owner())
	}
	assert.Empty(t, owner())
}

func TestCleanKeepsARunWhoseOwnerElsewhereLives(t *testing.T) {
	t.Parallel()
	dir, beat := remotelyOwned(t)
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for pause(ctx, defaults.FollowPoll/2) {
			beat()
		}
	}()
	_, err := Cleaner{}.Clean(ctx, dir)
	stop()
	<-stopped
	require.ErrorAs(t, err, &LiveError{})
	assert.True(t, HoldsRun(dir))
}
