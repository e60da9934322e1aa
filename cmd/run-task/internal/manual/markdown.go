package manual

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gridexec/gridexec/internal/lazy"
)

// Markdown is the reference, without a title: a table of the commands, and then each of them.
func Markdown(root *cobra.Command) string {
	var m markdown
	m.WriteString("| Command | What it does |\n|---|---|\n")
	for _, cmd := range Commands(root) {
		fmt.Fprintf(&m, "| %s | %s |\n", m.link(cmd.CommandPath()), markdownText(cmd.Short))
	}
	reference(&m, root)
	return m.String()
}

type markdown struct{ strings.Builder }

var (
	markup = strings.NewReplacer(`\`, `\\`, "|", `\|`, "<", `\<`, "*", `\*`, "$", `\$`, "~", `\~`, "`", "\\`", "\n#", "\n\\#")
	// A flag is set as code, since some renderers make a dash of its two hyphens.
	flagName = lazy.Regexp(`\B--[a-z]+(-[a-z]+)*`)
)

func markdownText(s string) string { return flagName.ReplaceAllString(markup.Replace(s), "`$0`") }

func (m *markdown) heading(level int, text string) {
	fmt.Fprintf(m, "\n#%s %s\n", strings.Repeat("#", level), text)
}

func (m *markdown) paragraph(text string) { fmt.Fprintf(m, "\n%s\n", markdownText(text)) }

func (m *markdown) verbatim(lines []string) {
	fmt.Fprintf(m, "\n```\n%s\n```\n", strings.Join(lines, "\n"))
}

func (m *markdown) flags(flags []flag) {
	m.WriteString("\n| Flag | Meaning |\n|---|---|\n")
	for _, f := range flags {
		fmt.Fprintf(m, "| `%s` | %s |\n", strings.ReplaceAll(f.spelling, "|", `\|`), markdownText(f.meaning))
	}
}

func (*markdown) link(heading string) string {
	return fmt.Sprintf("[%s](#%s)", heading, strings.NewReplacer(" ", "-", ",", "").Replace(strings.ToLower(heading)))
}
