package jobscript

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gridexec/gridexec/internal/backends"
	"github.com/gridexec/gridexec/internal/sbatch"
)

// request is one option of sbatch's that the job is given.
type request struct {
	sbatch.Arg
	// line is 0 unless it is in the script, and text is how the user wrote it.
	line int
	text string
}

// refusal says why a request cannot be honoured, and where it is.
func (r request) refusal(path string, why error) error {
	if r.line > 0 {
		path += fmt.Sprint(":", r.line)
	}
	return fmt.Errorf("%s: cannot honour '%.200s': %w", path, r.text, why)
}

// replaces reports whether sbatch would forget an earlier request on meeting this one.
func (r request) replaces(earlier request) bool {
	if r.Long == "mail-type" || r.Long == "gres-flags" { // some versions add these up
		return false
	}
	return r.Long == earlier.Long || r.Kind == "memory" && earlier.Kind == "memory"
}

// ofTheScript are the options that run-task carries out itself, and that no back end takes as a submit argument.
var ofTheScript = []string{"array", "job-name", "chdir", "output", "error", "input", "open-mode"}

// requests gives the options that count, in sbatch's order: a variable wins over the script, and an argument over both.
// The submit arguments that it does not take for itself are left for the back end.
func (c Call) requests(text string) (all []request, submitArgs []string, _ error) {
	add := func(r request) { all = append(slices.DeleteFunc(all, r.replaces), r) }
	for number, line := range sbatch.Header(text) {
		r := request{line: number, text: "#SBATCH " + line}
		args, err := readLine(line)
		if err != nil {
			return nil, nil, r.refusal(c.Path, err)
		}
		for _, r.Arg = range args {
			add(r)
		}
	}
	for _, entry := range c.Env {
		arg, ok := sbatch.OfVariable(entry)
		r := request{Arg: arg, text: entry}
		// Any other variable reaches sbatch by itself, and loses there to another kind of --mem. The time is needed here, for --signal.
		needed := arg.Long == "time" || slices.Contains(ofTheScript, arg.Long) ||
			slices.ContainsFunc(all, func(line request) bool { return line.Long == arg.Long })
		if ok && needed {
			add(r)
		}
	}
	for words := c.Base.Resources.SubmitArgs; len(words) > 0; {
		arg, err := sbatch.Next(words)
		r, isOurs := request{Arg: arg, text: "--submit-arg=" + strings.Join(arg.Words, " ")}, err == nil && slices.Contains(ofTheScript, arg.Long)
		switch {
		case isOurs && strings.HasPrefix(words[0], "--"):
			add(r)
		case isOurs && backends.Named(c.Scheduler).TakesSbatchOptions:
			return nil, nil, r.refusal(c.Path, fmt.Errorf("write its long form, --%s=%s", arg.Long, arg.Value))
		default: // elsewhere, a short form is one of that scheduler's options
			submitArgs = append(submitArgs, arg.Words...)
		}
		words = words[len(arg.Words):]
	}
	return all, submitArgs, nil
}

func readLine(line string) (args []sbatch.Arg, _ error) {
	if strings.HasPrefix(line, "hetjob") || strings.HasPrefix(line, "packjob") {
		return nil, errors.New("a task is one job, and cannot have parts with different resources; submit this script with sbatch")
	}
	words, err := sbatch.Split(line)
	for len(words) > 0 && err == nil {
		var arg sbatch.Arg
		arg, err = sbatch.Next(words)
		args, words = append(args, arg), words[len(arg.Words):]
	}
	return args, err
}
