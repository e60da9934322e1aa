package doctor

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/gridexec/gridexec/cmd/run-task/internal/display"
	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/internal/defaults"
)

// arrayJobs is the fewest with which a run learns that arrays are banned: after the
// first refusal it sends one job alone, and then needs two for another array.
const arrayJobs = 3

// trial is a small batch of tasks that do nothing, which shows what the site makes of an array or of a pack.
// It is a run like any other, so it gets round a refusal just as a batch would.
type trial struct {
	config executor.Config
	task   executor.Task
	wait   time.Duration
	// size is the number of tasks, and label and what name the form in which they are first sent.
	size        int
	label, what string

	// The rest may be read once run has returned.
	warnings warnings
	seen     progress
	err      error
	left     []string
}

func (p *probe) newTrial(label, what string, size int, asked executor.Task) *trial {
	t := &trial{config: p.config, wait: p.QueueWait, size: size, label: label, what: what}
	t.config.Dir, t.config.Logger = p.path(label), t.warnings.logger(p.config.Logger)
	t.task = executor.Task{
		Dir: "/", Argv: []string{"true"}, Resources: asked.Resources,
		Retry: executor.Retry{Faults: new(0), MaxMemory: asked.Retry.MaxMemory, MaxTime: asked.Retry.MaxTime},
	}
	return t
}

func (p *probe) arrayTrial(asked executor.Task) *trial {
	return p.newTrial("array", fmt.Sprintf("an array of %d jobs", arrayJobs), arrayJobs, asked)
}

func (p *probe) packTrial(asked executor.Task) *trial {
	size, slots := p.Config.Pack, max(p.Config.PackSlots, 1)
	if size <= 1 {
		// An automatic pack asks for no more time than one task, and so stands for the smallest that a batch could send.
		size, asked.Retry.MaxTime = max(slots, 2), asked.Resources.Time
	}
	t := p.newTrial("pack", fmt.Sprintf("a pack of %d tasks", size), size, asked)
	// With one job at a time, a pack that has to be split does not become many jobs.
	t.config.Pack, t.config.PackSlots, t.config.QueueSize = size, slots, 1
	return t
}

func (t *trial) packs() bool { return t.config.Pack > 1 }

func (t *trial) tasks(from, to int) []executor.Task {
	tasks := slices.Repeat([]executor.Task{t.task}, to-from)
	for i := range tasks {
		tasks[i].Name = taskName + "-" + strconv.Itoa(from+i)
	}
	return tasks
}

func (t *trial) run(ctx, cleanup context.Context) {
	t.left, t.err = withRun(ctx, cleanup, t.config, t.tasks(0, t.size), func(run *executor.Run) {
		added := false
		for end := time.Now().Add(t.wait); ctx.Err() == nil; time.Sleep(defaults.FollowPoll) {
			t.seen = look(ctx, run)
			if t.packs() && !added && t.seen.onlyAlone {
				// The pack was refused, and a task or two have gone alone. More are added, so that a whole pack is tried next.
				added = true
				if _, err := run.Submit(ctx, t.tasks(t.size, 2*t.size), executor.SubmitOptions{}); err == nil {
					continue
				}
			}
			if t.hasShownEnough() || time.Now().After(end) {
				return
			}
		}
	})
}

func (t *trial) hasShownEnough() bool {
	s := &t.seen
	switch {
	case s.failed != nil, s.succeeded >= t.size && s.unfinished.Name == "":
		return true
	case !t.packs():
		return false
	}
	// Until the run has adapted, a task may have gone alone only because it was the last.
	_, adapted := t.warnings.all()
	return s.largest > 1 && s.largestEnded || s.largest == 1 && s.succeeded > 1 && adapted
}

// progress is how far a trial's tasks have come.
type progress struct {
	succeeded int
	// onlyAlone says that some tasks have been sent, each in a job of its own.
	onlyAlone bool
	// submits counts those that the tasks which succeeded were sent in.
	submits int
	// largest is the most tasks in a job in which one has succeeded, and largestEnded says that all have.
	largest      int
	largestEnded bool
	failed       *executor.Status
	unfinished   executor.Status
}

