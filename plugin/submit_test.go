package plugin_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/executor"
)

func TestSubmittingATaskAgainGivesTheSameTask(t *testing.T) {
	both(t, func(t *testing.T, b *bed) {
		task := b.task("a", "")
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				names, err := b.Submit(b.ctx, []executor.Task{task}, executor.SubmitOptions{})
				assert.NoError(t, err)
				assert.Equal(t, []string{"a"}, names)
			})
		}
		wg.Wait()
		done := b.verdict("a")
		task.Resources.Memory = 1 << 20
		b.open().submit(task)
		assert.Equal(t, withoutCursors(done), withoutCursors(b.list()...))
		assert.Equal(t, 1, b.ran("a"))
	})
}

func TestEqualUnnamedTasksEachRunOnce(t *testing.T) {
	slow(t)
	both(t, func(t *testing.T, b *bed) {
		tasks := slices.Repeat([]executor.Task{{Script: counted("x", ""), Dir: b.dir}}, 3)
		names := b.submit(tasks...)
		assert.Equal(t, names, b.submit(tasks...))
		require.NoError(t, b.Wait(b.ctx))
		assert.Equal(t, names, namesOf(b.list()))
		assert.Equal(t, 3, b.ran("x"))
		assert.Empty(t, b.submit())
	})
}

func TestOneInvalidTaskRefusesTheBatch(t *testing.T) {
	both(t, func(t *testing.T, b *bed) {
		for want, bad := range map[string]executor.Task{
			"no command":     {Name: "bad\xff"},
			"both":           {Script: "true", Argv: []string{"true"}},
			"NUL":            {Name: "bad", Argv: []string{"a\x00"}},
			"does not exist": {Name: "bad", Script: "true", Dir: b.path("missing\xe9")},
			"NAME=VALUE":     {Name: "bad", Script: "true", Env: []string{"A"}},
			"negative":       {Name: "bad", Script: "true", Retry: executor.Retry{Faults: new(-1)}},
			"same name":      {Name: "good", Script: "true"},
			"its name has":   {Name: strings.Repeat("n", 5<<20), Script: "true"},
			"script file":    {Name: "bad", Script: strings.Repeat(":", 5<<20)},
		} {
			names, err := b.Submit(b.ctx, []executor.Task{b.task("good", ""), bad}, executor.SubmitOptions{})
			assert.Nil(t, names)
			var refusal *executor.TaskError
			require.ErrorAs(t, err, &refusal, want)
			assert.ErrorIs(t, err, executor.ErrInvalid)
			assert.ErrorContains(t, refusal.Err, want)
			assert.Equal(t, 1, refusal.Index)
			assert.True(t, refusal.Name == bad.Name, want)
		}
		assert.Empty(t, b.list())
	})
}

func TestAChangedTaskIsAConflictUnlessReplaced(t *testing.T) {
	both(t, func(t *testing.T, b *bed) {
		b.submit(b.task("a", "echo old"))
		b.verdict("a")
		changed := []executor.Task{b.task("new", ""), b.task("a", "echo new")}
		_, err := b.Submit(b.ctx, changed, executor.SubmitOptions{})
		var refusal *executor.TaskError
		require.ErrorAs(t, err, &refusal)
		assert.ErrorIs(t, err, executor.ErrConflict)
		assert.Equal(t, []any{1, "a"}, []any{refusal.Index, refusal.Name})
		assert.Len(t, b.list(), 1)

		for range 2 {
			b.submitWith(executor.SubmitOptions{Replace: true}, changed...)
			assert.Equal(t, 2, b.verdict("a").Attempts)
		}
		assert.Equal(t, "new\n", b.output("a", executor.LogOptions{}))
		assert.Equal(t, "old\n", b.output("a", executor.LogOptions{Attempt: 1}))
	})
}

