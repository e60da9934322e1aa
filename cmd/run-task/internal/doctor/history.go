package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/gridexec/gridexec/internal/backends"
)

// What a missing history costs, wherever it is missing.
const (
	unknownCause = "a task that is killed at a limit may fail as \"signal\", and then gets no more from --retry-mem or --retry-time"
	unknownEnd   = "a task that is killed before it can write its marker is \"lost\", and is not retried"
	localCost    = "a task whose wrapper is killed before it can write its marker may be \"lost\", and is then not retried"
)

// describeHistory says whether the scheduler can be asked about jobs that have ended and, if not, what that costs.
func describeHistory(ctx context.Context, backend backends.Backend) []string {
	h := backend.History(userName())
	out, err := output(ctx, backend, h.Argv)
	if err != nil && h.Empty != "" && strings.Contains(err.Error(), h.Empty) {
		err = nil
	}
	costs := []string{h.Forgets, "- " + unknownCause, "- " + unknownEnd}
	if h.AlsoCosts != "" {
		costs = append(costs, "- "+h.AlsoCosts)
	}
	if h.Off.Argv != nil {
		settings, _ := output(ctx, backend, h.Off.Argv) // a site may hide them
		if lines := shown(settings, h.Off.Keep); lines != nil {
			return slices.Concat([]string{"none"}, lines, costs)
		}
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded), err != nil && h.Enabled != "":
		return append([]string{"not known", err.Error()}, costs...)
	case err != nil:
		return append([]string{"none", err.Error()}, costs...)
	case h.Enabled == "":
		return []string{h.Argv[0] + " answers"}
	}
	if lines := shown(out, h.Keep); slices.Contains(lines, h.Enabled) {
		return lines
	}
	return append([]string{"none"}, costs...)
}
