// Package taskfile reads a file of tasks: one shell command a line, or JSON Lines.
package taskfile

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"mvdan.cc/sh/v3/syntax"

	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/defaults"
)

const formats = "a task file has one shell command a line, or is JSON Lines"

// File is the tasks of one file.
type File struct {
	// Name is what errors call the file.
	Name  string
	Tasks []executor.Task
	// Lines has the line number of each task.
	Lines []int
}

// Read returns the bytes of a task file, and refuses a sheet or an input without end.
func Read(name string, r io.Reader) ([]byte, error) {
	if slices.Contains([]string{".csv", ".tsv", ".xlsx", ".xls", ".ods"}, extension(name)) {
		return nil, fmt.Errorf("%s: this is a sheet, and its rows are not commands; %s", name, formats)
	}
	data, err := io.ReadAll(io.LimitReader(r, defaults.MaxTaskFileBytes+1))
	if len(data) > defaults.MaxTaskFileBytes {
		return nil, fmt.Errorf("%s: larger than %d MiB; split it into several batches", name, defaults.MaxTaskFileBytes>>20)
	}
	return data, err
}

// Parse makes a task of each line, starting from a copy of base.
func Parse(name string, data []byte, base executor.Task) (*File, error) {
	lines, err := split(name, data)
	if err != nil {
		return nil, err
	}
	if len(lines) == 0 {
		return nil, fmt.Errorf("%s: holds no task; %s", name, formats)
	}
	// One line decides for the whole file, so that its broken neighbours never reach a shell.
	firstJSON := slices.IndexFunc(lines, func(l line) bool { return meantAsJSON(l.text) })
	parse := parseShell
	if firstJSON >= 0 || slices.Contains([]string{".jsonl", ".ndjson", ".json"}, extension(name)) {
		parse = parseJSON
	}
	f := &File{Name: name, Tasks: make([]executor.Task, len(lines)), Lines: make([]int, len(lines))}
	named := map[string]int{}
	for i, l := range lines {
		f.Tasks[i], f.Lines[i] = base, l.number
		task := &f.Tasks[i]
		if err := parse(l.text, task); err != nil {
			if firstJSON > i {
				err = fmt.Errorf("%w (line %d makes this file JSON Lines)", err, lines[firstJSON].number)
			}
			return nil, fmt.Errorf("%s:%d: %w", name, l.number, err)
		}
		if first, taken := named[task.Name]; taken {
			return nil, fmt.Errorf("%s:%d: the name %q is also at %s:%d; give each task its own", name, l.number, task.Name, name, first)
		}
		if task.Name != "" {
			named[task.Name] = l.number
		}
	}
	return f, nil
}

// Locate puts the file and line in place of the index in an executor.TaskError.
func (f *File) Locate(err error) error {
	if bad, ok := errors.AsType[*executor.TaskError](err); ok {
		return fmt.Errorf("%s:%d: %w", f.Name, f.Lines[bad.Index], bad.Err)
	}
	return err
}

func extension(name string) string { return strings.ToLower(filepath.Ext(name)) }

type line struct {
	number int
	text   string
}

// split returns the lines that are neither blank nor comments.
func split(name string, data []byte) ([]line, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	// Where lines end in LF, a CR inside one is part of its command.
	text, end := string(data), "\n"
	if !strings.Contains(text, end) {
		end = "\r"
	}
	var lines []line
	number := 0
	for l := range strings.SplitSeq(text, end) {
		number++
		if strings.Contains(l, "\x00") {
			return nil, fmt.Errorf("%s:%d: a NUL byte, so this is a binary file or UTF-16 without a byte order mark; %s", name, number, formats)
		}
		if trimmed := strings.TrimSpace(l); trimmed != "" && trimmed[0] != '#' {
			lines = append(lines, line{number, strings.TrimRight(l, "\r")})
		}
	}
	return lines, nil
}

// jsonStart matches a key, whatever punctuation is before it, and the start of an array.
var jsonStart = regexp.MustCompile(`^(?:\W*["'“][\w-]+["'”]\s*:(?:\s|["'“\[{\d])|\[[{"]|\[\s*[{\]]|\[$)`)

// meantAsJSON tells JSON, whole or broken, from shell text, where "{ a; b; }" is a group.
func meantAsJSON(text string) bool {
	text = strings.TrimSpace(text)
	if jsonStart.MatchString(text) {
		return true
	}
	if text[0] != '{' {
		return false
	}
	if !strings.HasPrefix(text, "{ ") && !strings.HasPrefix(text, "{\t") {
		return true
	}
	_, err := syntax.NewParser().Parse(strings.NewReader(strings.ToValidUTF8(text, "x")), "")
	return err != nil
}

func parseShell(text string, task *executor.Task) error {
	if backslashes := len(text) - len(strings.TrimRight(text, `\`)); backslashes%2 == 1 {
		return errors.New("ends in a backslash, but each line is a task of its own; join the lines")
	}
	task.Script = text
	return nil
}
