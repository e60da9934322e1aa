package jobscript

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gridexec/gridexec/cmd/run-task/internal/directive"
	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/backends"
	"github.com/gridexec/gridexec/internal/options/settings"
	"github.com/gridexec/gridexec/internal/sbatch"
)

// Call is "run-task SCRIPT ARG...".
type Call struct {
	Path      string
	Args      []string
	Scheduler string
	// Env is the caller's environment.
	Env []string
	// Base is what the task has where the script asks for nothing else.
	Base executor.Task
	// Given reports whether the user gave a flag, which wins over the script as it does with sbatch.
	Given func(flag string) bool
}

// Job is what the #SBATCH lines of a user's script ask for.
type Job struct {
	// Array is nil unless the script asks for a job array.
	Array *Array
	// Warnings name each directive that has no effect.
	Warnings []string

	call Call
	text string
	task executor.Task
	name string
	logs logs
	// unfit are the options that the scheduler has no use for.
	unfit []directive.Directive
}

// ReadJob reads a script that is to run where it is.
func ReadJob(call Call) (*Job, error) {
	text, err := Read(call.Path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the script: %w", err)
	}
	if err := checkSaved(text); err != nil {
		return nil, fmt.Errorf("%s: %w", call.Path, err)
	}
	j := &Job{call: call, text: text, task: call.Base}
	j.task.Resources.SubmitArgs = nil
	requests, submitArgs, err := call.requests(text)
	if err != nil {
		return nil, err
	}
	for _, r := range requests {
		if err := j.take(r.line, r.Arg); err != nil {
			return nil, r.refusal(call.Path, err)
		}
	}
	if r := &j.task.Resources; call.Given("submit-arg") { // of two equal options, sbatch takes the later
		r.SubmitArgs = slices.Concat(r.SubmitArgs, submitArgs)
	} else {
		r.SubmitArgs = slices.Concat(submitArgs, r.SubmitArgs)
	}
	j.addWarnings()
	return j, nil
}

func (j *Job) addWarnings() {
	call, text := j.call, j.text
	read := maps.Collect(sbatch.Header(text))
	var late, foreign []directive.Directive
	for _, d := range directive.In(text) {
		if d.Marker != directive.Sbatch {
			foreign = append(foreign, d)
		} else if _, wasRead := read[d.Line]; !wasRead {
			late = append(late, d)
		}
	}
	j.warn(j.unfit, "the "+call.Scheduler+" scheduler has no such option")
	j.warn(late, "like sbatch, run-task reads only the #SBATCH lines that come before the first command, and are not indented")
	j.warn(foreign, "only #SBATCH lines are read, on every scheduler; "+directive.UseFlags)
	if j.Array != nil && strings.Contains(text, "SLURM_ARRAY_JOB_ID") {
		j.Warnings = append(j.Warnings, call.Path+": the tasks may be sent as several arrays, and then do not share one SLURM_ARRAY_JOB_ID")
	}
	if unset := j.unsetVariables(); len(unset) > 0 {
		j.Warnings = append(j.Warnings, fmt.Sprintf("%s: the %s scheduler does not set %s; for a value that differs between tasks, use $GRIDEXEC_TASK",
			call.Path, call.Scheduler, strings.Join(unset, ", ")))
	}
	if strings.Contains(text, "SLURM_RESTART_COUNT") {
		j.Warnings = append(j.Warnings, call.Path+": a job that is requeued does not run the script again, so SLURM_RESTART_COUNT never rises; "+
			"a retry is a new job, and $GRIDEXEC_ATTEMPT counts those")
	}
}

// checkSaved refuses what an interpreter would stumble over only once the job has started.
func checkSaved(text string) error {
	first, _, _ := strings.Cut(text, "\n")
	switch {
	case strings.HasPrefix(text, "\ufeff"), strings.HasPrefix(text, "\xff\xfe"), strings.HasPrefix(text, "\xfe\xff"):
		return errors.New("it starts with a byte order mark, which a shell cannot read; save it as plain UTF-8, or convert it with dos2unix")
	case strings.Contains(first, "\r"), strings.Contains(text, "\r\n"):
		return errors.New("its lines end in a carriage return, which a shell takes for a part of each command; save it with Unix line ends, or convert it with dos2unix")
	case strings.TrimSpace(text) == "":
		return errors.New("it is empty, so there is nothing to run")
	}
	return nil
}

func (j *Job) warn(about []directive.Directive, why string) {
	if len(about) > 0 {
		j.Warnings = append(j.Warnings, directive.NotApplied(j.call.Path, about, why))
	}
}

func (j *Job) take(line int, arg sbatch.Arg) (err error) {
	switch arg.Long {
	case "job-name":
		j.name = arg.Value
	case "array":
		j.Array, err = parseArray(line, arg.Value)
	case "chdir", "workdir":
		j.task.Dir = arg.Value
	case "output", "error", "input", "open-mode":
		if arg.Long != "output" || j.task.Stdout == "" { // --stdout wins
			err = j.logs.take(arg)
		}
	case "wait", "parsable", "quiet", "no-requeue": // run-task waits, prints no job ID and lets no job be requeued
	default:
		return j.takeResource(line, arg)
	}
	return err
}

func (j *Job) takeResource(line int, arg sbatch.Arg) error {
	switch {
	case arg.Forbidden != "":
		return fmt.Errorf("%s; take it out of the script", arg.Forbidden)
	case arg.Long == "dependency" && strings.Contains(arg.Value, "singleton"):
		return errors.New("jobs do not have the names of their tasks; take it out, since run-task does not start a command that is already running")
	case j.isOverridden(arg):
		return nil
	}
	onSlurm := backends.Named(j.call.Scheduler).TakesSbatchOptions
	unfit := !onSlurm && (arg.Kind == "qos" || arg.Kind == "constraint") ||
		j.call.Scheduler == backends.Local && (arg.Kind == "queue" || arg.Kind == "account")
	if !unfit {
		forSbatch, err := Apply(&j.task, arg, onSlurm)
		if unfit = forSbatch && !onSlurm; !forSbatch {
			return err
		}
	}
	if !unfit {
		j.task.Resources.SubmitArgs = append(j.task.Resources.SubmitArgs, arg.Words...)
	} else if line > 0 { // a variable of Slurm's is not expected to work elsewhere
		j.unfit = append(j.unfit, directive.Directive{Line: line, Text: strings.Join(arg.Words, " ")})
	}
	return nil
}

// flagOfKind has the kinds of sbatch's options whose flag has another name.
var flagOfKind = map[string]string{"memory": "mem", "tasks": "ntasks"}

func (j *Job) isOverridden(arg sbatch.Arg) bool {
	flag := cmp.Or(flagOfKind[arg.Kind], arg.Kind, arg.Long)
	if arg.Long == "gres" && strings.HasPrefix(arg.Value, "gpu") && !strings.Contains(arg.Value, ",") {
		flag = "gpus"
	}
	isOurs := slices.ContainsFunc(settings.All, func(s settings.Setting) bool { return s.Name == flag })
	return isOurs && (arg.Kind != "" || flag == "signal") && (j.call.Given(flag) || j.call.Given(settings.Alternative[flag]))
}

// Name is what the script calls its job or, as with sbatch, the name of its file.
func (j *Job) Name() string { return cmp.Or(j.call.Base.Name, j.name, filepath.Base(j.call.Path)) }