func look(ctx context.Context, run *executor.Run) (p progress) {
	tasks, succeeded, submits := map[string]int{}, map[string]int{}, map[time.Time]bool{}
	for s, err := range run.List(ctx) {
		if err != nil {
			break
		}
		if s.JobID != "" && s.State != executor.Waiting {
			tasks[s.JobID]++
		}
		switch {
		case s.State == executor.Succeeded:
			p.succeeded++
			if succeeded[s.JobID]++; succeeded[s.JobID] == 1 {
				if attempts, _ := run.Attempts(ctx, s.Name); len(attempts) > 0 {
					submits[attempts[len(attempts)-1].Submitted] = true
				}
			}
		case s.State.Ended():
			p.failed = &s
		case p.unfinished.Name == "":
			p.unfinished = s
		}
	}
	for job, n := range succeeded {
		if tasks[job] > p.largest {
			p.largest, p.largestEnded = tasks[job], n == tasks[job]
		}
	}
	p.submits = len(submits)
	p.onlyAlone = len(tasks) > 0 && slices.Max(slices.Collect(maps.Values(tasks))) == 1
	return p
}

func (t *trial) report(e *Exam) {
	s := &t.seen
	said, adapted := t.warnings.all()
	note := func(format string, args ...any) { e.notes = append(e.notes, fmt.Sprintf(format, args...)) }
	var found string
	switch {
	case t.err != nil:
		found = t.what + " cannot be submitted"
		e.problem("%s: %v", found, t.err)
	case s.failed != nil:
		found = t.what + " failed"
		e.problem("%s, although a single job works: %s", found, stateOf(*s.failed))
	case t.packs() && s.largest == t.size, !t.packs() && s.succeeded == t.size && s.submits == 1:
		found, said = t.what+" ran", nil
	case t.packs() && s.largest > 1:
		found = fmt.Sprintf("%s did not fit, and one of %d ran", t.what, s.largest)
		note("%s is too large for this site or queue. A batch still works: it finds that out, and sends packs of %d", t.what, s.largest)
	case t.packs() && s.succeeded > 1:
		found = "no pack fits, and the tasks ran singly"
		note("the site takes no pack of such tasks. A batch still works: it finds that out, and sends each task as a job")
	case !t.packs() && s.succeeded == t.size && s.submits == t.size && adapted:
		found = t.what + " was refused, and the jobs ran singly"
		note("the site takes no job arrays. A batch still works: it finds that out, and submits each job by itself, which is slower; --pack makes the jobs fewer")
	case !t.packs() && s.succeeded == t.size:
		found = fmt.Sprintf("%s was refused, and the jobs ran in %d submits", t.what, s.submits)
		note("the site takes only very small arrays, or very few jobs at a time. A batch still works: it sends what fits")
	default:
		found = fmt.Sprintf("%s has not run in %v; a task is %s", t.what, t.wait, stateOf(s.unfinished))
		note("whether %s can run is not known; give a longer --queue-wait or another --queue", t.what)
	}
	e.print(t.label, append([]string{found}, said...)...)
}

func stateOf(s executor.Status) string {
	state := display.Outcome(s.State, s.Cause, s.ExitCode)
	if s.Detail != "" {
		state += ": " + s.Detail
	}
	return state
}

// warnings keeps the reasons that a run warns of, which quote the scheduler, so that they are printed with their trial.
type warnings struct {
	mu      sync.Mutex
	reasons []string
	// adapted says that the run has met a rule of the site's, and not only a limit of the moment.
	adapted bool
	// rest gets the messages that are not warnings.
	rest hclog.Logger
}

func (w *warnings) logger(rest hclog.Logger) hclog.Logger {
	w.rest = rest
	log := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: min(rest.GetLevel(), hclog.Warn)})
	log.RegisterSink(w)
	return log
}

// Accept makes it an hclog.SinkAdapter.
func (w *warnings) Accept(_ string, level hclog.Level, message string, args ...any) {
	if level != hclog.Warn || len(args) != 2 || args[0] != "reason" {
		w.rest.Log(level, message, args...)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.adapted = w.adapted || message == "adapted"
	if reason := fmt.Sprint(args[1]); len(w.reasons) < doctorLines && !slices.Contains(w.reasons, reason) {
		w.reasons = append(w.reasons, reason)
	}
}

func (w *warnings) all() (reasons []string, adapted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.reasons), w.adapted
}
