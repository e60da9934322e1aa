package sge

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/command"
	"github.com/gridexec/gridexec/internal/lazy"
)

// limitSlack is how much shorter than its limit a job that was killed for time may look:
// the limit counts from before the script starts, and the record holds whole seconds.
const limitSlack = 2 * time.Second

// record is what qacct prints of one run of a job.
type record map[string]string

// The values of the field "failed" that say how a script ended.
const (
	notFailed        = 0
	throughSignal    = 17
	migrating        = 24
	rescheduling     = 25
	applicationError = 30 // exit 100
	limitEnforced    = 37
	afterJob         = 100 // a signal, qdel's among them
)

const (
	bySignal = 128
	killed   = bySignal + 9
	// Grid Engine sends SIGUSR1 at s_rt and, to a job with -notify, SIGUSR2 before a kill.
	warned, notified = bySignal + 10, bySignal + 12
)

// ofQueue begins the keys under which a record is given its queue's limits.
const ofQueue = "queue "

func (r record) mayHaveMetLimit() bool {
	var status int
	_, _ = fmt.Sscanf(r["exit_status"], "%d", &status) // job reports a bad one
	return status == killed || status == warned || status == notified
}

func (r record) job(id grid.JobID, deleted bool) (grid.Job, error) {
	var failed, status int
	_, failedErr := fmt.Sscanf(r["failed"], "%d", &failed)
	_, statusErr := fmt.Sscanf(r["exit_status"], "%d", &status)
	if failedErr != nil || statusErr != nil {
		return grid.Job{}, fmt.Errorf("cannot understand failed %.100q and exit_status %.100q of job %s", r["failed"], r["exit_status"], id.ID)
	}
	j := grid.Job{
		JobID: id, Phase: grid.Ended, Host: r["hostname"], State: command.OneLine("exit_status " + r["exit_status"]),
		PeakMemory: parseSize(r["maxvmem"]), CPU: parseTime(r["cpu"]),
	}
	if failed != notFailed {
		j.State = command.OneLine("failed " + r["failed"])
	}
	limit, use := r.limitReached(limitSlack)
	// With any other failure the status is not the script's: a job that never started has 0.
	switch {
	case (failed == notFailed || failed == limitEnforced) && status == 0 && r.lacksUsage():
		j.Ending, j.Reason = grid.NodeFailure, "it was removed by force, with no word from its host"
	case (failed == notFailed || failed == afterJob) && (status == warned || status == notified) && limit == grid.TimeLimit:
		j.Ending, j.Reason = limit, use // a script that catches the signal exits with its code, and has not "failed"
	case failed == notFailed && r.mayBePart():
	case failed == notFailed, failed == applicationError && status == 100:
		j.Ending, j.Code = grid.Exited, status
	case failed == rescheduling && status == 99:
		j.Ending, j.Code, j.Restarted = grid.Exited, status, true
	case failed == rescheduling, failed == migrating:
		j.Ending, j.Restarted = grid.Preempted, true
	case failed == limitEnforced:
		j.Ending, j.Reason = limit, use
	case timeEnforced().MatchString(j.State): // some descendants name the limit
		j.Ending = grid.TimeLimit
	case memoryEnforced().MatchString(j.State):
		j.Ending = grid.OutOfMemory
	case failed != afterJob && failed != throughSignal || status <= bySignal:
	case status == killed && r.deleter() != "":
		j.Ending, j.Reason, j.ByOwnUser = grid.Cancelled, command.OneLine("deleted by "+r["deleted_by"]), r.deleter() == r["owner"]
	case status == killed && deleted:
		j.Ending, j.Reason = grid.Cancelled, "deleted with qdel"
	default:
		j.Ending, j.Reason = r.unexplainedSignal(status)
	}
	return j, nil
}

var (
	timeEnforced   = lazy.Regexp(`enforced (h_rt|h_cpu) limit`)
	memoryEnforced = lazy.Regexp(`enforced (h_vmem|h_rss|m_mem_free|memory) limit`)
)

// unexplainedSignal looks for a limit behind a SIGKILL, which is all that Open Cluster Scheduler records of one.
func (r record) unexplainedSignal(status int) (grid.Ending, string) {
	var slack time.Duration // none, while anyone may have sent the signal
	if by, _, _ := strings.Cut(r["deleted_by"], "@"); by == "execd" || by == "qmaster" {
		slack = limitSlack
	}
	if ending, reason := r.limitReached(slack); status == killed && ending != grid.Signalled {
		return ending, reason
	}
	return grid.Signalled, command.OneLine("exit_status " + r["exit_status"])
}

// deleter is the user who ran qdel, where the record says. Son of Grid Engine's never does.
func (r record) deleter() string {
	name, _, _ := strings.Cut(r["deleted_by"], "@")
	if name == "NONE" || name == "execd" || name == "qmaster" {
		return ""
	}
	return name
}

