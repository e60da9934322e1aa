// Package wire converts between the executor's types and the protocol's.
// A function named for a message makes it, and one with From undoes that.
package wire

import (
	"iter"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/internal/jobenv"
	"github.com/gridexec/gridexec/internal/rpc/pb"
)

const (
	// Version is the protocol's.
	Version = 1
	// CookieKey is the variable by which the plugin knows that a host started it.
	CookieKey = "GRIDEXEC_PLUGIN"
)

// WithoutHandshake returns env without the variables by which go-plugin starts a plugin.
func WithoutHandshake(env []string) []string { return jobenv.Without(env, "PLUGIN_*", CookieKey) }

// Config makes a message.
func Config(c executor.Config) *pb.Config {
	level := "off"
	if c.Logger != nil {
		level = max(c.Logger.GetLevel(), hclog.Trace).String() // a logger without a level gets everything
	}
	return &pb.Config{
		Dir: []byte(c.Dir), Scheduler: []byte(c.Scheduler), MemoryMode: []byte(c.MemoryMode), QueueSize: int64(c.QueueSize),
		Poll: duration(c.Poll), CommandTimeout: duration(c.CommandTimeout), MarkerTimeout: duration(c.MarkerTimeout),
		Pack: int64(c.Pack), PackSlots: int64(c.PackSlots), MaxFailures: int64(c.MaxFailures), MaxFirstFailures: int64(c.MaxFirstFailures),
		KeepOnlyFailed: c.KeepOnlyFailed, Hold: c.Hold, Gather: c.Gather, LogLevel: level,
	}
}

// FromConfig leaves the logger unset.
func FromConfig(c *pb.Config) executor.Config {
	return executor.Config{
		Dir: string(c.GetDir()), Scheduler: string(c.GetScheduler()), MemoryMode: grid.MemoryMode(c.GetMemoryMode()),
		QueueSize: int(c.GetQueueSize()), Poll: c.GetPoll().AsDuration(), CommandTimeout: c.GetCommandTimeout().AsDuration(),
		MarkerTimeout: c.GetMarkerTimeout().AsDuration(), Pack: int(c.GetPack()), PackSlots: int(c.GetPackSlots()),
		MaxFailures: int(c.GetMaxFailures()), MaxFirstFailures: int(c.GetMaxFirstFailures()),
		KeepOnlyFailed: c.GetKeepOnlyFailed(), Hold: c.GetHold(), Gather: c.GetGather(),
	}
}

// Task makes a message.
func Task(t executor.Task) *pb.Task {
	return &pb.Task{
		Name: []byte(t.Name), Script: []byte(t.Script), Argv: Bytes(t.Argv), Dir: []byte(t.Dir), Env: Bytes(t.Env),
		Outputs: Bytes(t.Outputs), OptionalOutputs: Bytes(t.OptionalOutputs), Setup: []byte(t.Setup),
		Resources: resources(t.Resources), Retry: retry(t.Retry), Kill: kill(t.Kill), AllowOom: t.AllowOOM,
		Checkpoint: &pb.Checkpoint{Signal: []byte(t.Checkpoint.Signal), Before: duration(t.Checkpoint.Before)},
	}
}

// FromTask reads a message.
func FromTask(t *pb.Task) executor.Task {
	return executor.Task{
		Name: string(t.Name), Script: string(t.Script), Argv: Strings(t.Argv), Dir: string(t.Dir), Env: Strings(t.Env),
		Outputs: Strings(t.Outputs), OptionalOutputs: Strings(t.OptionalOutputs), Setup: string(t.Setup),
		Resources: fromResources(t.Resources), Retry: fromRetry(t.Retry), Kill: fromKill(t.Kill), AllowOOM: t.AllowOom,
		Checkpoint: executor.Checkpoint{Signal: string(t.Checkpoint.GetSignal()), Before: t.Checkpoint.GetBefore().AsDuration()},
	}
}

// Map converts each item. It returns nil for none.
func Map[From, To any](items []From, convert func(From) To) []To {
	if len(items) == 0 {
		return nil
	}
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// Bytes makes a repeated field.
func Bytes(texts []string) [][]byte { return Map(texts, func(s string) []byte { return []byte(s) }) }

// Strings reads a repeated field.
func Strings(texts [][]byte) []string { return Map(texts, func(b []byte) string { return string(b) }) }

// Size is proto.Size for Chunks.
func Size[M proto.Message](m M) int { return proto.Size(m) }

// Chunks converts items, and yields them in runs that each fit one message.
func Chunks[From, To any](items []From, convert func(From) To, size func(To) int) iter.Seq[[]To] {
	const framing = 4
	return func(yield func([]To) bool) {
		var chunk []To
		bytes := 0
		for i, item := range items {
			converted := convert(item)
			chunk, bytes = append(chunk, converted), bytes+size(converted)+framing
			if bytes >= defaults.PluginChunkBytes || i == len(items)-1 {
				if !yield(chunk) {
					return
				}
				chunk, bytes = nil, 0
			}
		}
	}
}

func optional[To, From int | int64](n *From) *To {
	if n == nil {
		return nil
	}
	return new(To(*n))
}

func duration(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}
