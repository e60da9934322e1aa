package manual

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// page is a format in which the reference can be written.
type page interface {
	heading(level int, text string)
	paragraph(text string)
	verbatim(lines []string)
	flags(flags []flag)
	// link returns text for a paragraph, which refers to a heading.
	link(heading string) string
}

// reference writes every command, and then once each group of flags that they share.
func reference(p page, root *cobra.Command) {
	var shared []group
	for _, cmd := range Commands(root) {
		for _, g := range groupsOf(cmd)[1:] {
			for _, f := range g.flags {
				shared = add(shared, g.heading, f)
			}
		}
	}
	p.heading(1, "Commands")
	for _, cmd := range Commands(root) {
		p.heading(2, cmd.CommandPath())
		p.verbatim(usages(cmd))
		for _, part := range blocks(cmp.Or(cmd.Long, cmd.Short)) {
			if part.verbatim {
				p.verbatim(part.lines)
			} else {
				p.paragraph(strings.Join(part.lines, "\n"))
			}
		}
		p.verbatim(examples(cmd))
		own, others := split(p, groupsOf(cmd), shared)
		if len(own) > 0 {
			p.flags(own)
		}
		if len(others) > 0 {
			p.paragraph("Shared flags: " + strings.Join(others, "; ") + ".")
		}
	}
	p.heading(1, "Shared flags")
	for _, g := range shared {
		p.heading(2, g.heading)
		p.flags(g.flags)
	}
}

// split returns the flags that no shared group has in the same words, and references to the others.
func split(p page, groups, shared []group) (own []flag, others []string) {
	own = groups[0].flags
	for _, g := range groups[1:] {
		whole := shared[slices.IndexFunc(shared, func(s group) bool { return s.heading == g.heading })]
		var same group
		for _, f := range g.flags {
			if slices.Contains(whole.flags, f) {
				same.flags = append(same.flags, f)
			} else {
				own = append(own, f)
			}
		}
		if len(same.flags) == len(whole.flags) {
			others = append(others, p.link(g.heading))
		} else if len(same.flags) > 0 {
			others = append(others, p.link(g.heading)+" (only "+strings.Join(same.names(), ", ")+")")
		}
	}
	return own, others
}
