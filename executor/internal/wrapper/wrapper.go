// Package wrapper makes the script that a job runs: fixed bash, then a table of attempts.
package wrapper

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/bashword"
	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/internal/jobtable"
	"github.com/gridexec/gridexec/internal/rundir"
)

const (
	// firstCancelLook is the age at which an attempt first looks for a cancel, so that a short one never does.
	firstCancelLook = 2 * time.Second
	// slowestCancelLook bounds the gap between those looks, each of which is a request or two.
	slowestCancelLook = 9 * time.Second
	// firstDirsAhead is how many directories a lane's first mkdir makes: few, since its tasks may be long.
	firstDirsAhead = 16
	// mostDirsAhead makes mkdir's cost for each task negligible, and bounds what a killed lane leaves empty.
	mostDirsAhead = 64
	// noticeWait is how long a job stays for a notice that blocks: as long as any file call of the owner.
	noticeWait = defaults.FileDeadline
	// maxInlineScriptBytes is below the 128 KiB that Linux allows one argument.
	maxInlineScriptBytes = 120 << 10
)

// Submit is one job or array.
type Submit struct {
	Dir    rundir.Dir
	RunID  string
	Traits grid.Traits
	// Jobs holds, for each array index, its attempts in the order in which they start.
	Jobs [][]Attempt
	// Lanes is how many attempts of a job run at once. Lane k has attempts k, k+Lanes and so on.
	Lanes int
	// Window, if positive, is how long after its start a job may still begin an attempt that is not the first of its lane.
	Window time.Duration
	// DirsMade says that the owner has made the attempts' directories, which saves a job its mkdir.
	// A job still makes one that it does not find.
	DirsMade bool
	// InheritedEnv names the file with the environment that the submit command may pass on, if there is one.
	InheritedEnv string
	// Link, if set, is another name for the directory LinkTarget, which the node may have in its place.
	Link, LinkTarget string
	// HostVariable names the variable in which the scheduler gives its own name for a job's node, if there is one.
	HostVariable string
	// SuspendsOnlyGroup and LimitsAddressSpace are those of the scheduler's backends.Backend.
	SuspendsOnlyGroup, LimitsAddressSpace bool
	// SlotVariables holds the entries, as NAME=VALUE, that tell a task in one of several lanes what its share of the job is.
	SlotVariables []string
	// Worker is set if the worker runs the jobs. Their attempts then have one environment file, and no rules.
	Worker *Worker
}

// After a command, the wrapper waits for a signal of its own: see bash/kills.bash. The wait is a
// tenth of the time that the command ran, plus loneWait or the matched part, and at most signalWait.
const (
	// signalWait is also the wait after any sign of a kill. It is far above the pauses of real schedulers.
	signalWait = 2 * time.Second
	// loneWait is for a cluster's job of one task, where it is lost in the scheduler's own delays.
	loneWait = time.Second
	// matchedWait is for packs and local jobs, whose slot idles: they wait as long as the command ran, up to this.
	matchedWait = 250 * time.Millisecond
	// briefCommand is the time under which a command gets no wait, so that no-ops keep their rate.
	briefCommand = 20 * time.Millisecond
)

// The wait for processes that outlive a command: see bash/leftovers.bash.
const (
	// leftoverLimit is the longest that working ones hold up a task. A sort or a gzip that
	// has had all its input needs less, and a busy daemon should not cost more.
	leftoverLimit = 5 * time.Minute
	// leftoverWait is how long they may be idle. It spares one that works once a second, and
	// leaves most of a scheduler's grace for the marker.
	leftoverWait = 1500 * time.Millisecond
	// readerWait replaces that while one has input waiting in a pipe, as the reader of ">(...)" does.
	readerWait = 10 * time.Second
	// trickleLimit replaces leftoverLimit for one that only writes a little, as a monitor does to its log.
	trickleLimit = 30 * time.Second
	// longCommand is the time from which a search of all processes, for those in other groups, costs nothing that shows.
	longCommand = 10 * time.Second
)

