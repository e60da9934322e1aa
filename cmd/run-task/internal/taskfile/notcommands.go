package taskfile

import (
	"os/exec"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/gridexec/gridexec/cmd/run-task/internal/sheet"
	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/internal/lazy"
)

var (
	// commaFirst matches a first word with a comma, which no program has.
	commaFirst = lazy.Regexp(`^"?[\pL\pN_./-]+"?,`)
	plainWord  = lazy.Regexp(`^[\pL\pN_./-]+$`)
	columnName = lazy.Regexp(`^(?:\pL[\pL\pN_-]*(?: \(?[\pL\pN][\pL\pN_%]*\)?)*)?$`)
)

// shellWords are commands that are not on the PATH.
var shellWords = strings.Fields(". : cd set export source eval exec exit trap ulimit umask unset wait pushd declare module ml conda mamba spack")

// firstRow returns the line at which a file shows itself to be a sheet, whatever it is named, or 0.
func firstRow(lines []sheet.Line) int {
	lines = lines[:min(len(lines), defaults.HeaderLines)]
	for i, l := range lines {
		if commaFirst.MatchString(l.Text) {
			return l.Number
		}
		for _, separator := range sheet.Separators {
			if i > 0 && areRows(sheet.Cells(lines[i-1].Text, separator), sheet.Cells(l.Text, separator)) {
				return lines[i-1].Number
			}
		}
	}
	return 0
}

// areRows judges two neighbouring lines. A program may exist on compute nodes only, so its absence
// here is not enough: lines that start with the same word are commands.
func areRows(upper, lower []string) bool {
	if len(upper) < 2 || len(lower) < 2 {
		return false
	}
	first, _, spaced := strings.Cut(upper[0], " ")
	second, _, _ := strings.Cut(lower[0], " ")
	isHeader := !slices.ContainsFunc(upper, func(cell string) bool { return !columnName.MatchString(cell) })
	switch {
	case first == second || !plainWord.MatchString(first) || !plainWord.MatchString(second):
		return false
	case isHeader && !spaced:
		return !runnable(first) || !runnable(second)
	}
	return (isHeader || !spaced && len(upper) == len(lower)) && !runnable(first) && !runnable(second)
}

func runnable(word string) bool {
	_, err := exec.LookPath(word)
	return err == nil || syntax.IsKeyword(word) || slices.Contains(shellWords, word)
}
