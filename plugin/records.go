package plugin

import (
	"context"
	"iter"
	"math"

	"google.golang.org/grpc"

	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/rpc/pb"
	"github.com/gridexec/gridexec/internal/rpc/wire"
)

// Tasks is executor.Run.Tasks.
func (c *Client) Tasks(ctx context.Context, names ...string) iter.Seq2[executor.Task, error] {
	return resumed(ctx, c, func(ctx context.Context, rpc pb.ExecutorClient, use func(executor.Task) bool) error {
		stream, err := rpc.Tasks(ctx, &pb.TasksRequest{Names: wire.Bytes(names)}, grpc.MaxCallRecvMsgSize(math.MaxInt32))
		return each(stream, err, func(t *pb.Task) bool { return use(wire.FromTask(t)) })
	})
}

// History is executor.Run.History.
func (c *Client) History(ctx context.Context, names ...string) iter.Seq2[[]executor.Attempt, error] {
	return resumed(ctx, c, func(ctx context.Context, rpc pb.ExecutorClient, use func([]executor.Attempt) bool) error {
		stream, err := rpc.History(ctx, &pb.HistoryRequest{Names: wire.Bytes(names)})
		var parts []*pb.Attempt
		return each(stream, err, func(m *pb.HistoryResponse) bool {
			if parts = append(parts, m.Attempts...); m.More {
				return true
			}
			attempts := wire.Map(parts, wire.FromAttempt)
			parts = nil
			return use(attempts)
		})
	})
}

// resumed yields the items of a call whose order is the same after a restart, each once.
func resumed[T any](ctx context.Context, c *Client, call func(context.Context, pb.ExecutorClient, func(T) bool) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		yielded := 0
		err := c.persist(ctx, func(ctx context.Context, rpc pb.ExecutorClient) error {
			seen := 0
			return call(ctx, rpc, func(item T) bool {
				if seen++; seen <= yielded {
					return true
				}
				yielded++
				return yield(item, nil)
			})
		})
		if err != nil {
			var none T
			yield(none, err)
		}
	}
}
