package rundir

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
)

// EncodeEnv gives the name and the content of an environment file: a line for each NAME=VALUE
// entry, quoted and in the order of their names, then the line "end". Of two entries with one name
// the later counts, as in os/exec, and what is not an entry is left out.
func EncodeEnv(env []string) (hash string, content []byte) {
	entries := make(map[string]string, len(env))
	for _, entry := range env {
		if name, _, ok := strings.Cut(entry, "="); ok && name != "" && !strings.Contains(entry, "\x00") {
			entries[name] = entry
		}
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		content = append(append(content, Quote(entries[name])...), '\n')
	}
	content = append(content, "end\n"...)
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:16]), content
}
