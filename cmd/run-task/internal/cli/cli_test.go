package cli

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/internal/lab"
)

func TestTheReferenceHasEveryFlagAndNoOther(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(lab.Root(), "docs", "cli.md"))
	require.NoError(t, err)
	documented, defined := map[string]bool{}, map[string]bool{}
	for _, m := range regexp.MustCompile("(?m)^\\| (?:`(-\\w)`, )?`(--[a-z-]+)").FindAllStringSubmatch(string(page), -1) {
		documented[m[2]+m[1]] = true
	}
	root := (&app{stdout: io.Discard, stderr: io.Discard}).commands()
	for _, cmd := range append(root.Commands(), root) {
		assert.Contains(t, string(page), "| `"+cmd.CommandPath()+" ")
		cmd.InitDefaultHelpFlag()
		cmd.Flags().VisitAll(func(f *pflag.Flag) { defined[strings.TrimSuffix("--"+f.Name+"-"+f.Shorthand, "-")] = true })
	}
	assert.Equal(t, defined, documented)
}

func TestHelpOpensWithExamples(t *testing.T) {
	for _, command := range []string{"", "batch", "status", "logs", "cancel"} {
		var out strings.Builder
		a := &app{stdout: &out, stderr: io.Discard}
		assert.Equal(t, exitOK, a.execute(strings.Fields(command+" --help")))
		assert.Regexp(t, "^Examples:\n  run-task "+command, out.String())
	}
}