// settings are the data that only tests change.
type settings struct {
	visibilityWait, killGrace, leftoverWait, noticeWait, cancelFirst time.Duration
	signalWait, loneWait, packedWait, briefCommand                   time.Duration
	leftoverLimit, readerWait, trickleLimit, returnAfter             time.Duration
	cgroupList, cgroupRoot                                           string
}

var standard = settings{
	visibilityWait: defaults.VisibilityWait,
	killGrace:      defaults.KillGrace,
	leftoverWait:   leftoverWait,
	leftoverLimit:  leftoverLimit,
	readerWait:     readerWait,
	trickleLimit:   trickleLimit,
	signalWait:     signalWait,
	loneWait:       loneWait,
	briefCommand:   briefCommand,
	noticeWait:     noticeWait,
	returnAfter:    returnAfter,
	cancelFirst:    firstCancelLook,
	cgroupList:     "/proc/self/cgroup",
	cgroupRoot:     "/sys/fs/cgroup",
}

func ms(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

// flag is how bash is told yes or no.
func flag(on bool) string {
	if on {
		return "1"
	}
	return ""
}

// Script gives the grid.Request.Script of a submit.
func Script(s Submit) []byte { return standard.script(s) }

func (c settings) script(s Submit) []byte {
	out := appendSource(make([]byte, 0, 16<<10), s)
	if s.Traits.NoQueue {
		c.loneWait = c.packedWait
	}
	for _, setting := range [][2]string{
		{"run", string(s.Dir)},
		{"run_id", s.RunID},
		{"lanes", strconv.Itoa(max(s.Lanes, 1))},
		{"window", ms(max(s.Window, 0) + time.Millisecond - 1)},
		{"dirs_made", flag(s.DirsMade)},
		{"relays_suspension", flag(s.SuspendsOnlyGroup)},
		{"limits_address_space", flag(s.LimitsAddressSpace)},
		{"inherited_env", s.InheritedEnv},
		{"dir_variables", strings.Join(s.Traits.DirVariables, " ")},
		{"host_variable", cmp.Or(s.HostVariable, "HOSTNAME")},
		{"link", s.Link},
		{"link_target", s.LinkTarget},
		{"job_cgroup", s.Traits.JobCgroup},
		{"cgroup_list", c.cgroupList},
		{"cgroup_root", c.cgroupRoot},
		{"visibility_wait", ms(c.visibilityWait)},
		{"kill_grace", ms(c.killGrace)},
		{"leftover_wait", ms(c.leftoverWait)},
		{"leftover_limit", ms(c.leftoverLimit)},
		{"trickle_limit", ms(c.trickleLimit)},
		{"long_command", ms(longCommand)},
		{"reader_wait", ms(c.readerWait)},
		{"signal_wait", ms(c.signalWait)},
		{"lone_wait", ms(c.loneWait)},
		{"packed_wait", ms(c.packedWait)},
		{"matched_wait", ms(matchedWait)},
		{"brief_command", ms(c.briefCommand)},
		{"notice_wait", ms(c.noticeWait)},
		{"cancel_first", ms(c.cancelFirst)},
		{"cancel_slowest", ms(slowestCancelLook)},
		{"ahead", strconv.Itoa(firstDirsAhead)},
		{"most_ahead", strconv.Itoa(mostDirsAhead)},
		{"refresh_entries", strconv.Itoa(defaults.RefreshEntries)},
		{"max_argument", strconv.Itoa(maxInlineScriptBytes)},
	} {
		out = jobtable.AppendSetting(out, setting[0], setting[1])
	}
	if len(s.Traits.JobVariables) > 0 {
		out = append(bashword.Append(append(out, "gx_keep_job_variables"...), s.Traits.JobVariables), '\n')
	}
	if len(s.SlotVariables) > 0 {
		out = append(bashword.Append(append(out, "gx_slot_variables=("...), s.SlotVariables), ")\n"...)
	}
	if s.Worker == nil {
		return jobtable.Append(out, s.Jobs, 0, setupToRun)
	}
	return jobtable.Append(c.appendWorker(out, s), s.Jobs, s.Worker.Claim, setupToRun)
}
