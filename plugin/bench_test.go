package plugin_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkPluginCost gives what the plugin adds to a task, as a share of a no-op task on local.
// Running the tasks would drown it in noise, so they wait in the queue and are cancelled.
func BenchmarkPluginCost(b *testing.B) {
	const tasks, batch, noOps = 20_000, 1000, 400
	var direct, throughPlugin, noOp time.Duration
	for b.Loop() {
		direct += carry(newBed(b, false), tasks, batch)
		throughPlugin += carry(builtBed(b), tasks, batch)

		bed := newBed(b, false).open()
		start := time.Now()
		bed.submit(bed.many("t", noOps)...)
		require.NoError(b, bed.Wait(bed.ctx))
		noOp += time.Since(start)
		require.NoError(b, bed.Close())
		bed.run = nil
	}
	each := func(total time.Duration, n int) float64 { return float64(total.Microseconds()) / float64(n*b.N) }
	extra := each(throughPlugin-direct, tasks)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(each(direct, tasks), "µs/in-process-task")
	b.ReportMetric(extra, "µs-extra/task")
	b.ReportMetric(each(noOp, noOps), "µs/no-op-task")
	b.ReportMetric(100*extra/each(noOp, noOps), "%-of-no-op")
}

// carry times all that crosses to the plugin for tasks that run: each is submitted, and its status is read four times.
func carry(b *bed, n, batch int) time.Duration {
	b.block()
	tasks := b.many("t", n)
	cursor := b.list()[0].Cursor
	start := time.Now()
	for ; len(tasks) > 0; tasks = tasks[batch:] {
		names := b.submit(tasks[:batch]...)
		for range 3 {
			b.list(names...)
		}
		require.NoError(b.t, b.Cancel(b.ctx, names...))
		_, cursor = verdicts(b.t, b.Watch(b.ctx, cursor), batch)
	}
	took := time.Since(start)
	require.NoError(b.t, b.CancelAll(b.ctx))
	require.NoError(b.t, b.Close())
	b.run = nil
	return took
}
