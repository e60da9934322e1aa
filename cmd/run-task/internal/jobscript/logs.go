package jobscript

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gridexec/gridexec/cmd/run-task/internal/display"
	"github.com/gridexec/gridexec/internal/lazy"
	"github.com/gridexec/gridexec/internal/sbatch"
)

// logs are the files that a script names for its standard streams, with sbatch's patterns such as %j in them.
type logs struct {
	input, output, errors string
	appends               bool
}

var logPattern = lazy.Regexp(`%(\d{0,2})(.?)`)

// jobID is shell text for the ID of the job that a task is in, on any scheduler. PBS adds an index and a server to the number.
const jobID = `${SLURM_JOB_ID:-${LSB_JOBID:-$(id=${PBS_JOBID:-${JOB_ID:-$$}}; echo ${id%%[!0-9]*})}}`

// ofTheNode has, for the patterns whose value only the job knows, the shell text that gives it.
var ofTheNode = map[string]string{
	"j": jobID, "J": jobID, "A": "${SLURM_ARRAY_JOB_ID:-" + jobID + "}", "N": "${HOSTNAME%%.*}", "u": "${USER:-$(id -un)}",
}

// ofEveryJob has the patterns that are the same for any batch script. The index is what Slurm writes outside an array.
var ofEveryJob = map[string]string{"%": "%", "n": "0", "t": "0", "s": "batch", "a": "4294967294", "b": "4"}

func (l *logs) take(arg sbatch.Arg) error {
	if arg.Value == "" {
		return errors.New("it needs a value")
	}
	for _, m := range logPattern().FindAllStringSubmatch(arg.Value, -1) {
		if ofTheNode[m[2]] == "" && ofEveryJob[m[2]] == "" && m[2] != "x" {
			return fmt.Errorf("%s is not a pattern that run-task knows; use %%j, %%x, %%A, %%a, %%N or %%u, or %%%% for a percent sign", m[0])
		}
	}
	switch arg.Long {
	case "input":
		l.input = arg.Value
	case "output":
		l.output = arg.Value
	case "error":
		l.errors = arg.Value
	default:
		l.appends = arg.Value == "append"
	}
	return nil
}

// shellText gives the commands that make the logs' directories, and the redirections. index is empty outside an array.
func (l logs) shellText(name, index string) (before, after string) {
	to := ">"
	if l.appends {
		to = ">>"
	}
	write := func(stream, path string) {
		if dir := filepath.Dir(path); dir != "." && dir != "/dev" {
			before += "mkdir -p -- " + logWord(dir, name, index) + " && "
		}
		after += " " + stream + to + logWord(path, name, index)
	}
	if l.input != "" {
		after += " <" + logWord(l.input, name, index)
	}
	if l.output != "" {
		write("", l.output)
	}
	if l.errors != "" && l.errors != l.output {
		write("2", l.errors)
	} else if l.output != "" {
		after += " 2>&1"
	}
	return before, after
}

// logWord quotes a path for the shell, with its patterns filled.
func logWord(path, name, index string) string {
	var word strings.Builder
	literal, at := "", 0
	flush := func() {
		if literal != "" {
			word.WriteString(display.Word(literal))
		}
		literal = ""
	}
	for _, m := range logPattern().FindAllStringSubmatchIndex(path, -1) {
		literal, at = literal+path[at:m[0]], m[1]
		width, _ := strconv.Atoi(path[m[2]:m[3]]) // no digits mean no padding
		switch letter := path[m[4]:m[5]]; {
		case letter == "x":
			literal += name
		case letter == "a" || letter == "b" || ofEveryJob[letter] == "0":
			number := ofEveryJob[letter]
			if letter == "a" && index != "" {
				number = index
			} else if letter == "b" && index != "" {
				number = index[len(index)-1:]
			}
			literal += fmt.Sprintf("%0*s", width, number)
		case ofEveryJob[letter] != "":
			literal += ofEveryJob[letter]
		default:
			text := ofTheNode[letter]
			if text == jobID && index != "" { // only Slurm gives each task of an array an ID of its own
				text = `${SLURM_JOB_ID:-` + jobID + "_" + index + `}`
			}
			if width > 0 && letter != "N" && letter != "u" {
				text = fmt.Sprintf(`$(printf %%%ds "%s" | tr ' ' 0)`, width, text)
			}
			flush()
			word.WriteString(`"` + text + `"`)
		}
	}
	literal += path[at:]
	flush()
	return word.String()
}

// Log is where the script sends its output, as it wrote that, or empty.
func (j *Job) Log() string { return cmp.Or(j.logs.output, j.logs.errors) }
