package slurm

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/command"
	"github.com/gridexec/gridexec/internal/jobenv"
	"github.com/gridexec/gridexec/internal/sbatch"
)

// Try asks whether one job with the request's resources could ever run, and makes none. In an outage it reports nothing.
func (s *scheduler) Try(ctx context.Context, r grid.Request) error {
	r.Token, r.Count, r.Log = "try", 1, "/dev/null"
	given, _ := parseSubmitArgs(r.Resources.SubmitArgs) // Check has passed them
	argv := append([]string{"sbatch", "--test-only"}, sbatchArgs(r, given, s.memoryMode)...)
	call := command.Submit(r, s.submitEnv, argv, []byte(prologue))
	call.Env = jobenv.Without(call.Env, submitVariables...)
	if reply := s.sbatch(ctx, call, 1); reply.Outcome == grid.Refused || reply.Complained {
		return errors.New(reply.Message)
	}
	return nil
}

// Replacing returns the first submit argument that sbatchArgs would send in place of a resource that is asked for.
func (s *scheduler) Replacing(r grid.Resources) string {
	asked := map[string]bool{
		"cpus": r.CPUs > 0, "memory": r.Memory > 0 || r.MemoryPerCPU > 0, "time": r.Time > 0, "gpus": r.GPUs > 0, "nodes": r.Nodes > 0,
		"tasks": r.Tasks > 0, "queue": r.Queue != "", "account": r.Account != "", "qos": r.QOS != "", "constraint": r.Constraint != "",
	}
	for words := r.SubmitArgs; len(words) > 0; {
		arg, _ := sbatch.Next(words) // Check has passed them
		if asked[arg.Kind] || asked["gpus"] && arg.Kind == "gres" && slices.ContainsFunc(strings.Split(arg.Value, ","), isGPU) {
			return strings.Join(arg.Words, " ")
		}
		words = words[len(arg.Words):]
	}
	return ""
}
