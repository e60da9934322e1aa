package summary

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/executor"
)

// batch is failures with their error output.
type batch struct {
	Grouper
	stderr map[string]string
}

func (b *batch) fail(name, command string, code int, stderr string) {
	if b.stderr == nil {
		b.stderr = map[string]string{}
	}
	b.stderr[name] = stderr
	b.Add(executor.Status{Name: name, Command: command, State: executor.Failed, Cause: executor.CauseExit, ExitCode: &code, Attempts: 1})
}

func (b *batch) logs(_ context.Context, name string, _ executor.LogOptions) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(b.stderr[name])), nil
}

func titles(groups []Group) (all []string) {
	for _, g := range groups {
		all = append(all, g.Title()+": "+g.Message())
	}
	return all
}

func TestFailuresAreAlikeDespiteTheirSamplesAndNumbers(t *testing.T) {
	var b batch
	for i, sample := range []string{"liver", "lung", "heart", "S12"} {
		b.fail(fmt.Sprint("a", i), "align "+sample+".fq", 1, fmt.Sprintf("10%%\r20%%\n%s.fq: truncated record at line %d\n", sample, i*77))
	}
	b.fail("r1", "Rscript x.R", 1, "Error: object 'a' not found\nExecution halted\n")
	b.fail("r2", "Rscript x.R", 1, "Error: cannot open the connection\nExecution halted\n")
	b.fail("e1", "echo disk full >&2; exit 1", 1, "disk full\n")
	b.fail("e2", "echo bad header >&2; exit 1", 1, "bad header\n")
	b.fail("other", "align skin.fq", 2, "skin.fq: truncated record at line 1\n")
	groups := b.Groups(t.Context(), b.logs)
	assert.Equal(t, []string{
		"4 tasks failed (exit 1): liver.fq: truncated record at line 0",
		"1 task failed (exit 1): Error: object 'a' not found", "1 task failed (exit 1): Error: cannot open the connection",
		"1 task failed (exit 1): disk full", "1 task failed (exit 1): bad header",
		"1 task failed (exit 2): skin.fq: truncated record at line 1",
	}, titles(groups))
	assert.Equal(t, "a1, a2, a3", groups[0].Others())
}

func TestThousandsOfLikeFailuresDoNotHideARareOne(t *testing.T) {
	var b batch
	for i := range summaryReads + 500 {
		b.fail(fmt.Sprint(i), "x", 1, "common")
		b.Add(executor.Status{Name: fmt.Sprint("c", i), State: executor.Cancelled, Reason: executor.ReasonRunStopped, Detail: "the run stopped after 20 failures"})
	}
	b.fail("rare", "x", 2, "rare\x1b[2J")
	b.Add(executor.Status{Name: "late", State: executor.Succeeded, Warnings: []string{"output not seen"}})
	synctest.Test(t, func(t *testing.T) {
		s := Summary{Groups: b.Groups(t.Context(), b.logs)}
		assert.Equal(t, []string{
			"3000 tasks failed (exit 1): common", "500 tasks failed (exit 1): not read: there are too many to compare", `1 task failed (exit 2): rare\x1b[2J`,
			"3500 tasks cancelled: the run stopped after 20 failures", "1 task succeeded with warnings: output not seen",
		}, titles(s.Groups))
		var out strings.Builder
		s.Write(&out, "a b")
		for _, want := range []string{"c8 and 3491 more\n", "run-task explain --workdir 'a b' 0\n", "--rerun-failed", "--max-failures never"} {
			assert.Contains(t, out.String(), want)
		}
	})
}

func TestStuckReadsCannotHoldTheSummary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		thaw := make(chan struct{})
		defer close(thaw)
		var b batch
		for _, name := range []string{"a", "b", "healthy"} {
			b.fail(name, "x", 1, "why")
		}
		groups := b.Groups(t.Context(), func(ctx context.Context, name string, o executor.LogOptions) (io.ReadCloser, error) {
			if name != "healthy" {
				<-thaw
			}
			return b.logs(ctx, name, o)
		})
		assert.Equal(t, []string{"2 tasks failed (exit 1): not read: no answer in time", "1 task failed (exit 1): why"}, titles(groups))
	})
}

