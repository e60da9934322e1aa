package manual

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// Width is the number of columns that help fits.
const Width = 100

// flagColumn is where a flag's meaning starts.
const flagColumn = 28

// Help is a command's --help. Of the groups with these headings, it gives only the flags' names.
func Help(cmd *cobra.Command, brief ...string) string {
	var b strings.Builder
	b.WriteString("Examples:\n")
	for _, line := range examples(cmd) {
		if command, comment, found := strings.Cut(line, "  # "); found && 2+len(line) > Width {
			line = "# " + comment + "\n  " + strings.TrimRight(command, " ")
		}
		fmt.Fprintln(&b, strings.TrimRight("  "+line, " "))
	}
	for _, part := range blocks(cmp.Or(cmd.Long, cmd.Short)) {
		switch {
		case part.verbatim:
			fmt.Fprintf(&b, "\n  %s\n", strings.Join(part.lines, "\n  "))
		case slices.ContainsFunc(part.lines, func(line string) bool { return len(line) > Width }):
			b.WriteString("\n" + wrap("", 0, strings.Join(part.lines, " ")))
		default:
			fmt.Fprintf(&b, "\n%s\n", strings.Join(part.lines, "\n"))
		}
	}
	fmt.Fprintf(&b, "\nUsage:\n  %s\n", strings.Join(usages(cmd), "\n  "))
	if cmd.HasAvailableSubCommands() {
		b.WriteString("\nCommands:\n")
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				b.WriteString(wrap("  "+sub.Name(), sub.NamePadding()+4, sub.Short))
			}
		}
	}
	var named strings.Builder
	for _, g := range groupsOf(cmd) {
		if slices.Contains(brief, g.heading) {
			fmt.Fprintf(&named, "\n%s:\n%s", g.heading, wrap("", 2, strings.Join(g.names(), " ")))
		} else if len(g.flags) > 0 {
			fmt.Fprintf(&b, "\n%s:\n", cmp.Or(g.heading, "Flags"))
			for _, f := range g.flags {
				b.WriteString(wrap("  "+f.spelling, flagColumn, f.meaning))
			}
		}
	}
	return b.String() + named.String()
}

// wrap sets text from a column on, after a label, in whole lines.
func wrap(label string, column int, text string) string {
	var b strings.Builder
	line := label
	if label != "" && len(label)+2 > column {
		b.WriteString(label + "\n")
		line = ""
	}
	for word := range strings.FieldsSeq(text) {
		if len(line) > column && len(line)+1+len(word) > Width {
			b.WriteString(line + "\n")
			line = ""
		}
		if len(line) > column {
			line += " " + word
		} else {
			line = fmt.Sprintf("%-*s%s", column, line, word)
		}
	}
	return b.String() + line + "\n"
}
