package fsync_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/fsync"
)

func healthy(ctx context.Context, f *fsync.FS, dir string) error {
	_, err := fsync.Call(ctx, f, dir, func() (bool, error) { return true, nil })
	return err
}

// stick makes calls, all at once, that wait for thaw, and returns how many began.
func stick(t *testing.T, f *fsync.FS, thaw chan struct{}, dirs ...string) int {
	var began atomic.Int64
	var callers sync.WaitGroup
	for _, dir := range dirs {
		callers.Go(func() {
			_, err := fsync.Call(t.Context(), f, dir, func() (bool, error) {
				began.Add(1)
				<-thaw
				return true, nil
			})
			assert.ErrorIs(t, err, fsync.ErrStuck)
			assert.ErrorContains(t, err, dir)
		})
	}
	callers.Wait()
	synctest.Wait()
	return int(began.Load())
}

func TestOneCallSticksInADirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, thaw := fsync.New(fsync.Options{}), make(chan struct{})
		assert.Equal(t, 1, stick(t, f, thaw, "/a", "/a", "/a/"))
		assert.Equal(t, []string{"/a"}, f.Stuck())

		before := time.Now()
		require.ErrorIs(t, healthy(t.Context(), f, "/a"), fsync.ErrStuck)
		require.NoError(t, healthy(t.Context(), f, "/b"))
		assert.Zero(t, time.Since(before), "neither waits, on the simulated clock")

		close(thaw)
		synctest.Wait()
		assert.Empty(t, f.Stuck())
		require.NoError(t, healthy(t.Context(), f, "/a"))
		assert.Equal(t, fsync.Counts{Calls: 3, Timeouts: 1}, f.Counts())
	})
}

func TestStuckCallsAreCapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, thaw := fsync.New(fsync.Options{MaxStuck: 3}), make(chan struct{})
		assert.Equal(t, 2, stick(t, f, thaw, "/a", "/b"))
		require.NoError(t, healthy(t.Context(), f, "/healthy"))
		var dirs []string
		for i := range 50 {
			dirs = append(dirs, fmt.Sprint("/d", i))
		}
		assert.Equal(t, 1, stick(t, f, thaw, dirs...))
		require.ErrorIs(t, healthy(t.Context(), f, "/healthy"), fsync.ErrStuck)
		require.NoError(t, healthy(t.Context(), fsync.New(fsync.Options{}), "/a"))

		close(thaw)
		synctest.Wait()
		require.NoError(t, healthy(t.Context(), f, "/healthy"))
	})
}

func TestCallThatWasGivenUpStillCountsAsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, thaw := fsync.New(fsync.Options{Deadline: time.Minute}), make(chan struct{})
		defer close(thaw)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := fsync.Call(ctx, f, "/a", func() (bool, error) { <-thaw; return true, nil })
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Empty(t, f.Stuck())
		require.ErrorIs(t, healthy(t.Context(), f, "/a"), fsync.ErrStuck)
		assert.Equal(t, []string{"/a"}, f.Stuck())
	})
}

func TestCallReturnsItsOwnError(t *testing.T) {
	own := errors.New("own")
	_, err := fsync.Call(t.Context(), fsync.New(fsync.Options{}), "/", func() (int, error) { return 0, own })
	assert.Same(t, own, err)
}
