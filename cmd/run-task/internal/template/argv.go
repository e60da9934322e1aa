package template

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Argv compiles a program and its arguments. Each stays one argument, and the text that
// follows "sh -c" is filled as shell text.
func Argv(words []string, columns *Columns) ([]*Template, error) {
	if err := checkWhole(words, columns); err != nil {
		return nil, err
	}
	templates := make([]*Template, len(words))
	for i, word := range words {
		compile := Plain
		if isScript(words[:i]) {
			compile = Shell
		}
		t, err := compile(word, columns)
		if err != nil {
			return nil, err
		}
		if reader := rereader(words[:i], word); reader != "" {
			for _, s := range t.slots {
				s.filling = filling{quote: inert(reader)}
			}
		}
		templates[i] = t
	}
	return templates, nil
}

// checkWhole finds a placeholder that the caller's shell has split at a space.
func checkWhole(words []string, columns *Columns) error {
	for _, t := range scan(strings.Join(words, " ")) {
		whole := slices.ContainsFunc(words, func(word string) bool { return strings.Contains(word, "{"+t.inner+"}") })
		if s, _ := columns.bind(t); s != nil && !whole {
			return fmt.Errorf("%s is split over several arguments; put quotes around it, or write _ for its spaces", s.written)
		}
	}
	return nil
}

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ash", "ksh", "zsh"}, path.Base(program))
}

// isScript reports whether the word after these is the text of a shell's -c. The shell may be
// anywhere among them, as after "apptainer exec IMAGE".
func isScript(before []string) bool {
	hasC := false
	for i := len(before) - 1; i >= 0; i-- {
		switch word := before[i]; {
		case isShell(word):
			return hasC
		case strings.HasPrefix(word, "--"):
		case strings.HasPrefix(word, "-") || strings.HasPrefix(word, "+"):
			hasC = hasC || strings.Contains(word, "c")
		case i == 0 || !takesOption(before[i-1]):
			return false
		}
	}
	return false
}

// takesOption recognises the "-o" of "-o pipefail", also at the end of "-euo".
func takesOption(word string) bool {
	return len(word) > 1 && strings.ContainsAny(word[:1], "-+") && strings.ContainsAny(word[len(word)-1:], "oO")
}

// rereader names the program among the words before this one that hands it to a shell whose quoting we do not control.
func rereader(before []string, word string) string {
	if len(before) == 0 {
		return ""
	}
	last := before[len(before)-1]
	for _, program := range programs(before) {
		switch {
		case slices.Contains([]string{"eval", "trap", "alias", "ssh", "su", "watch", "parallel", "bsub"}, program):
			return program
		case last == "-c" && slices.Contains([]string{"csh", "tcsh", "fish", "flock"}, program):
			return program
		}
	}
	if last == "--wrap" || strings.HasPrefix(word, "--wrap=") {
		return path.Base(before[0])
	}
	return ""
}

var launchers = []string{"env", "nice", "nohup", "setsid", "srun", "stdbuf", "sudo", "time", "timeout", "xargs"}

// programs lists the words that may be what a command runs: its first or, after a launcher, a later one.
func programs(words []string) (names []string) {
	for i, word := range words {
		name := path.Base(word)
		if slices.Contains(launchers, name) || strings.Contains(word, "=") || strings.IndexAny(word, "-0123456789") == 0 {
			continue
		}
		if names = append(names, name); i == 0 || !strings.HasPrefix(words[i-1], "-") { // else it may be an option's value
			break
		}
	}
	return names
}
