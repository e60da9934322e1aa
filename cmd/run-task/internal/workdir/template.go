package workdir

import (
	"path/filepath"
	"strings"
)

// WithTemplate is the work directory of a file's rows under one command, given that of the file alone.
func WithTemplate(dir, script string, argv []string) string {
	name := filepath.Base(dir)
	label := name[:strings.LastIndexByte(name, '-')]
	return named(label, []byte(strings.Join(append([]string{name, script}, argv...), "\x00")))
}
