package pbs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/internal/command"
)

// screenArray refuses for now an array that is larger than the site takes, or than a routing queue can pass on at once.
func (s *scheduler) screenArray(ctx context.Context, r grid.Request, given submitArgs) (refusal grid.Receipt, ok bool) {
	destination := given.destination(r.Resources)
	queue, cluster, _ := strings.Cut(destination, "@")
	site := s.site(ctx, cluster)
	job := site.demand(s.qsubArgs(r, given))
	routes, _ := site.routesFor(queue, s.user, job)
	s.mu.Lock()
	learnt := int64(s.maxCount[destination])
	s.mu.Unlock()
	if most := tighter(learnt, parseSize(site.server["max_array_size"]), site.routableArray(routes, s.user, job)); int64(r.Count) > most {
		return backend.TooMany(int(most)), false
	}
	if room := site.routableNow(routes, s.user, job, func() []record { return s.liveJobs(ctx, cluster) }); int64(r.Count) > room {
		return grid.Receipt{
			Outcome: grid.RefusedForNow, MaxCount: int(room),
			Message: "the queues behind the routing queue have no room for so large an array beside your other jobs",
		}, false
	}
	return grid.Receipt{}, true
}

// demand is that of a job which is submitted with these arguments.
func (t site) demand(args []string) demand {
	return parseDemand(t.server["default_qsub_arguments"] + " " + strings.Join(args, " "))
}

// liveJobs are all of a user's jobs and arrays on one server, without their elements.
type liveJobs struct {
	records []record
	readAt  time.Time
}

// liveJobsLife lets one answer serve an array and the smaller ones that are tried in its place.
const liveJobsLife = 5 * time.Second

// liveJobs asks the server unless it has just done so. A failure is left for qsub to meet.
func (s *scheduler) liveJobs(ctx context.Context, cluster string) []record {
	s.mu.Lock()
	known := s.live[cluster]
	s.mu.Unlock()
	if time.Since(known.readAt) < liveJobsLife {
		return known.records
	}
	ids, _ := s.qselect(ctx, at("", cluster))
	records, _ := s.qstat(ctx, cluster, ids)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.live[cluster] = liveJobs{records, time.Now()}
	return records
}

// confirmRouted turns an acceptance into a refusal if every destination of a routing queue has rejected the job.
// The qsub of OpenPBS then prints an ID all the same, and the server forgets the job at once.
// A request that has passed is not checked again while the site's settings are believed.
func (s *scheduler) confirmRouted(ctx context.Context, r grid.Request, given submitArgs, accepted grid.Receipt) grid.Receipt {
	queue, cluster, _ := strings.Cut(given.destination(r.Resources), "@")
	site, request := s.site(ctx, cluster), fmt.Sprint(r.Resources, r.Count > 1)
	if len(site.routesFrom(queue)) == 0 {
		return accepted
	}
	if _, passed := site.routed.Load(request); passed {
		return accepted
	}
	if id, _ := parseID(accepted.IDs[0]); s.unknownJob(ctx, cluster, id.whole().String()) != "" {
		if refusal := s.submitTrial(ctx, r, given); strings.Contains(refusal.Message, "rejected by all possible destinations") {
			_, bars := site.routesFor(queue, s.user, site.demand(s.qsubArgs(r, given)))
			refusal.Message = strings.Join(slices.Insert(bars, 0, refusal.Message), "; ")
			return refusal
		}
	}
	site.routed.Store(request, true)
	return accepted
}

// submitTrial makes the same request for a job that does nothing, and deletes that job if it is accepted.
// Without history a job that has run is forgotten too, so only the server's own refusal is proof.
// qsub reports that when it is given a command in place of a script.
func (s *scheduler) submitTrial(ctx context.Context, r grid.Request, given submitArgs) grid.Receipt {
	r.Token, r.Label = "routing-trial", ""
	argv := slices.Concat([]string{"qsub"}, s.qsubArgs(r, given), []string{"--", "/bin/true"})
	receipt := s.qsub(ctx, command.Submit(r, s.submitEnv, argv, nil), r.Count)
	if receipt.Outcome == grid.Accepted {
		id, _ := parseID(receipt.IDs[0])
		_, _ = s.run(ctx, "qdel", at(id.whole().String(), s.Route(r.Resources))) // if this fails, it ends by itself
	}
	return receipt
}
