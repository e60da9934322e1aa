package plugin_test

import (
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/executor"
)

func collect[T any](items iter.Seq2[T, error]) (all []T, _ error) {
	for item, err := range items {
		if err != nil {
			return all, err
		}
		all = append(all, item)
	}
	return all, nil
}

func TestTasksAndHistoryGiveBackWhatWasSubmittedAndTried(t *testing.T) {
	both(t, func(t *testing.T, b *bed) {
		ruled := b.task("ruled", "exit 3")
		ruled.Setup, ruled.Resources.Time, ruled.Kill.Pending = ": \xff", time.Hour, 2*time.Hour
		b.submit(b.task("plain", ""), ruled)
		require.NoError(t, b.Wait(b.ctx))

		tasks, err := collect(b.Tasks(b.ctx, "ruled"))
		require.NoError(t, err)
		require.Len(t, tasks, 1)
		assert.Equal(t, []any{ruled.Script, ruled.Setup, ruled.Kill.Pending}, []any{tasks[0].Script, tasks[0].Setup, tasks[0].Kill.Pending})

		history, err := collect(b.History(b.ctx))
		require.NoError(t, err)
		require.Len(t, history, 2)
		require.Len(t, history[1], 1)
		assert.Equal(t, []any{new(3), time.Hour}, []any{history[1][0].ExitCode, history[1][0].Resources.Time})

		_, err = collect(b.Tasks(b.ctx, "unknown"))
		require.ErrorIs(t, err, executor.ErrNotFound)
		_, err = collect(b.History(b.ctx, "unknown"))
		require.ErrorIs(t, err, executor.ErrNotFound)
	})
}

func TestTasksGoOnThroughAKill(t *testing.T) {
	slow(t)
	t.Parallel()
	b := newBed(t, true)
	b.block()
	names := b.submit(b.many(strings.Repeat("n", 4000), 5000)...)
	var listed []string
	for task, err := range b.Tasks(b.ctx) {
		require.NoError(t, err)
		if listed = append(listed, task.Name); len(listed) == 1 {
			b.killPlugin()
		}
	}
	assert.True(t, slices.Equal(names, listed[1:]), "%d were listed", len(listed))

	history, err := collect(b.History(b.ctx))
	require.NoError(t, err)
	assert.Len(t, history, len(listed), "a task with no attempt keeps its place")
}
