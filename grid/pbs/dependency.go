package pbs

import (
	"context"
	"fmt"
	"strings"

	"github.com/gridexec/gridexec/internal/lazy"
)

var dependencyList = lazy.Regexp(`\b(?:after|before)(?:ok|notok|any)?((?::\d+(?:\[\])?[\w.-]*)+)(?:$|[,"'])`)

// dependencies returns the IDs in -W depend=. A list that names another server is passed over.
func (a submitArgs) dependencies() (ids []string) {
	for i, word := range a.words {
		if _, lists, found := strings.Cut(word, "depend="); found && a.words[i-1] == "-W" {
			for _, m := range dependencyList().FindAllStringSubmatch(lists, -1) {
				ids = append(ids, strings.Split(m[1][1:], ":")...)
			}
		}
	}
	return ids
}

// checkDependencies fails if the server says that it does not know a job which a submit depends on.
// PBS would accept that submit and then delete its job, and without history nothing would say why.
func (s *scheduler) checkDependencies(ctx context.Context, given submitArgs, cluster string) error {
	if id := s.unknownJob(ctx, cluster, given.dependencies()...); id != "" {
		return fmt.Errorf("PBS does not know the job %s, and deletes any job that depends on it; "+
			"correct the dependency, or remove it if that job has ended", id)
	}
	return nil
}

// unknownJob returns the first of these jobs of which the server says that it does not know it, or "".
func (s *scheduler) unknownJob(ctx context.Context, cluster string, ids ...string) string {
	if len(ids) == 0 {
		return ""
	}
	// A site's qstat can be a cache that lacks the newest jobs, so qselect is asked too.
	live, err := s.qselect(ctx, at("", cluster))
	if err != nil {
		return ""
	}
	for _, id := range ids {
		number := id[:len(id)-len(strings.TrimLeft(id, "0123456789"))]
		if _, isLive := live[number]; isLive {
			continue
		}
		if result, _ := s.run(ctx, "qstat", "-f", at(id, cluster)); strings.Contains(result.Stderr, "Unknown Job Id") {
			return id
		}
	}
	return ""
}

// failedDependency says that the server removed a job or a whole array which it still held for a dependency.
func (r record) failedDependency() bool {
	a := r.attributes
	return r.id.index == noIndex && r.state() == "F" && a["substate"] != substateDeleted &&
		a["depend"] != "" && strings.Contains(a["Hold_Types"], "s") && a["stime"] == ""
}
