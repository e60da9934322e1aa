package jobscript

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gridexec/gridexec/cmd/run-task/internal/display"
	"github.com/gridexec/gridexec/cmd/run-task/internal/outputs"
	"github.com/gridexec/gridexec/cmd/run-task/internal/tasklist"
	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/backends"
	"github.com/gridexec/gridexec/internal/lazy"
	"github.com/gridexec/gridexec/internal/paths"
	"github.com/gridexec/gridexec/internal/pattern"
)

// Tasks gives the job's one task, or one for each index of its array.
func (j *Job) Tasks() (*tasklist.List, error) {
	base, path := j.task, j.call.Path
	if base.Dir != "" {
		cwd, err := paths.Cwd()
		if err != nil {
			return nil, err
		}
		base, path = withPathsFrom(cwd, base), paths.From(cwd, path)
	}
	interpreter, _ := cutInterpreter(j.text)
	base.Argv = slices.Concat(interpreter, []string{path}, j.call.Args)
	base.Inputs = append(slices.Clip(base.Inputs), path) // so that a node never runs a stale copy, and an edit runs the job again
	variables := j.variables()
	if j.Array == nil {
		base.Name = cmp.Or(base.Name, j.name)
		return tasklist.Of(j.wrapped(base, variables, "")), nil
	}
	if len(outputs.All(&base)) > 0 && len(j.Array.Indexes) > 1 {
		return nil, fmt.Errorf("%s: every task of the array would have the same output; leave out the flag that names it, or use batch --grid", j.call.Path)
	}
	tasks := tasklist.Of()
	for _, i := range j.Array.Indexes {
		index := strconv.Itoa(i)
		base.Name = j.Name() + "_" + index
		tasks.Append(j.wrapped(base, "SLURM_ARRAY_TASK_ID="+index+" "+variables, index))
	}
	return tasks, nil
}

// withPathsFrom starts the relative paths of flags from the caller's directory, for a script that moves to another.
func withPathsFrom(cwd string, t executor.Task) executor.Task {
	each := func(given []string, takesPatterns bool) (all []string) {
		for _, path := range given {
			switch {
			case path == "" || takesPatterns && path[0] == '~': // the executor tells the user what is wrong with these
			case takesPatterns && pattern.Is(path):
				path = paths.From(pattern.Escape(cwd), path)
			default:
				path = paths.From(cwd, path)
			}
			all = append(all, path)
		}
		return all
	}
	t.Inputs, t.Kill.Watch = each(t.Inputs, true), each(t.Kill.Watch, true)
	t.Outputs, t.OptionalOutputs = each(t.Outputs, false), each(t.OptionalOutputs, false)
	if t.Stdout != "" {
		t.Stdout = paths.From(cwd, t.Stdout)
	}
	if t.Container != "" && !strings.Contains(t.Container, ":") { // with a colon, it is the address of an image
		t.Container = paths.From(cwd, t.Container)
	}
	return t
}

// variables is shell text that sets those of Slurm's that our own job lacks, or has with a value that would mislead the script.
// Those that follow from what the script asks for are always set, since a program that it starts may read them.
func (j *Job) variables() (text string) {
	set := func(name, word string) { text += name + "=" + word + " " }
	mentions := func(name string) bool { return strings.Contains(j.text, name) }
	if j.name != "" || mentions("SLURM_JOB_NAME") {
		set("SLURM_JOB_NAME", display.Word(j.Name()))
	}
	if mentions("SLURM_CPUS_PER_TASK") && !backends.Named(j.call.Scheduler).TakesSbatchOptions {
		set("SLURM_CPUS_PER_TASK", "$GRIDEXEC_CPUS")
	}
	if j.task.Dir != "" {
		cwd, _ := paths.Cwd() // Tasks has asked for it before
		set("SLURM_SUBMIT_DIR", display.Word(cwd))
	} else if mentions("SLURM_SUBMIT_DIR") {
		set("SLURM_SUBMIT_DIR", "$PWD")
	}
	if j.Array == nil {
		return text
	}
	all := j.Array.Indexes
	step := 1
	if len(all) > 1 {
		step = all[1] - all[0]
	}
	set("SLURM_ARRAY_JOB_ID", ofTheNode["A"])
	set("SLURM_ARRAY_TASK_COUNT", strconv.Itoa(len(all)))
	set("SLURM_ARRAY_TASK_MIN", strconv.Itoa(all[0]))
	set("SLURM_ARRAY_TASK_MAX", strconv.Itoa(all[len(all)-1]))
	set("SLURM_ARRAY_TASK_STEP", strconv.Itoa(step))
	return text
}

// slurmVariable matches a comment, or a variable of Slurm's with the sign that gives it a default.
var slurmVariable = lazy.Regexp(`(?m)(?:^|\s)#.*|\b(SLURMD?_\w+)(:[-=])?`)

// unsetVariables names those of Slurm's that the script counts on, and that another scheduler leaves empty.
// A job ID is not made up, since srun, MPI libraries and run-task itself would take it to mean that they are in that job of Slurm's.
func (j *Job) unsetVariables() (names []string) {
	if backends.Named(j.call.Scheduler).TakesSbatchOptions {
		return nil
	}
	assignments := j.variables() + j.text
	for _, m := range slurmVariable().FindAllStringSubmatch(j.text, -1) {
		name := m[1]
		if name == "" || m[2] != "" || slices.Contains(names, name) || name == "SLURM_ARRAY_TASK_ID" && j.Array != nil {
			continue
		}
		if !strings.Contains(assignments, name+"=") {
			names = append(names, name)
		}
	}
	return names
}

// wrapped turns the task's arguments into shell text, if it needs variables or redirections.
func (j *Job) wrapped(t executor.Task, variables, index string) executor.Task {
	before, after := j.logs.shellText(j.Name(), index)
	if variables == "" && after == "" {
		return t
	}
	t.Script = before + variables + "exec"
	for _, word := range t.Argv {
		t.Script += " " + display.Word(word)
	}
	t.Script, t.Argv = t.Script+after, nil
	return t
}