// lacksUsage is true of the record that qmaster makes up after qdel -f, which otherwise reads as a success
// or, on Open Cluster Scheduler, as a kill at the time limit.
func (r record) lacksUsage() bool {
	return r["ru_maxrss"] != "" && parseSize(r["ru_maxrss"]) == 0 && parseTime(r["ru_wallclock"]) == 0
}

// mayBePart says that the record could be that of one process that a parallel job started with qrsh.
// Such a record is written before the job's own, and only a pe_taskid tells the two apart.
func (r record) mayBePart() bool { return r["granted_pe"] != "NONE" && r["pe_taskid"] == "" }

// limitReached names a limit only when the job's use reached that one and not the other. The time may fall short by slack.
func (r record) limitReached(slack time.Duration) (grid.Ending, string) {
	slots, _ := strconv.ParseInt(r["slots"], 10, 16)
	ran, peak := parseTime(r["ru_wallclock"]), parseSize(r["maxvmem"])
	memory, kind := parseSize(r.limit("h_vmem"))*max(slots, 1), "virtual"
	if resident := parseSize(r.limit("h_rss")) * max(slots, 1); resident > 0 && parseSize(r["maxrss"]) >= resident {
		memory, kind, peak = resident, "resident", parseSize(r["maxrss"])
	}
	limit := parseTime(r.limit("h_rt"))
	if soft := parseTime(r.limit("s_rt")); soft > 0 && (limit == 0 || soft < limit) {
		limit = soft
	}
	overMemory := memory > 0 && peak >= memory
	use := fmt.Sprintf("it ran for %v and used %d MB of %s memory", ran, peak>>20, kind)
	switch {
	case overMemory && (limit == 0 || ran < limit):
		return grid.OutOfMemory, fmt.Sprintf("%s, with a limit of %d MB", use, memory>>20)
	case !overMemory && limit > 0 && ran+slack >= limit:
		return grid.TimeLimit, fmt.Sprintf("%s, with a limit of %v", use, limit)
	}
	return grid.Signalled, use + "; the record does not show which limit it reached"
}

// limit is the job's hard request for a resource, from a category such as "-q all.q -l h_rt=3,h_vmem=1G", or else its queue's limit.
func (r record) limit(resource string) string {
	hard, _, _ := strings.Cut(r["category"], "-soft")
	for word := range strings.FieldsSeq(strings.ReplaceAll(hard, ",", " ")) {
		if value, found := strings.CutPrefix(word, resource+"="); found {
			return value
		}
	}
	return r[ofQueue+resource]
}

var (
	sizePattern = lazy.Regexp(`^(\d{1,15}(?:\.\d+)?)([kmgtKMGT]?)B?$`)
	timePattern = lazy.Regexp(`^(?:(\d{0,5}):(\d{0,5}):)?(\d{0,9}(?:\.\d+)?)s?$`)
)

// parseSize reads 120M and 10.793MB, and gives 0 for anything else. A small letter counts in thousands.
func parseSize(text string) int64 {
	m := sizePattern().FindStringSubmatch(text)
	if m == nil {
		return 0
	}
	size, _ := strconv.ParseFloat(m[1], 64)
	if m[2] != "" {
		size *= math.Pow(1000, float64(strings.Index("kmgt", m[2])+1)) * math.Pow(1024, float64(strings.Index("KMGT", m[2])+1))
	}
	return int64(min(size, 1<<47)) // so that it can be multiplied by the slots
}

// parseTime reads 4s, 1.480 and 1:30:00, and gives 0 for anything else, such as INFINITY.
func parseTime(text string) time.Duration {
	var seconds float64
	if m := timePattern().FindStringSubmatch(text); m != nil {
		for _, part := range m[1:] {
			n, _ := strconv.ParseFloat(part, 64) // a part may be left out
			seconds = 60*seconds + n
		}
	}
	return time.Duration(math.Round(seconds*1000)) * time.Millisecond
}

// momentLayouts are those of Son of Grid Engine, Univa and Open Cluster Scheduler. Each may have a fraction of a second.
var momentLayouts = []string{"Mon Jan 2 15:04:05 2006", "01/02/2006 15:04:05", time.DateTime}

// parseMoment reads a date in UTC, or a count since 1970 of seconds or their parts. It gives zero for anything else.
func parseMoment(text string) time.Time {
	const digitsOfSeconds = 10
	if digits().MatchString(text) && len(text) >= digitsOfSeconds {
		seconds, _ := strconv.ParseInt(text[:digitsOfSeconds], 10, 64)
		return time.Unix(seconds, 0)
	}
	for _, layout := range momentLayouts {
		if moment, err := time.Parse(layout, text); err == nil {
			return moment
		}
	}
	return time.Time{}
}
