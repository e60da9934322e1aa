package sge

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/internal/bashword"
	"github.com/gridexec/gridexec/internal/command"
	"github.com/gridexec/gridexec/internal/fscall"
	"github.com/gridexec/gridexec/internal/jobenv"
	"github.com/gridexec/gridexec/internal/lazy"
)

// syncWait is ample for a submit, after which a qsub that waits for its job's end is killed.
const syncWait = 5 * time.Second

func (s *scheduler) Submit(ctx context.Context, r grid.Request) grid.Receipt {
	if refusal, ok := backend.Screen(ctx, s, r); !ok {
		return refusal
	}
	e, _ := parseExtras(r.Resources.SubmitArgs) // screened above
	if e.pe == "" && e.slotCount(r.Resources) > 1 {
		if e.queues == nil && r.Resources.Queue != "" {
			e.queues = strings.Split(r.Resources.Queue, ",")
		}
		var err error
		if e.pe, err = s.findEnvironment(ctx, r.Resources, e.queues); err != nil {
			return refuseSlots(ctx, err)
		}
	}
	// The files are on a shared filesystem, which may hang.
	waits, err := fscall.Await(ctx, func() (bool, error) { return syncByDefault(s.env, r.Dir), nil })
	if err != nil {
		return grid.Receipt{Outcome: grid.RefusedForNow, Message: "reading the default request files: " + err.Error()}
	}
	runner := s.runner
	if waits { // its job outlives it, and is found by its token
		runner.Timeout = min(runner.Timeout, syncWait)
	}
	args, began := qsubArgs(r, e, s.memoryMode), time.Now()
	result, err := runner.Run(ctx, command.Submit(r, s.submitEnv, append([]string{"qsub"}, args...), append(prologue(r.Log), r.Script...)))
	receipt := parseReply(result, err, r.Count)
	if receipt.Outcome == grid.Accepted {
		s.memory.update(r.Token, func(known *submission) {
			known.number, known.earliest, known.latest = jobNumber(receipt.IDs[0]), began, time.Now()
			known.requests = strings.Join(args, " ")
		})
	}
	return receipt
}

// submitEnviron leaves out the values that a site's default -V would cut or damage. Tasks get them from the work directory.
func submitEnviron(env []string) []string {
	const longestWhole = 9000
	damaged := func(entry string) bool { return len(entry) > longestWhole || strings.Contains(entry, "\n") }
	return append(slices.DeleteFunc(slices.Clone(env), damaged), jobenv.Passed)
}

// Inherited matters only where a default request file has -V, which drops LD_LIBRARY_PATH.
func (s *scheduler) Inherited() []string { return jobenv.Without(s.submitEnv, "LD_LIBRARY_PATH") }

func refuseSlots(ctx context.Context, err error) grid.Receipt {
	if mayPass(ctx, err) {
		return grid.Receipt{Outcome: grid.RefusedForNow, Message: err.Error()}
	}
	return grid.Receipt{Outcome: grid.Refused, Message: "several CPUs need a parallel environment, and none was found: " +
		err.Error() + "; name one with a submit argument such as \"-pe smp\""}
}

// firstLines has a "#!" for the queues that ignore -S, and a cd for those that start a login shell.
// Grid Engine names the job's scratch directory in TMP and TMPDIR, but the second can be lost on the way.
const firstLines = `#!/bin/bash -p
grid_index=$((SGE_TASK_ID - 1)) grid_job=$JOB_ID.$SGE_TASK_ID
builtin cd /
builtin unset ` + tokenVariable + `
[[ $TMPDIR || -z $TMP ]] || builtin export TMPDIR="$TMP"
`

// prologue opens the log if qsub cannot be given its path.
func prologue(log string) []byte {
	text := []byte(firstLines)
	if plainPath().MatchString(log) {
		return text
	}
	return fmt.Appendf(text, "exec >>%s 2>&1\n", bashword.Quote(log))
}

