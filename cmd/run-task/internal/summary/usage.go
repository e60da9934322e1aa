package summary

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gridexec/gridexec/cmd/run-task/internal/display"
	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/backends"
	"github.com/gridexec/gridexec/internal/defaults"
)

const (
	// usageWorthTelling is how long a task that asked for nothing must take to be worth a request.
	usageWorthTelling = time.Minute
	// sampled is enough uses for a median, and little memory beside a million tasks.
	sampled = 1 << 16
)

// Meter compares what tasks asked for with what they used. Its zero value is ready.
type Meter struct {
	// Scheduler is the name of the run's.
	Scheduler string

	usages    []*Usage
	byRequest map[request]*Usage
}

type request struct {
	memory int64
	time   time.Duration
	cpus   int
}

// Usage is that of the tasks with one request, or with many if there are too many to tell apart.
type Usage struct {
	Tasks              int
	memory, time, cpus measure
	// spread says that the tasks span nodes, of which only the first is measured.
	spread bool
	// checkpoints says that some went on from a checkpoint, so no attempt shows how long they take.
	checkpoints bool
	// limitIsVirtual says that --mem bounds virtual memory, which may be far above the use that is measured.
	limitIsVirtual bool
}

// measure is one resource, in bytes, seconds or CPUs.
type measure struct {
	leastAsked, mostAsked float64
	// used has the uses of the first sampled tasks, and after those a random sample of all. most is exact.
	used  []float64
	count int
	most  float64
	// short counts the tasks that ran out of it, and outgrown is the most that one of them had.
	short    int
	outgrown float64
	// ample is the least request that was ample for its tasks, or 0.
	ample float64
}

// Add takes a task's attempts. Only a success, or running out, shows what a task needs.
func (m *Meter) Add(attempts []executor.Attempt) {
	if len(attempts) == 0 {
		return
	}
	a := &attempts[len(attempts)-1]
	if a.State != executor.Succeeded && a.Cause != executor.CauseOutOfMemory && a.Cause != executor.CauseTimeLimit {
		return
	}
	r := request{a.Resources.Memory, a.Resources.Time, a.Resources.CPUs}
	u := m.byRequest[r]
	if u == nil {
		if m.byRequest == nil {
			m.byRequest = map[request]*Usage{}
		}
		asked := func(n float64) measure { return measure{leastAsked: n, mostAsked: n} }
		u = &Usage{memory: asked(float64(r.memory)), time: asked(r.time.Seconds()), cpus: asked(float64(r.cpus))}
		u.limitIsVirtual = backends.Named(m.Scheduler).LimitsAddressSpace
		m.byRequest[r], m.usages = u, append(m.usages, u)
	}
	u.Tasks++
	u.spread = u.spread || a.Resources.Nodes > 1 || a.Resources.Tasks > 1
	// Attempts that reached a checkpoint did part of the same work, so the most that any part used counts.
	var (
		elapsed, cpus float64
		peak          int64
	)
	for i := range attempts {
		if part := &attempts[i]; part == a || part.Continued {
			took := display.Elapsed(part).Seconds()
			elapsed, cpus, peak = max(elapsed, took), max(cpus, part.CPU.Seconds()/max(1, took)), max(peak, part.PeakMemory)
			u.checkpoints = u.checkpoints || part.Continued
		}
	}
	switch {
	case a.Cause == executor.CauseOutOfMemory:
		u.memory.ranOut(float64(peak))
	case a.Cause == executor.CauseTimeLimit:
		u.time.ranOut(elapsed)
	case elapsed > 0:
		u.time.add(elapsed)
		if cpus > 0 { // a job that worked on other nodes gives no figure
			u.cpus.add(cpus)
		}
	}
	if a.State == executor.Succeeded && peak > 0 {
		u.memory.add(float64(peak))
	}
}

func (m *measure) add(use float64) {
	m.count, m.most = m.count+1, max(m.most, use)
	if len(m.used) < sampled {
		m.used = append(m.used, use)
	} else if i := rand.IntN(m.count); i < sampled {
		m.used[i] = use
	}
}

func (m *measure) ranOut(at float64) {
	m.short++
	m.outgrown = max(m.outgrown, cmp.Or(m.mostAsked, at))
}

func (m *measure) merge(o measure) {
	m.leastAsked, m.mostAsked = min(m.leastAsked, o.leastAsked), max(m.mostAsked, o.mostAsked)
	m.most, m.ample = max(m.most, o.most), min(cmp.Or(m.ample, o.ample), cmp.Or(o.ample, m.ample))
	m.used, m.short, m.outgrown = append(m.used, o.used...), m.short+o.short, max(m.outgrown, o.outgrown)
}

// Usage gives the commonest request first. It may be called once.
func (m *Meter) Usage() []Usage {
	var all []Usage
	for _, u := range m.usages {
		u.noteAmple()
		if len(all) == 0 || len(m.usages) <= defaults.SummaryRequests {
			all = append(all, *u)
			continue
		}
		all[0].Tasks, all[0].spread = all[0].Tasks+u.Tasks, all[0].spread || u.spread
		all[0].checkpoints = all[0].checkpoints || u.checkpoints
		all[0].memory.merge(u.memory)
		all[0].time.merge(u.time)
		all[0].cpus.merge(u.cpus)
	}
	for _, u := range all {
		slices.Sort(u.memory.used)
		slices.Sort(u.time.used)
		slices.Sort(u.cpus.used)
	}
	slices.SortStableFunc(all, func(a, b Usage) int { return b.Tasks - a.Tasks })
	return all
}

// WorthTelling is false for short tasks that asked for nothing.
func (u *Usage) WorthTelling() bool {
	asked := u.memory.mostAsked+u.time.mostAsked+u.cpus.mostAsked > 0
	return asked || u.memory.short+u.time.short > 0 || u.time.most >= usageWorthTelling.Seconds()
}

// Row compares one resource.
type Row struct{ What, Asked, Used string }

// Rows leaves out what was neither asked for nor measured.
func (u *Usage) Rows() (rows []Row) {
	add := func(what string, m *measure, format func(float64) string) {
		row := Row{what, "nothing", "an unknown amount"}
		switch {
		case m.mostAsked == 0 && len(m.used)+m.short == 0:
			return
		case m.leastAsked == 0 && m.mostAsked > 0:
			row.Asked = "up to " + format(m.mostAsked)
		case m.leastAsked < m.mostAsked:
			row.Asked = format(m.leastAsked) + " to " + format(m.mostAsked)
		case m.mostAsked > 0:
			row.Asked = format(m.mostAsked)
		}
		switch n := len(m.used); {
		case n > 0 && format(m.used[(n-1)/2]) == format(m.most):
			row.Used = format(m.most)
		case n > 0:
			row.Used = fmt.Sprintf("%s typically, %s at most", format(m.used[(n-1)/2]), format(m.most))
		case m.short > 0:
			row.Used = "all of it"
		}
		if m.short > 0 {
			row.Used += "; " + display.Tasks(m.short) + " ran out"
		}
		rows = append(rows, row)
	}
	add("memory", &u.memory, func(n float64) string { return display.Size(int64(n)) })
	add("time", &u.time, func(n float64) string { return display.Duration(seconds(n)) })
	if !u.spread && (u.cpus.mostAsked > 0 || u.needsMoreCPUs()) {
		add("CPUs", &u.cpus, display.Number)
	}
	return rows
}
