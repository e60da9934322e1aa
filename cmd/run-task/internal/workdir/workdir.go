// Package workdir names, finds and removes work directories.
package workdir

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gridexec/gridexec/internal/lazy"
)

// Root holds the default work directories. It is in the current directory.
const Root = ".run-task"

var awkward = lazy.Regexp(`[^\w.-]+`)

// ForFile is the work directory of a task file. A link to a directory on the way there does not change it.
func ForFile(path string) (string, error) {
	dir, base := filepath.Split(path)
	if !filepath.IsAbs(dir) {
		cwd, err := os.Getwd()
		if err != nil {
			return "", err
		}
		dir = cwd + "/" + dir // not filepath.Join, whose reading of "link/.." is not the kernel's
	}
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return "", err
	}
	label := strings.TrimLeft(awkward.ReplaceAllString(base, "_"), ".")
	return named(label[:min(len(label), 40)], []byte(filepath.Join(dir, base))), nil
}

// ForContent is the work directory of tasks that came from a pipe.
func ForContent(data []byte) string { return named("stdin", data) }

func named(label string, identity []byte) string {
	sum := sha256.Sum256(identity)
	return filepath.Join(Root, fmt.Sprintf("%s-%x", label, sum[:6]))
}

// HoldsRun reports whether dir is a run's. The empty path is none.
func HoldsRun(dir string) bool {
	if dir == "" {
		return false
	}
	_, err := os.Stat(filepath.Join(dir, formatFile))
	return err == nil
}

// Runs lists the runs under Root. The one that was last started or resumed is first.
func Runs() ([]string, error) {
	entries, err := os.ReadDir(Root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var dirs []string
	opened := map[string]time.Time{}
	for _, entry := range entries {
		dir := filepath.Join(Root, entry.Name())
		if !HoldsRun(dir) {
			continue
		}
		dirs = append(dirs, dir)
		if journal, err := os.Stat(filepath.Join(dir, "journal")); err == nil {
			opened[dir] = journal.ModTime() // each owner adds a segment
		}
	}
	if len(dirs) == 0 {
		return nil, fmt.Errorf("there is no run under %s/ here; go to where it was started, or give --workdir", Root)
	}
	slices.SortStableFunc(dirs, func(a, b string) int { return opened[b].Compare(opened[a]) })
	return dirs, nil
}
