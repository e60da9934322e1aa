// Command dag is an example host: it runs a workflow, such as ../primes.json, in the current
// directory, and prints the last step's output. If it is killed, the same command resumes.
//
// It keeps no state of its own. Submitting a step that the run has changes nothing, and a
// watch from the beginning tells of the steps that ended while the host was away, in the order
// in which they did, so each after those that it needs.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/plugin"
)

type step struct {
	Name, Script   string
	Needs, Outputs []string
}

func main() {
	binary := flag.String("plugin", "gridexec-plugin", "the plugin")
	cfg := executor.Config{Logger: hclog.New(&hclog.LoggerOptions{Level: hclog.Warn})}
	flag.StringVar(&cfg.Dir, "workdir", "run", "the run's directory")
	flag.StringVar(&cfg.Scheduler, "scheduler", "local", "local or slurm")
	flag.Parse()
	if err := host(context.Background(), *binary, cfg, flag.Arg(0)); err != nil {
		fmt.Fprintln(os.Stderr, "dag:", err)
		os.Exit(1)
	}
}

func host(ctx context.Context, binary string, cfg executor.Config, workflow string) (err error) {
	var steps []step
	text, err := os.ReadFile(workflow)
	if err == nil {
		err = json.Unmarshal(text, &steps)
	}
	if err == nil && len(steps) == 0 {
		err = errors.New("it has no steps")
	}
	if err != nil {
		return fmt.Errorf("cannot read the workflow (usage: dag [flags] WORKFLOW.json): %w", err)
	}

	run, err := plugin.Open(ctx, binary, cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, run.Close()) }()
	if err := execute(ctx, run, steps); err != nil {
		return err
	}
	output, err := run.Logs(ctx, steps[len(steps)-1].Name, executor.LogOptions{})
	if err != nil {
		return err
	}
	defer output.Close()
	_, err = io.Copy(os.Stdout, output)
	return err
}

// execute submits each step once those that it needs have succeeded, and stops at the first that does not.
func execute(ctx context.Context, run *plugin.Client, waiting []step) error {
	running, succeeded := map[string]bool{}, map[string]bool{}
	submitReady := func() error {
		var ready []executor.Task
		waiting = slices.DeleteFunc(slices.Clone(waiting), func(s step) bool {
			if slices.ContainsFunc(s.Needs, func(name string) bool { return !succeeded[name] }) {
				return false
			}
			ready = append(ready, executor.Task{Name: s.Name, Script: s.Script, Outputs: s.Outputs})
			running[s.Name] = true
			return true
		})
		if len(ready) == 0 {
			return nil
		}
		_, err := run.Submit(ctx, ready, executor.SubmitOptions{}) // one call, so that they can share an array
		return err
	}

	if err := submitReady(); err != nil {
		return err
	}
	next, stop := iter.Pull2(run.Watch(ctx, ""))
	defer stop()
	for len(running) > 0 {
		status, err, _ := next()
		if err != nil {
			return err
		}
		if !running[status.Name] || !status.State.Ended() {
			continue
		}
		fmt.Fprintln(os.Stderr, status.Name, status.State)
		if status.State != executor.Succeeded {
			return fmt.Errorf("%s: %s; see %s", status.Name, status.Detail, status.Dir)
		}
		delete(running, status.Name)
		succeeded[status.Name] = true
		if err := submitReady(); err != nil {
			return err
		}
	}
	if len(waiting) > 0 {
		return fmt.Errorf("%s needs a step that is missing, or that needs it", waiting[0].Name)
	}
	return nil
}