func ran(memory, peak, minutes int64, cause executor.Cause) []executor.Attempt {
	a := executor.Attempt{
		State: executor.Succeeded, Cause: cause, Resources: executor.Resources{Memory: memory << 20, Time: 12 * time.Hour, CPUs: 8},
		Started: time.Unix(0, 0), Ended: time.Unix(minutes*60, 0), PeakMemory: peak << 20, CPU: time.Duration(minutes) * 90 * time.Second,
	}
	if cause != "" {
		a.State = executor.Failed
	}
	return []executor.Attempt{a}
}

func TestTheSuggestionFitsEverySuccess(t *testing.T) {
	var m Meter
	m.Add(ran(16384, 900, 10, ""))
	m.Add(ran(16384, 1024, 12, ""))
	m.Add(ran(16384, 2048, 30, ""))
	m.Add(ran(16384, 9000, 300, executor.CauseExit))
	u := m.Usage()
	require.Len(t, u, 1)
	assert.Equal(t, []Row{{"memory", "16G", "1G typically, 2G at most"}, {"time", "12h", "12m typically, 30m at most"}, {"CPUs", "8", "1.5"}}, u[0].Rows())
	assert.Equal(t, "--mem 2.5G --time 45m --cpus 2", u[0].Suggestion())
}

func TestATaskThatOnlyWaitsForSrunKeepsItsCPUs(t *testing.T) {
	attempts := ran(16384, 900, 10, "")
	attempts[0].CPU = time.Second
	var m Meter
	m.Add(attempts)
	assert.NotContains(t, m.Usage()[0].Suggestion(), "--cpus")
}

func TestALimitOnVirtualMemoryIsNotLoweredToWhatWasResident(t *testing.T) {
	m := Meter{Scheduler: "sge"}
	m.Add(ran(4096, 17, 10, ""))
	assert.NotContains(t, m.Usage()[0].Suggestion(), "--mem")
	m = Meter{Scheduler: "sge"}
	m.Add(ran(4096, 17, 10, executor.CauseOutOfMemory))
	assert.Contains(t, m.Usage()[0].Suggestion(), "--mem 8G")
}

func TestARequestThatWasAmpleIsNotRaised(t *testing.T) {
	for asked, want := range map[time.Duration]string{5 * time.Minute: "", 70 * time.Second: "", 62 * time.Second: "--time 5m", time.Hour: "--time 5m"} {
		attempts := ran(50, 50, 1, "")
		attempts[0].Resources.Time, attempts[0].Resources.CPUs = asked, 2
		var m Meter
		m.Add(attempts)
		assert.Equal(t, want, m.Usage()[0].Suggestion(), asked)
	}
}

func TestOneSuggestionForManyRequestsRaisesNoneThatWasAmple(t *testing.T) {
	var m Meter
	for i := int64(1); i <= 10; i++ {
		attempts := ran(1024*i, 200*i, 10*i, "")
		a := &attempts[0]
		a.Resources.Time, a.Resources.CPUs, a.CPU = time.Duration(i)*time.Hour, int(i), time.Duration(3*i*i)*time.Minute
		m.Add(attempts)
	}
	assert.Empty(t, m.Usage()[0].Suggestion())
}

func TestTheLastPartOfACheckpointedTaskIsNotTakenForTheWhole(t *testing.T) {
	attempts := append(ran(16384, 4096, 715, executor.CauseTimeLimit), ran(16384, 100, 2, "")...)
	attempts[0].Continued = true
	var m Meter
	m.Add(attempts)
	u := m.Usage()[0]
	assert.Equal(t, "11h55m", u.Rows()[1].Used)
	assert.Equal(t, "--mem 5G --cpus 2", u.Suggestion())
}

func TestWhatRanOutIsNeverSuggestedAgain(t *testing.T) {
	var m Meter
	m.Add(ran(4096, 100, 1, ""))
	m.Add(ran(4096, 0, 1, executor.CauseOutOfMemory))
	m.Add(ran(4096, 100, 720, executor.CauseTimeLimit))
	u := m.Usage()[0]
	assert.Equal(t, "100M; 1 task ran out", u.Rows()[0].Used)
	assert.Contains(t, u.Suggestion(), "--mem 8G --time 24h")
}

func TestManyRequestsAreToldAsOne(t *testing.T) {
	var m Meter
	for i := range int64(10) {
		m.Add(ran(1024*(10-i), 500, 1, ""))
	}
	u := m.Usage()
	require.Len(t, u, 1)
	assert.Equal(t, Row{"memory", "1G to 10G", "500M"}, u[0].Rows()[0])
	assert.Equal(t, 10, u[0].Tasks)
}
