package executor

import "github.com/gridexec/gridexec/grid"

// Task is one command to run. Its strings are bytes: any but NUL arrive unchanged.
//
// Script, Argv, Dir, Env and Outputs are its definition. The other fields can change
// between one Submit and the next without the task running again.
type Task struct {
	// Name identifies the task in its run. It defaults to a hash of the definition,
	// followed by the task's rank among equal ones in the same Submit.
	Name string
	// Script is text for bash, run with pipefail. Set either it or Argv.
	Script string
	// Argv is a program and its arguments, run without a shell.
	Argv []string
	// Dir must exist. It defaults to the current directory, with its symbolic links resolved,
	// which a relative one starts from.
	Dir string
	// Env holds NAME=VALUE pairs, added to the submitter's environment.
	Env []string
	// Outputs are files or directories that a success must leave behind. Relative ones start from Dir.
	Outputs []string

	Resources Resources
	Retry     Retry
	// AllowOOM lets exit code 0 stand although a process of the task was killed for memory.
	AllowOOM bool
}

// Resources is what a task asks the scheduler for.
type Resources = grid.Resources

// Retry says how many further attempts a task may have.
type Retry struct {
	// Failures counts those after the task's own failures: CauseExit, CauseSignal,
	// CauseOutOfMemory, CauseTimeLimit and CauseMissingOutput.
	Failures int
	// Faults counts those after CauseNodeFailure, CausePreempted and CauseNeverStarted. Nil means 3.
	Faults *int
}

// SubmitOptions says what Submit does with tasks that the run already has. By default it
// leaves ended ones as they are, and gives the others their new resources, retries and environment.
type SubmitOptions struct {
	// Env is the submitter's environment, as NAME=VALUE pairs. Nil means this process's.
	Env []string
	// Replace runs a task again if its definition has changed, once its old attempt has ended.
	// Without it, such a task is an ErrConflict.
	Replace bool
	// RerunFailed runs failed tasks again, with all their retries.
	RerunFailed bool
	// RerunCancelled runs cancelled tasks again.
	RerunCancelled bool
}

// Plan compares tasks with a run.
type Plan struct {
	// Scheduler is the back end that the run would use.
	Scheduler string
	// Tasks has one entry for each task, in order.
	Tasks []Planned
	// Removed holds the run's tasks that were not given.
	Removed []Status
	// Warnings say how the environment differs from that of the last Submit.
	Warnings []string
}

// Planned is one task of a Plan.
type Planned struct {
	Name string
	// State is the task's state in the run, and empty for a new task.
	State State
	// Changed says that the run has another definition under this name.
	Changed bool
}