func TestEndedTasksRunAgainOnlyWhenAsked(t *testing.T) {
	slow(t)
	both(t, func(t *testing.T, b *bed) {
		tasks := []executor.Task{b.task("good", ""), b.task("bad", "exit 1"), b.task("stopped", gate("go"))}
		b.submit(tasks...)
		require.NoError(t, b.Wait(b.ctx, "good", "bad"))
		b.awaitStart("stopped", 1)
		require.NoError(t, b.Cancel(b.ctx, "stopped"))
		b.touch("go")
		again := func(o executor.SubmitOptions) []int {
			b.submitWith(o, tasks...)
			require.NoError(t, b.Wait(b.ctx))
			return []int{b.ran("good"), b.ran("bad"), b.ran("stopped")}
		}
		assert.Equal(t, []int{1, 1, 1}, again(executor.SubmitOptions{}))
		assert.Equal(t, []int{1, 2, 1}, again(executor.SubmitOptions{RerunFailed: true}))
		assert.Equal(t, []int{1, 2, 2}, again(executor.SubmitOptions{RerunCancelled: true}))
	})
}

func TestOddBytesArriveUnchanged(t *testing.T) {
	both(t, func(t *testing.T, b *bed) {
		const odd = "a b'\"%j$HOME`x`\\\n\t\xe9\xffü*"
		b.cfg.Dir = b.path("run" + odd)
		require.NoError(t, os.Mkdir(b.path(odd), 0o700))
		task := executor.Task{
			Name: odd, Dir: b.path(odd), Env: []string{"OWN=" + odd}, Outputs: []string{odd},
			Argv: []string{"bash", "-c", `printf '%s|' "$1" "$2" "$OWN" "$SHARED" "$PWD"; : >"$1"`, "bash", odd, ""},
		}
		names := b.open().submitWith(executor.SubmitOptions{Env: []string{"PATH=" + os.Getenv("PATH"), "SHARED=" + odd}}, task)
		assert.Equal(t, []string{odd}, names)
		status := b.verdict(odd)
		assert.Equal(t, executor.Succeeded, status.State, status.Detail)
		assert.Equal(t, odd, status.Name)
		assert.DirExists(t, status.Dir)
		assert.Equal(t, odd+"||"+odd+"|"+odd+"|"+b.path(odd)+"|", b.output(odd, executor.LogOptions{}))
	})
}

func TestDirectoryAndEnvironmentAreTheCallersAtTheCall(t *testing.T) {
	bothInTurn(t, func(t *testing.T, b *bed) {
		require.NoError(t, os.MkdirAll(b.path("later/sub"), 0o700))
		t.Chdir(b.dir)
		t.Setenv("WHEN", "open")
		b.cfg.Dir = "relative"
		b.open()
		b.cfg.Dir = b.path("relative")
		t.Chdir("later")
		t.Setenv("WHEN", "submit")
		const script = `echo "$PWD ${WHEN-unset}"`
		b.submit(executor.Task{Name: "here", Script: script}, executor.Task{Name: "below", Script: script, Dir: "sub"})
		b.submitWith(executor.SubmitOptions{Env: []string{}}, executor.Task{Name: "bare", Script: script})
		require.NoError(t, b.Wait(b.ctx))
		assert.Equal(t, b.path("later")+" submit\n", b.output("here", executor.LogOptions{}))
		assert.Equal(t, b.path("later/sub")+" submit\n", b.output("below", executor.LogOptions{}))
		assert.Equal(t, b.path("later")+" unset\n", b.output("bare", executor.LogOptions{}))
		assert.FileExists(t, filepath.Join(b.cfg.Dir, "format"))
	})
}

