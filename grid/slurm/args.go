package slurm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/internal/sbatch"
)

// parseSubmitArgs returns the value that a user's arguments give to each kind of option.
func parseSubmitArgs(words []string) (map[string]string, error) {
	given := map[string]string{}
	for len(words) > 0 {
		arg, err := sbatch.Next(words)
		if err != nil {
			return nil, err
		}
		if arg.Forbidden != "" {
			return nil, fmt.Errorf("the submit argument %q sets --%s, but %s; remove it", words[0], arg.Long, arg.Forbidden)
		}
		if arg.Kind != "" {
			given[arg.Kind] = arg.Value
		}
		words = words[len(arg.Words):]
	}
	return given, nil
}

func (s *scheduler) Check(r grid.Resources) error {
	if err := backend.CheckResources(r); err != nil {
		return err
	}
	if strings.ContainsAny(r.GPUType, ":, \t\n") {
		return fmt.Errorf("the GPU type %q is not one name; give one that sinfo -o %%G shows, such as a100", r.GPUType)
	}
	if r.Tasks > 0 && r.Tasks < r.Nodes {
		return fmt.Errorf("%d parallel processes cannot fill %d nodes; ask for more of them or fewer nodes", r.Tasks, r.Nodes)
	}
	_, err := parseSubmitArgs(r.SubmitArgs)
	return err
}

// sbatchArgs puts everything on the command line, where text needs no quoting and outranks variables.
func sbatchArgs(r grid.Request, given map[string]string, mode grid.MemoryMode) []string {
	args := []string{
		"--parsable", "--job-name=" + backend.JobName(r), "--output=" + outputFor(r.Log), "--open-mode=append",
		"--ignore-pbs", // else #PBS and #BSUB lines count, even after the first command
	}
	if r.Count > 1 {
		args = append(args, "--array=0-"+strconv.Itoa(r.Count-1))
	}
	send := func(wanted bool, kind, format string, values ...any) {
		if _, replaced := given[kind]; wanted && !replaced {
			args = append(args, fmt.Sprintf(format, values...))
		}
	}
	want := r.Resources
	tasksOnNode := backend.DivideUp(int64(max(want.Tasks, 1)), int64(max(want.Nodes, 1)))
	perCPU := backend.DivideUp(backend.DivideUp(want.Memory, tasksOnNode), int64(max(want.CPUs, 1)))
	if want.MemoryPerCPU > 0 && mode != grid.MemoryUnsent {
		mode, perCPU = grid.MemoryPerCPU, want.MemoryPerCPU
	}
	send(true, "requeue", "--no-requeue")
	send(true, "export", "--export=ALL")
	send(want.CPUs > 0, "cpus", "--cpus-per-task=%d", want.CPUs)
	send(want.Memory > 0 && mode == grid.MemoryPerJob, "memory", "--mem=%dM", backend.Megabytes(want.Memory))
	send(want.Memory > 0 && mode == grid.MemoryPerCPU, "memory", "--mem-per-cpu=%dM", backend.Megabytes(perCPU))
	send(want.Time > 0, "time", "--time=%d", backend.DivideUp(int64(want.Time), int64(time.Minute)))
	send(want.Nodes > 0, "nodes", "--nodes=%d", want.Nodes)
	send(want.Tasks > 0, "tasks", "--ntasks=%d", want.Tasks)
	send(want.Queue != "", "queue", "--partition=%s", want.Queue)
	send(want.Account != "", "account", "--account=%s", want.Account)
	send(want.QOS != "", "qos", "--qos=%s", want.QOS)
	send(want.Constraint != "", "constraint", "--constraint=%s", want.Constraint)
	args = append(args, want.SubmitArgs...)

	// Only the last --gres counts, so ours takes in a user's that asks for other things.
	gres := slices.DeleteFunc(strings.Split(given["gres"], ","), func(g string) bool { return g == "" })
	gpus := strings.Replace(fmt.Sprintf("gpu:%s:%d", want.GPUType, want.GPUs), "::", ":", 1)
	send(want.GPUs > 0 && !slices.ContainsFunc(gres, isGPU), "gpus", "--gres=%s", strings.Join(append(gres, gpus), ","))

	// The same goes for --exclude, unless the user's names a file.
	if avoid := backend.PlainHosts(r.Avoid); len(avoid) > 0 && !strings.Contains(given["exclude"], "/") {
		send(true, "hosts", "--exclude=%s", strings.TrimPrefix(given["exclude"]+","+strings.Join(avoid, ","), ","))
	}
	return args
}

func isGPU(gres string) bool { return strings.HasPrefix(gres+":", "gpu:") }

// slurmCanOpen is false for a path with a backslash. From 25.11, Slurm drops it however it is
// escaped, and makes the directories of the path that is left.
func slurmCanOpen(path string) bool { return !strings.Contains(path, `\`) }

// outputFor keeps Slurm from expanding a log's path. The script opens one that Slurm cannot.
func outputFor(path string) string {
	if !slurmCanOpen(path) {
		return "/dev/null"
	}
	return strings.ReplaceAll(path, "%", "%%")
}
