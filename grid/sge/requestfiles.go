package sge

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/gridexec/gridexec/internal/jobenv"
)

// debianRoot is the SGE_ROOT that Debian's commands set for themselves.
const debianRoot = "/var/lib/gridengine"

var syncRequest = regexp.MustCompile(`(?m)^[^#\n]*-sync\s+["']?[yY]`)

// syncByDefault says that a default request file makes qsub wait for its job's end. No argument
// turns that off, not even -clear.
func syncByDefault(env []string) bool {
	cell := filepath.Join(cmp.Or(jobenv.Get(env, "SGE_ROOT"), debianRoot), cmp.Or(jobenv.Get(env, "SGE_CELL"), "default"))
	files := []string{filepath.Join(cell, "common", "sge_request"), filepath.Join(jobenv.Get(env, "HOME"), ".sge_request")}
	return slices.ContainsFunc(files, func(path string) bool {
		text, _ := os.ReadFile(path) // qsub too passes over a file that it cannot read
		return syncRequest.Match(text)
	})
}