func TestLinksInADirectoryAreReadAsTheKernelReadsThem(t *testing.T) {
	bothInTurn(t, func(t *testing.T, b *bed) {
		require.NoError(t, os.MkdirAll(b.path("real/deep"), 0o700))
		require.NoError(t, os.Symlink("real/deep", b.path("link")))
		require.NoError(t, os.Symlink("real", b.path("alias")))
		t.Chdir(b.path("alias"))
		want := map[string]string{"": "real", "deep": "real/deep", "../link/..": "real", b.path("link"): "link", b.dir + "/link/..": "real"}
		var tasks []executor.Task
		for dir := range want {
			tasks = append(tasks, executor.Task{Name: "in " + dir, Script: `echo "$PWD"`, Dir: dir})
		}
		b.submit(tasks...)
		require.NoError(t, b.Wait(b.ctx))
		for dir, place := range want {
			assert.Equal(t, b.path(place)+"\n", b.output("in "+dir, executor.LogOptions{}), dir)
		}
		_, err := b.Submit(b.ctx, []executor.Task{{Script: ":", Dir: "missing/.."}}, executor.SubmitOptions{})
		assert.ErrorIs(t, err, executor.ErrInvalid)

		// A resume that comes by another way, and in this process, has the same definitions.
		t.Chdir(b.path("real"))
		_, err = executor.Preview(b.ctx, b.cfg, tasks, executor.SubmitOptions{})
		assert.NoError(t, err)
	})
}

func TestAHundredThousandTasksAreAllOrNone(t *testing.T) {
	slow(t)
	t.Parallel()
	b := newBed(t, true)
	b.block()
	tasks := b.many("a-name-that-takes-the-answer-past-four-megabytes-", 100_000)
	_, err := b.Submit(b.ctx, append(tasks, executor.Task{Name: "last"}), executor.SubmitOptions{})
	var refusal *executor.TaskError
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, len(tasks), refusal.Index)
	require.Len(t, b.list(), 1)

	names := b.submit(tasks...)
	require.Len(t, names, len(tasks))
	assert.True(t, slices.Equal(names, namesOf(b.list(names...))))
	assert.Equal(t, tasks[len(tasks)-1].Name, names[len(names)-1])
}

func TestHoldKeepsWaitingTasksBackUntilASubmit(t *testing.T) {
	slow(t)
	both(t, func(t *testing.T, b *bed) {
		b.block()
		b.submit(b.task("a", "echo old"))
		b.cfg.Hold = true
		b.open().touch("unblock")
		b.verdict("blocker")
		assert.Equal(t, executor.Waiting, b.list("a")[0].State)
		b.submitWith(executor.SubmitOptions{Replace: true}, b.task("a", "echo new"))
		assert.Equal(t, 1, b.verdict("a").Attempts)
		assert.Equal(t, "new\n", b.output("a", executor.LogOptions{}))
	})
}

func TestPreviewComparesAndChangesNothing(t *testing.T) {
	both(t, func(t *testing.T, b *bed) {
		b.submit(b.task("same", ""), b.task("changed", "exit 1"), b.task("removed", ""))
		require.NoError(t, b.Wait(b.ctx))
		before := b.list()
		tasks := []executor.Task{b.task("same", ""), b.task("changed", ""), b.task("new", "")}
		plan, err := b.preview(tasks, executor.SubmitOptions{Replace: true, Env: append(os.Environ(), "PATH=/other")})
		require.NoError(t, err)
		assert.Equal(t, "local", plan.Scheduler)
		assert.Equal(t, []executor.Planned{
			{Name: "same", State: executor.Succeeded}, {Name: "changed", State: executor.Failed, Changed: true}, {Name: "new"},
		}, plan.Tasks)
		assert.Equal(t, withoutCursors(before[2]), withoutCursors(plan.Removed...))
		require.Len(t, plan.Warnings, 1)
		assert.Contains(t, plan.Warnings[0], "/other")

		_, err = b.preview(tasks, executor.SubmitOptions{})
		assert.ErrorIs(t, err, executor.ErrConflict)
		assert.ErrorContains(t, err, `task "changed"`)
		assert.Equal(t, withoutCursors(before...), withoutCursors(b.list()...))
	})
}
