package service

import (
	"bytes"
	"errors"
	"io"

	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/internal/rpc/pb"
)

// positioned is what the reader of Run.Logs offers beyond its public type.
type positioned interface {
	Position() (attempt int, offset int64)
}

// Logs says which attempt it reads and where, so that a host can go on from there after a restart.
func (s *Service) Logs(r *pb.LogsRequest, stream pb.Executor_LogsServer) error {
	run, err := s.opened()
	if err != nil {
		return err
	}
	options := executor.LogOptions{Attempt: int(r.Attempt), Stderr: r.Stderr, Offset: r.Offset, Tail: r.Tail, Follow: r.Follow}
	reader, err := run.Logs(stream.Context(), string(r.Name), options)
	if err != nil {
		return err
	}
	defer reader.Close()
	position := reader.(positioned).Position
	attempt, _ := position()
	if err := stream.Send(&pb.LogsResponse{Attempt: int64(attempt)}); err != nil {
		return err
	}
	buffer := make([]byte, defaults.PluginLogBytes)
	for {
		n, err := reader.Read(buffer)
		if n > 0 {
			_, end := position()
			if err := stream.Send(&pb.LogsResponse{Attempt: int64(attempt), Offset: end - int64(n), Data: bytes.Clone(buffer[:n])}); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
