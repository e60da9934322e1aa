package plugin

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/rpc/pb"
	"github.com/gridexec/gridexec/internal/rpc/wire"
)

// reruns holds, by name, the number of attempts of each task that a Submit would run again.
type reruns map[string]int64

// findReruns looks at the whole run if a task has no name yet, and so may find more than the batch's.
func (b *batch) findReruns(ctx context.Context, rpc pb.ExecutorClient) (reruns, error) {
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
	if !slices.ContainsFunc(b.tasks, func(t executor.Task) bool { return t.Name == "" }) {
		request.Names = wire.Map(b.tasks, func(t executor.Task) []byte { return []byte(t.Name) })
	}
	stream, err := rpc.List(ctx, request)
	return found, eachStatus(stream, err, func(s *pb.Status) bool {
		found[string(s.Name)] = s.Attempts
		return true
	})
}

// repeat submits a batch whose answer was lost. If that took effect, a task may have run and
// failed again since. So only those that have had no attempt since before it are asked to rerun.
func (b *batch) repeat(ctx context.Context, rpc pb.ExecutorClient, before reruns) ([]string, error) {
	plain := batch{b.tasks, proto.CloneOf(b.options)}
	plain.options.RerunFailed, plain.options.RerunCancelled = false, false
	names, err := plain.submit(ctx, rpc)
	if err != nil || len(before) == 0 {
		return names, err
	}
	now, err := b.findReruns(ctx, rpc)
	if err != nil {
		return nil, err
	}
	owed := batch{options: proto.CloneOf(b.options)}
	var places []int
	for i, task := range b.tasks {
		task.Name = names[i]
		attempts, was := before[task.Name]
		if latest, is := now[task.Name]; was && is && latest == attempts {
			owed.tasks, places = append(owed.tasks, task), append(places, i)
		}
	}
	owed.options.Count = int64(len(places))
	_, err = owed.submit(ctx, rpc)
	if refusal, ok := errors.AsType[*executor.TaskError](err); ok {
		refusal.Index = places[refusal.Index]
		refusal.Name = b.tasks[refusal.Index].Name
	}
	return names, err
}
