package pbs

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/lazy"
)

// A routing queue accepts any job, and passes it on to the first of its destinations that takes it.
// It passes an array on only as a whole, so one that never fits waits there for ever.

// route lists the queues through which a job would go from a routing queue. The last one runs it.
type route []string

func (c settings) routes() bool { return strings.EqualFold(c["queue_type"], "Route") }

// routesFrom is empty for a queue that runs jobs itself.
func (t site) routesFrom(queue string) (all []route) {
	var follow func(passed []string)
	follow = func(passed []string) {
		last := t.queues[passed[len(passed)-1]]
		if !last.routes() {
			all = append(all, passed[1:])
			return
		}
		for next := range strings.SplitSeq(last["route_destinations"], ",") {
			if !slices.Contains(passed, next) {
				follow(append(slices.Clone(passed), next))
			}
		}
	}
	if queue = cmp.Or(queue, t.server["default_queue"]); t.queues[queue].routes() {
		follow([]string{queue})
	}
	return all
}

// routesFor returns the routes whose limits let such a job pass, and names the limit that bars each of the others.
func (t site) routesFor(queue, user string, job demand) (open []route, bars []string) {
routes:
	for _, r := range t.routesFrom(queue) {
		for _, name := range r {
			if setting := t.queues[name].barring(user, job); setting != "" {
				bars = append(bars, "queue "+name+" has "+setting+" = "+t.queues[name][setting])
				continue routes
			}
		}
		open = append(open, r)
	}
	return open, bars
}

// barring names a setting that keeps such a job out of a queue, even while that is empty.
func (c settings) barring(user string, job demand) string {
	for _, setting := range slices.Sorted(maps.Keys(c)) {
		kind, resource, _ := strings.Cut(setting, ".")
		asked, bound, own := job[resource], parseAmount(c[setting]), c.limit(setting, user)
		if kind == "resources_min" && 0 < asked && asked < bound ||
			kind == "resources_max" && asked > bound && (bound > 0 || c[setting] == "0") ||
			queueLimit().MatchString(setting) && own > 0 && asked > own {
			return setting
		}
	}
	return ""
}

// queueLimit matches the limits on what a queue holds: on a resource if one is named, and else on jobs.
var queueLimit = lazy.Regexp(`^(max_queued|queued_jobs_threshold)(?:_res\.(.+))?$`)

const unlimited = math.MaxInt64

// routableArray is the largest array of such jobs that all its routes would take while they are empty.
func (t site) routableArray(routes []route, user string, job demand) int64 {
	most := int64(unlimited)
	for _, r := range routes {
		most = min(most, t.room(r, user, job, func() []record { return nil }))
	}
	return most
}

// routableNow is the largest array of such jobs that would be passed on at once, beside the user's live jobs.
// One route with room is enough, unless it may turn the user away.
func (t site) routableNow(routes []route, user string, job demand, live func() []record) int64 {
	least, surest := int64(unlimited), int64(0)
	for _, r := range routes {
		room := t.room(r, user, job, live)
		least = min(least, room)
		if !slices.ContainsFunc(r, func(name string) bool { return t.queues[name].restricted() }) {
			surest = max(surest, room)
		}
	}
	return max(least, surest)
}

// restricted is also true of another server's queue, whose settings are not known.
func (c settings) restricted() bool {
	return c["enabled"] != "True" || slices.Contains([]string{c["acl_user_enable"], c["acl_group_enable"], c["acl_host_enable"]}, "True")
}

// room is at least 1, since single jobs can wait in the routing queue for their turn.
func (t site) room(r route, user string, job demand, live func() []record) int64 {
	most := int64(unlimited)
	for _, name := range r {
		q := t.queues[name]
		most = tighter(most, parseSize(q["max_queuable"]), parseSize(q["max_array_size"]))
		for setting := range q {
			m := queueLimit().FindStringSubmatch(setting)
			if m == nil {
				continue
			}
			each, resource := int64(1), m[2]
			if resource != "" {
				each = cmp.Or(job[resource], t.defaultAmount(q, resource))
			}
			if limit := q.limitOfAnyGroup(setting, user); limit > 0 && each > 0 {
				taken := usage(live(), name, resource, m[1] == "max_queued")
				most = min(most, max((limit-taken)/each, 1))
			}
		}
	}
	return most
}

// defaultAmount is what a queue gives a job that does not ask for the resource.
func (t site) defaultAmount(queue settings, resource string) int64 {
	whole, chunk := "resources_default."+resource, "default_chunk."+resource
	return parseAmount(cmp.Or(queue[whole], queue[chunk], t.server[whole], t.server[chunk], queue["resources_max."+resource]))
}

var elementCounts = lazy.Regexp(`Queued:(\d+) Running:(\d+) Exiting:(\d+)`)

// usage adds up a resource of the jobs and arrays in a queue. With no resource, it counts jobs and elements.
func usage(live []record, queue, resource string, withRunning bool) (sum int64) {
	for _, r := range live {
		var count int64
		switch m := elementCounts().FindStringSubmatch(r.attributes["array_state_count"]); {
		case r.attributes["queue"] != queue:
		case m != nil && withRunning:
			count = parseSize(m[1]) + parseSize(m[2]) + parseSize(m[3])
		case m != nil:
			count = parseSize(m[1])
		case withRunning || phases[r.state()] != grid.Running:
			count = 1
		}
		if resource != "" {
			count *= parseAmount(r.attributes["Resource_List."+resource])
		}
		sum += count
	}
	return sum
}
