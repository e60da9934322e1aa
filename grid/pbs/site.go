package pbs

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"github.com/gridexec/gridexec/internal/lazy"
)

// settings are those of a server or a queue. The values of one that is printed several times are joined by commas.
type settings map[string]string

// site is how one server is set up. Its zero value sets no limit.
type site struct {
	server settings
	queues map[string]settings
	readAt time.Time
	// routed holds the requests that a routing queue has not rejected since then.
	routed *sync.Map
}

// siteLife is how long a site's settings are believed, since an administrator may change a limit under a run.
const siteLife = time.Minute

// site asks the server unless it has just done so. No decision needs the answer, so a failure is not an error.
func (s *scheduler) site(ctx context.Context, cluster string) site {
	s.mu.Lock()
	known := s.sites[cluster]
	s.mu.Unlock()
	if time.Since(known.readAt) < siteLife {
		return known
	}
	server, err := s.query(ctx, strings.Fields("qstat -B -f "+cluster)...)
	if err != nil {
		return site{}
	}
	queues, _ := s.query(ctx, strings.Fields("qstat -Q -f "+at("", cluster))...)
	known = site{queues: parseSettings(queues, "Queue: "), readAt: time.Now(), routed: &sync.Map{}}
	for _, only := range parseSettings(server, "Server: ") {
		known.server = only
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sites[cluster] = known
	return known
}

// parseSettings reads what qstat -f prints of servers or queues, by the name that follows the header.
func parseSettings(text, header string) map[string]settings {
	all, current := map[string]settings{}, settings{}
	for line := range strings.Lines(unwrap(text)) {
		line = strings.TrimSpace(line)
		if name, found := strings.CutPrefix(line, header); found {
			current = settings{}
			all[name] = current
		} else if name, value, found := strings.Cut(line, " = "); found {
			current[name] = strings.TrimPrefix(current[name]+","+value, ",")
		}
	}
	return all
}

var limitEntry = lazy.Regexp(`\[([ougp]:[^=\]]+)=([^\]]+)\]`)

// limit reads a setting such as "[o:PBS_ALL=50],[u:PBS_GENERIC=4]" for one user. It is 0 for none.
// Limits on groups and projects are passed over, since a job's are not known before it is submitted.
func (c settings) limit(name, user string) int64 {
	amounts := c.limits(name)
	return tighter(amounts["o:PBS_ALL"], cmp.Or(amounts["u:"+user], amounts["u:PBS_GENERIC"]))
}

// limitOfAnyGroup also heeds the general limits on groups and projects. It may be too low, if the job's has its own.
func (c settings) limitOfAnyGroup(name, user string) int64 {
	amounts := c.limits(name)
	return tighter(c.limit(name, user), amounts["g:PBS_GENERIC"], amounts["p:PBS_GENERIC"])
}

func (c settings) limits(name string) map[string]int64 {
	amounts := map[string]int64{}
	for _, m := range limitEntry().FindAllStringSubmatch(c[name], -1) {
		amounts[m[1]] = parseAmount(m[2])
	}
	return amounts
}

// tighter returns the smallest of some limits, of which 0 is none.
func tighter(limits ...int64) (least int64) {
	for _, limit := range limits {
		if limit > 0 && (least == 0 || limit < least) {
			least = limit
		}
	}
	return least
}
