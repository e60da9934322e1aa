package sge

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gridexec/gridexec/internal/jobenv"
)

// debianRoot is the SGE_ROOT that Debian's commands set for themselves.
const debianRoot = "/var/lib/gridengine"

var requestWord = regexp.MustCompile(`"([^"]*)"|'([^']*)'|(\S+)`)

// withoutSync returns arguments that restate the default request files without their -sync, and
// none if they have none. The command line cannot turn it off, and qsub would wait for the job.
func withoutSync(env []string) []string {
	cell := filepath.Join(cmp.Or(jobenv.Get(env, "SGE_ROOT"), debianRoot), cmp.Or(jobenv.Get(env, "SGE_CELL"), "default"))
	var words []string
	for _, path := range []string{filepath.Join(cell, "common", "sge_request"), filepath.Join(jobenv.Get(env, "HOME"), ".sge_request")} {
		text, _ := os.ReadFile(path) // qsub too passes over a file that it cannot read
		for line := range strings.Lines(string(text)) {
			line, _, _ = strings.Cut(line, "#")
			for _, m := range requestWord.FindAllStringSubmatch(line, -1) {
				words = append(words, m[1]+m[2]+m[3])
			}
		}
	}
	if !slices.Contains(words, "-sync") {
		return nil
	}
	args := []string{"-clear"}
	for i := 0; i < len(words); i++ {
		switch words[i] {
		case "-sync", "-b", "-now", "-t": // the last three are ours to set, and would be given twice
			i++
		default:
			args = append(args, words[i])
		}
	}
	return args
}