var (
	// Sites print notices around the ID, and some of their fronts for qsub drop -terse.
	// Open Cluster Scheduler prints no range for an array of one.
	idLine = lazy.Regexp(`(?m)^(?:Your job(?:-array)? )?([1-9]\d*)(?:\.1-(\d+):1)?(?: \(".*"\) has been submitted)?[ \r]*\n`)

	// notConnected comes before anything was sent. Any other linkTrouble may come after.
	notConnected = lazy.Regexp(`Connection refused|No route to host|Unable to initialize environment`)
	lostReply    = lazy.Regexp(`(?i)failed receiving|timeout|timed out|read error|answer list`)
	linkTrouble  = lazy.Regexp(`(?i)commlib|\bgdi\b|qmaster|failed receiving`)
	// ownLinkTrouble is the part of that which no site's verifier would say.
	ownLinkTrouble = lazy.Regexp(`(?i)commlib|\bgdi\b|qmaster using port|answer list|failed receiving`)
	// givingUp is qsub's word that it has failed, which outlasts a site's front that loses the exit code.
	givingUp = backend.AnyOf(`^Unable to (run job: |initialize environment)`, `^error: (commlib|failed receiving)`)

	// A warning too begins with "Unable to run job".
	mayHaveJob = lazy.Regexp(`has been submitted|Unable to run job: warning`)

	arrayLimit = lazy.Regexp(`job with more than (\d+) tasks`)
	jobLimit   = lazy.Regexp(`jobs are allowed per (user|cluster)`)
	// A site's verifier gives its own words after "Unable to run job".
	rejection = lazy.Regexp(`(?m)^(Unable to run job: |qsub: (invalid option|ERROR!|Unknown option|Numerical value|.*must have argument))`)
)

// tryAgain is qsub's exit code for a refusal that may not last.
const tryAgain = 25

func parseReply(result command.Result, err error, count int) grid.Receipt {
	ids := idLine().FindAllStringSubmatch(result.Stdout, -1)
	ranges := slices.DeleteFunc(slices.Clone(ids), func(id []string) bool { return id[2] == "" })
	if len(ranges) > 0 { // then a bare number is part of a notice
		ids = ranges
	}
	said := result.Stderr + "\n" + result.Stdout
	failed := len(ranges) == 0 && !mayHaveJob().MatchString(said) &&
		(result.Code != 0 || givingUp().MatchString(said) || rejection().MatchString(said))
	switch {
	case err != nil:
		return result.Unfinished(err)
	case failed:
		result.Code = cmp.Or(result.Code, 1)
		r := classify(result, count)
		if len(ids) > 0 && count == 1 {
			// The number may be part of a notice, or the job of a front that tried again. Only a search can tell.
			return grid.Receipt{Message: r.Message, Complained: r.Complained || r.Outcome == grid.Refused}
		}
		return r
	case result.Code == 0 && len(ids) == 1 && cmp.Or(ids[0][2], "1") == strconv.Itoa(count):
		r := grid.Receipt{Outcome: grid.Accepted}
		for index := range count {
			r.IDs = append(r.IDs, elementID(ids[0][1], index))
		}
		return r
	}
	message := fmt.Sprintf("qsub exited %d and printed %.200q, not the ID of one array of %d; %s", result.Code, result.Stdout, count, result.Complaint())
	// A warning may come before a refusal, which shows as a failure that repeats and makes no job.
	namesNoJob := len(ids) == 0 && !strings.Contains(said, "has been submitted")
	return grid.Receipt{Message: strings.TrimSuffix(message, "; "), Complained: namesNoJob && result.Code != tryAgain && backend.Complained(result.Code, said)}
}

// classify leaves uncertain whatever it does not recognise.
func classify(result command.Result, count int) grid.Receipt {
	r := grid.Receipt{Message: cmp.Or(result.Words(), result.Failure("qsub").Error())}
	said := result.Stderr + result.Stdout
	limit := arrayLimit().FindStringSubmatch(said)
	switch {
	case linkTrouble().MatchString(said) && lostReply().MatchString(said):
	case notConnected().MatchString(said), jobLimit().MatchString(said):
		r.Outcome = grid.RefusedForNow
	case ownLinkTrouble().MatchString(said):
	case limit != nil && count > 1:
		most, _ := strconv.Atoi(limit[1])
		r.Outcome, r.MaxCount, r.MaxCountLasts = grid.RefusedForNow, min(max(most, 1), count-1), true
	case linkTrouble().MatchString(said): // a site's words, or some of qsub's that we do not know
		r.Complained = result.Code != tryAgain && backend.Complained(result.Code, said)
	case rejection().MatchString(said) && result.Code == tryAgain:
		r.Outcome = grid.RefusedForNow
	case rejection().MatchString(said):
		backend.Refuse(&r)
	default:
		r.Complained = result.Code != tryAgain && backend.Complained(result.Code, said)
	}
	return r
}
