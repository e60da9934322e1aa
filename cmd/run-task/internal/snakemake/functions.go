package snakemake

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// WithFunctions adds the exported shell functions, such as module, that the parent was started with.
// Snakemake calls us through /bin/sh, and where that is dash, it has dropped them.
func WithFunctions(env []string) []string {
	isFunction := func(pair string) bool { return strings.HasPrefix(pair, "BASH_FUNC_") }
	if slices.ContainsFunc(env, isFunction) {
		return env
	}
	parents, _ := os.ReadFile("/proc/" + strconv.Itoa(os.Getppid()) + "/environ") // without /proc, /bin/sh is bash
	for pair := range strings.SplitSeq(string(parents), "\x00") {
		if isFunction(pair) {
			env = append(env, pair)
		}
	}
	return env
}
