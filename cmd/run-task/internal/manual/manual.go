// Package manual makes --help, the command reference and the manual page out of the commands themselves.
package manual

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// GroupKey is the annotation that holds the heading of a flag that several commands share.
const GroupKey = "group"

type flag struct {
	name string
	// spelling is as in "-c, --command TEXT".
	spelling, meaning string
}

// group is the flags under one heading. That of a command's own flags is empty.
type group struct {
	heading string
	flags   []flag
}

func (g group) names() []string {
	var names []string
	for _, f := range g.flags {
		names = append(names, f.name)
	}
	return names
}

func describe(f *pflag.Flag) flag {
	value, meaning := pflag.UnquoteUsage(f)
	d := flag{name: "--" + f.Name, spelling: "--" + f.Name, meaning: meaning}
	if f.Shorthand != "" {
		d.spelling = "-" + f.Shorthand + ", " + d.spelling
	}
	if f.NoOptDefVal == "" {
		d.spelling += " " + value
	}
	if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, f.DefValue) && !strings.Contains(meaning, "(default") {
		d.meaning += " (default " + f.DefValue + ")"
	}
	return d
}

// add puts a flag under its heading, unless one of its name is there.
func add(groups []group, heading string, f flag) []group {
	i := slices.IndexFunc(groups, func(g group) bool { return g.heading == heading })
	if i < 0 {
		return append(groups, group{heading, []flag{f}})
	}
	if !slices.Contains(groups[i].names(), f.name) {
		groups[i].flags = append(groups[i].flags, f)
	}
	return groups
}

// groupsOf returns a command's flags in the order of their definition. The first group is its own, and may be empty.
func groupsOf(cmd *cobra.Command) []group {
	groups := []group{{}}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden && f.Name != "help" {
			groups = add(groups, strings.Join(f.Annotations[GroupKey], ""), describe(f))
		}
	})
	return groups
}

// Commands returns cmd and every command below it that is not hidden.
func Commands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			all = append(all, Commands(sub)...)
		}
	}
	return all
}

// usages returns a command's forms, of which Use has one a line, with or without the commands above it.
func usages(cmd *cobra.Command) []string {
	forms := strings.Split(cmd.Use, "\n")
	if cmd.HasParent() {
		above := cmd.Parent().CommandPath() + " "
		for i := range forms {
			forms[i] = above + strings.TrimPrefix(forms[i], above)
		}
	}
	return forms
}

// examples returns the lines of a command's examples, without their indent.
func examples(cmd *cobra.Command) []string {
	lines := strings.Split(strings.Trim(cmd.Example, "\n"), "\n")
	for i := range lines {
		lines[i] = strings.TrimPrefix(lines[i], "  ")
	}
	return lines
}

// block is a paragraph, or a run of indented lines that keep their layout.
type block struct {
	lines    []string
	verbatim bool
}

func blocks(text string) []block {
	var all []block
	open := false
	for line := range strings.SplitSeq(text, "\n") {
		line, indented := strings.CutPrefix(line, "  ")
		switch last := len(all) - 1; {
		case line == "":
		case open && all[last].verbatim == indented:
			all[last].lines = append(all[last].lines, line)
		default:
			all = append(all, block{[]string{line}, indented})
		}
		open = line != ""
	}
	return all
}
