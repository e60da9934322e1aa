package display

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/defaults"
)

func logsOf(text string) func(context.Context, string, executor.LogOptions) (io.ReadCloser, error) {
	return func(context.Context, string, executor.LogOptions) (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader(text)), nil
	}
}

func failures(n, code int) (tasks []executor.Status) {
	for i := range n {
		tasks = append(tasks, executor.Status{
			Name: fmt.Sprint(code, "-", i), State: executor.Failed, Cause: executor.CauseExit, ExitCode: &code, Attempts: 1,
		})
	}
	return tasks
}

func TestUsersTextCannotSteerATerminalOrPoseAsALine(t *testing.T) {
	const odd = "é\x1b[2J\u009b\u202e\x7f\xff\r\nfake"
	s := executor.Status{Name: odd, Command: odd, State: executor.Failed, Attempts: 1, JobID: odd, Dir: odd, Detail: odd, Warnings: []string{odd}}
	var out bytes.Buffer
	Table(&out, []executor.Status{s})
	Task(&out, s, []executor.Attempt{{JobID: odd, Host: odd}})
	Summary{Tasks: []executor.Status{s}, Logs: logsOf(odd)}.Write(t.Context(), &out)
	require.NoError(t, JSON(&out, s))
	require.NoError(t, DryRun(&out, executor.Planned{Name: odd}, &executor.Task{Script: odd, Dir: odd}))
	for _, raw := range []string{"\x1b", "\u009b", "\u202e", "\x7f", "\xff", "\r", "\nfake"} {
		assert.False(t, strings.Contains(out.String(), raw), "%q", raw)
	}
	assert.Contains(t, out.String(), `é\x1b[2J\u009b\u202e\x7f\xff\r\nfake`)
}

func TestJSONHasEveryFieldEvenWhenNothingIsKnown(t *testing.T) {
	var out bytes.Buffer
	const name = "<a>\u009b\U000e0001\n"
	require.NoError(t, JSON(&out, executor.Status{Name: name, State: executor.Waiting}))
	var got map[string]any
	require.NoError(t, json.Unmarshal(out.Bytes(), &got))
	assert.Equal(t, map[string]any{
		"name": name, "state": "waiting", "cause": nil, "exit_code": nil, "evidence": nil, "attempts": 0.0,
		"job_id": nil, "dir": nil, "detail": "", "warnings": []any{}, "command": "",
	}, got)
}

func TestThousandsOfLikeFailuresDoNotHideARareOne(t *testing.T) {
	tasks := append(failures(5000, 1), failures(1, 2)...)
	tasks = append(tasks, executor.Status{Name: "late", State: executor.Succeeded, Warnings: []string{"output not seen"}})
	var out strings.Builder
	Summary{Tasks: tasks, Workdir: "a b", Logs: logsOf("1\n2\n3\n4\n5\n6\n")}.Write(t.Context(), &out)
	assert.Equal(t, defaults.SummaryAlike+2, strings.Count(out.String(), "\ntask "))
	for _, want := range []string{
		"5002 tasks: 1 succeeded, 5001 failed\n", "task 2-0: failed (exit 2)\n  | 2\n", "output not seen",
		"4980 more failed (exit 1)", "run-task status --workdir 'a b'",
	} {
		assert.Contains(t, out.String(), want)
	}
}

func TestStuckReadsCannotHoldTheSummary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		thaw := make(chan struct{})
		defer close(thaw)
		var out strings.Builder
		Summary{Tasks: failures(3, 1), Logs: func(ctx context.Context, name string, o executor.LogOptions) (io.ReadCloser, error) {
			if name != "1-2" {
				<-thaw
			}
			return logsOf("why")(ctx, name, o)
		}}.Write(t.Context(), &out)
		assert.Equal(t, 2, strings.Count(out.String(), "not read: no answer in time"))
		assert.Contains(t, out.String(), "  | why\n")
	})
}

func TestProgressGivesTheCommonestReasonOfEachState(t *testing.T) {
	var p Progress
	for _, reason := range []string{"Priority", "Resources", "Resources"} {
		p.Add(executor.Status{State: executor.Queued, Detail: reason})
		p.Add(executor.Status{State: executor.Waiting, Detail: "no slot"})
	}
	p.Add(executor.Status{State: executor.Failed, Detail: "no reason to wait"})
	assert.Equal(t, "7 tasks: 1 failed, 3 queued, 3 waiting; 2 of the queued: Resources; 3 of the waiting: no slot", p.String())
}
