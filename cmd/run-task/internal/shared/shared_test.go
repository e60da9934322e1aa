package shared

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/fsync"
)

func TestWhatCannotTravelIsLeftOutOfTheEnvironment(t *testing.T) {
	assert.Equal(t, []string{"MAKEFLAGS=s -Otarget -- ARGS=a\\ -j4", "MFLAGS=", "BASH_FUNC_f%%=() { :; }"}, Environment([]string{
		"MAKEFLAGS=s -j50 -Otarget --jobserver-auth=fifo:/tmp/GMfifo1 -- ARGS=a\\ -j4", "MFLAGS=-j50 --jobserver-auth=3,4",
		"MAKE_TERMOUT=/dev/pts/1", "no pair", "BASH_FUNC_f%%=() { :; }",
	}))
}

func TestAnIDIsNewAndNeedsNoQuotes(t *testing.T) {
	assert.Regexp(t, `^_it_s_a.o-[a-z0-9]{12}$`, NewID("--it's\na.o"))
	assert.NotEqual(t, NewID("a"), NewID("a"))
}

// newOwner has no socket.
func newOwner(t *testing.T) *owner {
	p := &place{dir: filepath.Join(t.TempDir(), "run"), host: "here", files: fsync.New(fsync.Options{})}
	run, err := executor.Open(t.Context(), executor.Config{Dir: p.dir})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, run.CancelAll(context.WithoutCancel(t.Context())))
		assert.NoError(t, run.Close())
	})
	s := &owner{place: p, run: run, log: hclog.NewNullLogger(), writers: newWriters(run), life: t.Context(), card: card{Host: "here"}}
	require.NoError(t, s.writeCard(s.card))
	return s
}

func writer(s *owner, name string) []executor.Task {
	return []executor.Task{{Name: name, Argv: []string{"sleep", "3600"}, Dir: s.dir, OptionalOutputs: []string{"out"}}}
}

func liveTasks(t *testing.T, s *owner) (names []string) {
	for status, err := range s.run.List(t.Context()) {
		require.NoError(t, err)
		if !status.State.Ended() {
			names = append(names, status.Name)
		}
	}
	return names
}

func TestOfCallsThatRaceForAnOutputOneIsLeftAndARepeatChangesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out cancels")
	}
	s, names := newOwner(t), []string{"a", "b", "c", "d"}
	var callers errgroup.Group
	for _, name := range names {
		callers.Go(func() error {
			_, err := s.submit(t.Context(), writer(s, name), executor.SubmitOptions{})
			return err
		})
	}
	require.NoError(t, callers.Wait())
	left := liveTasks(t, s)
	require.Len(t, left, 1)
	for _, name := range names {
		_, err := s.submit(t.Context(), writer(s, name), executor.SubmitOptions{})
		require.NoError(t, err)
	}
	assert.Equal(t, left, liveTasks(t, s))
	assert.Equal(t, left[0], s.writers.of[filepath.Join(s.dir, "out")])
}

func TestATaskWhoseCallerHasGoneIsNotLeftRunning(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out cancels")
	}
	s := newOwner(t)
	gone, leave := context.WithCancel(t.Context())
	leave()
	_, err := s.submit(gone, writer(s, "a"), executor.SubmitOptions{})
	require.NoError(t, err)
	assert.Empty(t, liveTasks(t, s))
}
