package executor_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/gridexec/gridexec/executor"
)

func Example() {
	dir, err := os.MkdirTemp("", "run")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	if err := runTwoTasks(context.Background(), dir); err != nil {
		fmt.Println(err)
	}
	// Output:
	// greet succeeded with code 0
	// hello
	// stumble failed with code 3
}

// runTwoTasks could be killed at any point and called again: each task would still run once.
func runTwoTasks(ctx context.Context, dir string) error {
	run, err := executor.Open(ctx, executor.Config{Dir: dir}) // add Scheduler: "slurm" on a cluster
	if err != nil {
		return err
	}
	defer run.Close()

	names, err := run.Submit(ctx, []executor.Task{
		{Name: "greet", Argv: []string{"echo", "hello"}},
		{Name: "stumble", Script: "exit 3"},
	}, executor.SubmitOptions{})
	if err != nil {
		return err
	}
	if err := run.Wait(ctx, names...); err != nil {
		return err
	}
	for status, err := range run.List(ctx) {
		if err != nil {
			return err
		}
		fmt.Println(status.Name, status.State, "with code", *status.ExitCode)
		output, err := run.Logs(ctx, status.Name, executor.LogOptions{})
		if err != nil {
			return err
		}
		_, err = io.Copy(os.Stdout, output)
		output.Close()
		if err != nil {
			return err
		}
	}
	return nil
}
