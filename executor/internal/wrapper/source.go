package wrapper

import (
	"embed"
	"strings"
	"sync"

	"github.com/gridexec/gridexec/internal/jobtable"
)

//go:embed bash/*.bash
var files embed.FS

// parts holds each file of bash/ by its name, without the comments and the indentation that
// every job would have to read.
var parts = sync.OnceValue(func() map[string]string {
	entries, _ := files.ReadDir("bash") // embedded, so it cannot fail
	all := make(map[string]string, len(entries))
	for _, entry := range entries {
		content, _ := files.ReadFile("bash/" + entry.Name())
		var text strings.Builder
		for line := range strings.Lines(string(content)) {
			if line = strings.TrimLeft(line, "\t"); line[0] != '#' && line[0] != '\n' {
				text.WriteString(line)
			}
		}
		all[strings.TrimSuffix(entry.Name(), ".bash")] = text.String()
	}
	return all
})

// needs says which optional parts the attempts of a submit use.
type needs struct{ pack, outputs, setup, watchdog, inputs, container, scratch bool }

func needsOf(jobs [][]Attempt) (n needs) {
	for _, attempts := range jobs {
		n.pack = n.pack || len(attempts) > 1
		for i := range attempts {
			a := &attempts[i]
			n.outputs = n.outputs || len(a.Outputs)+len(a.Optional) > 0
			n.setup = n.setup || a.Setup != ""
			n.inputs, n.container, n.scratch = n.inputs || a.Stamps != "", n.container || a.Container != "", n.scratch || a.Scratch
			n.watchdog = n.watchdog || len(a.Rules.Words()) > 0
		}
	}
	return n
}

// appendSource leaves out what no job of the submit would call, since each parses all of it.
func appendSource(out []byte, s Submit) []byte {
	part, n := parts(), needsOf(s.Jobs)
	names := []string{"start", "env", "claim", "guard", "command", "kills", "report", "main"}
	if s.Worker != nil {
		out, names = append(out, jobtable.CodeStart...), []string{"start", "env", "claim", "report", "worker", "main"}
		n.pack, n.outputs = false, false
	}
	for _, name := range names {
		out = append(out, part[name]...)
	}
	// Few jobs call this part, and bash reads a string much faster than code.
	leftovers := part["leftovers"]
	if !n.watchdog {
		leftovers = part["proc"] + leftovers
	}
	out = jobtable.AppendSetting(out, "leftovers_source", leftovers)
	add := func(needed bool, text string) {
		if needed {
			out = append(out, text...)
		}
	}
	add(len(s.Traits.JobVariables)+len(s.SlotVariables) > 0, part["variables"])
	add(s.InheritedEnv != "", part["site"])
	add(s.Link != "", part["link"])
	add(s.SuspendsOnlyGroup, part["suspend"])
	add(s.Traits.JobCgroup != "", part["cgroup"]+part["steps"])
	add(n.outputs, part["outputs"])
	add(n.pack, part["pack"])
	add(n.inputs, part["inputs"])
	add(n.scratch, part["scratch"])
	if n.container {
		out = jobtable.AppendSetting(append(out, part["container"]...), "runtime_source", part["runtime"])
	}
	if n.watchdog {
		out = append(append(out, watchdogSource()...), '\n')
	}
	if n.setup {
		out = jobtable.AppendSetting(append(out, part["setup"]...), "setup_source", part["shell"])
	}
	return out
}
