package sge

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/internal/command"
	"github.com/gridexec/gridexec/internal/lazy"
)

// verifyAfter is how long a request must have been pending before qmaster is asked about it.
// It is within the time for which --detach=job watches the owner's first job.
const verifyAfter = 4 * time.Second

// waiting is what is known of the pending jobs that make one request.
type waiting struct {
	seen, askAt time.Time
	// hopeless says, by job number, why a job can never start. The listing does not show all of a
	// request, such as its project, so what is found of one job is not believed of another.
	hopeless map[string]finding
}

type finding struct {
	why   string
	found time.Time
}

// markHopeless finds the pending jobs that even an empty cluster could not run. It asks about one job at most.
// A check at the submit, with -w e, would also refuse jobs that can run.
func (s *scheduler) markHopeless(ctx context.Context, l listing, jobs []grid.Job) {
	if !s.verifying.TryLock() { // another listing is asking, and qalter may hang
		return
	}
	defer s.verifying.Unlock()
	now, asked := s.now(), false
	maps.DeleteFunc(s.waiting, func(_ string, w *waiting) bool { return now.Sub(w.seen) > keepAnswers })
	ours, whys := map[string]bool{}, map[string]string{}
	for _, j := range jobs {
		ours[j.Token] = true
	}
	for _, r := range l.Waiting {
		if !ours[r.Name] || !r.canBeVerified(l.Instances) {
			continue
		}
		request := fmt.Sprint(r.Queues, r.Requests, r.Parallel)
		w := s.waiting[request]
		if w == nil {
			w = &waiting{askAt: now.Add(verifyAfter), hopeless: map[string]finding{}}
			s.waiting[request] = w
		}
		w.seen = now
		if !asked && !now.Before(w.askAt) && now.Sub(w.hopeless[r.Number].found) > keepAnswers {
			asked = true
			result, _ := s.run(ctx, "qalter", "-w", "v", r.Number) // it changes nothing, and a failure proves nothing
			said := result.Stdout + result.Stderr
			if why := whyHopeless(said); why != "" && !s.mayBeDrainedByQuota(ctx, said) {
				w.hopeless[r.Number] = finding{why, now}
			} else {
				clear(w.hopeless)
				w.askAt = now.Add(keepAnswers)
			}
		}
		whys[r.Number] = w.hopeless[r.Number].why
	}
	for i, j := range jobs {
		if why := whys[jobNumber(j.ID)]; why != "" && j.Phase == grid.Pending && j.Obstacle == grid.NoObstacle {
			jobs[i].Obstacle, jobs[i].Reason, jobs[i].Diagnosis = grid.Hopeless, "no suitable queues", why
		}
	}
}

// fixedResource matches the resources that do not depend on what a host reports.
var fixedResource = lazy.Regexp(`^([hs]_(rt|cpu|vmem|rss|data|stack|core|fsize)|hostname)$`)

// canBeVerified is false where qalter could deny a job that will run. It ignores load values such as mem_free,
// and of a parallel job does not say that it has. And a cluster with no slots in service may be about to grow.
func (r row) canBeVerified(instances []instance) bool {
	for _, request := range r.Requests {
		if r.Parallel.Name != "" && !fixedResource().MatchString(request.Name) {
			return false
		}
	}
	return r.State == "qw" && slices.ContainsFunc(instances, func(q instance) bool { return q.Slots > 0 && q.trouble() == "" && r.mayUse(q) })
}

var (
	cannotRun = lazy.Regexp(`(?m)^Job \d+ (.*)$`)
	quotaSet  = lazy.Regexp(`in rule "?(\w[^/"\s]*)`)
	noSlots   = lazy.Regexp(`\bslots=0\b`)
	// A load value, or any value of a host that has yet to boot, is an unknown resource. Sites drain a host by taking its slots.
	mayChange = backend.AnyOf(`unknown resource`, `:slots=0\b`)
)

// mayBeDrainedByQuota reports whether an answer blames a quota that allows no slots, as sites set for maintenance.
func (s *scheduler) mayBeDrainedByQuota(ctx context.Context, said string) bool {
	m := quotaSet().FindStringSubmatch(said)
	if m == nil {
		return false
	}
	rules, err := s.query(ctx, "qconf", "-srqs", m[1])
	return err != nil || noSlots().MatchString(rules.Stdout)
}

// whyHopeless reads the answer of qalter -w v. It is empty if the job may yet run.
func whyHopeless(said string) string {
	if !strings.Contains(said, "verification: no suitable queues") || mayChange().MatchString(said) {
		return ""
	}
	const most = 3
	reasons := []string{"no queue or quota allows what it asks for, even on an empty cluster"}
	for _, m := range cannotRun().FindAllStringSubmatch(said, -1) {
		if len(reasons) <= most && !strings.Contains(m[1], "hard queue list") { // the user knows of those
			reasons = append(reasons, "the job "+m[1])
		}
	}
	return command.OneLine(strings.Join(reasons, "\n"))
}
