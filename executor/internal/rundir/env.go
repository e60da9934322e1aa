package rundir

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// EncodeEnv gives the name and the content of an environment file: NAME=VALUE entries in the
// order of their names, then "end COUNT", each followed by a NUL. Of two entries with one name
// the later counts, as in os/exec, and what is not an entry is left out.
func EncodeEnv(env []string) (hash string, content []byte) {
	entries := make(map[string]string, len(env))
	for _, entry := range env {
		if name, _, ok := strings.Cut(entry, "="); ok && name != "" && !strings.Contains(entry, "\x00") {
			entries[name] = entry
		}
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		content = append(append(content, entries[name]...), 0)
	}
	content = fmt.Appendf(content, "end %d\x00", len(entries))
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:16]), content
}
