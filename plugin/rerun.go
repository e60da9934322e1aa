package plugin

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/plugin/internal/pb"
	"github.com/gridexec/gridexec/plugin/internal/wire"
)

// reruns holds, by name, the cursors of tasks that a Submit would run again.
//
// Such a Submit cannot simply be repeated: if it took effect, a task may have failed again since.
// But it takes effect for all its tasks or none, and changes the cursor of each that it reruns.
type reruns map[string]string

// findReruns looks at the whole run if a task has no name yet, and so may find more than the batch's.
func findReruns(ctx context.Context, rpc pb.ExecutorClient, b *batch) (reruns, error) {
	request := &pb.ListRequest{SkipUnknown: true}
	if b.options.RerunFailed {
		request.States = append(request.States, string(executor.Failed))
	}
	if b.options.RerunCancelled {
		request.States = append(request.States, string(executor.Cancelled))
	}
	found := reruns{}
	if len(request.States) == 0 {
		return found, nil
	}
	request.Names = wire.Bytes(b.givenNames())
	stream, err := rpc.List(ctx, request)
	return found, eachStatus(stream, err, func(s *pb.Status) bool {
		found[string(s.Name)] = string(s.Cursor)
		return true
	})
}

// dropIfDone takes the rerun options out of a batch whose answer was lost, unless one
// of its tasks is just as it was before, which proves that the batch had no effect.
func (before reruns) dropIfDone(ctx context.Context, rpc pb.ExecutorClient, cfg executor.Config, b *batch) error {
	if len(before) > 0 {
		now, err := findReruns(ctx, rpc, b)
		if err != nil {
			return err
		}
		names := b.givenNames()
		if names == nil {
			plan, err := b.preview(ctx, rpc, cfg)
			if err != nil {
				return err
			}
			names = wire.Map(plan.Tasks, func(p executor.Planned) string { return p.Name })
		}
		if slices.ContainsFunc(names, func(name string) bool { return before[name] != "" && before[name] == now[name] }) {
			return nil
		}
	}
	b.options = proto.CloneOf(b.options)
	b.options.RerunFailed, b.options.RerunCancelled = false, false
	return nil
}

// givenNames is nil unless every task has a name.
func (b *batch) givenNames() []string {
	names := wire.Map(b.tasks, func(t executor.Task) string { return t.Name })
	if slices.Contains(names, "") {
		return nil
	}
	return names
}
