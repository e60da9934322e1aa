package pbs

import (
	"context"
	"fmt"
	"strings"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/internal/bashword"
	"github.com/gridexec/gridexec/internal/command"
	"github.com/gridexec/gridexec/internal/lazy"
)

func (s *scheduler) Submit(ctx context.Context, r grid.Request) grid.Receipt {
	if refusal, ok := backend.Screen(ctx, s, r); !ok {
		return refusal
	}
	given, _ := parseSubmitArgs(r.Resources.SubmitArgs) // screened above
	destination, cluster := given.destination(r.Resources), s.Route(r.Resources)
	s.mu.Lock()
	given.siteJobWide = s.jobWide[cluster]
	s.mu.Unlock()
	if err := s.checkDependencies(ctx, given, cluster); err != nil {
		return grid.Receipt{Outcome: grid.Refused, Message: err.Error()}
	}
	if r.Count > 1 && given.options['r'] == "n" {
		return grid.Receipt{Outcome: grid.RefusedForNow, MaxCount: 1, MaxCountLasts: true, Message: "PBS has no arrays of jobs that cannot be rerun"}
	}
	if r.Count > 1 {
		if refusal, ok := s.screenArray(ctx, r, given); !ok {
			return refusal
		}
	}
	call := command.Submit(r, s.submitEnv, append([]string{"qsub"}, s.qsubArgs(r, given)...), append([]byte(prologue(r, given)), r.Script...))
	receipt := s.qsub(ctx, call, r.Count)
	switch {
	case receipt.Outcome == grid.Refused && !given.siteJobWide && given.blamesSite(receipt.Message):
		s.mu.Lock()
		s.jobWide[cluster] = true
		s.mu.Unlock()
		return s.Submit(ctx, r)
	case receipt.Outcome != grid.RefusedForNow:
	case arrayTooLarge().MatchString(receipt.Message):
		s.mu.Lock()
		s.maxCount[destination] = receipt.MaxCount
		s.mu.Unlock()
	case r.Count == 1 && ownResourceLimit().MatchString(receipt.Message):
		receipt = s.settleResourceLimit(ctx, call, cluster, receipt)
	}
	if receipt.Outcome == grid.Accepted {
		receipt = s.confirmRouted(ctx, r, given, receipt)
	}
	if receipt.Outcome == grid.Accepted || receipt.Outcome == grid.Uncertain {
		receipt.Cluster = cluster
		s.mu.Lock()
		delete(s.live, cluster)
		s.mu.Unlock()
	}
	return receipt
}

var besideSelect = lazy.Regexp(`cannot be used with "select" or "place", resource is: (\w+)`)

// blamesSite reports whether PBS refused select beside a job-wide resource that the user did not give,
// such as one in the site's default_qsub_arguments.
func (a submitArgs) blamesSite(refusal string) bool {
	m := besideSelect().FindStringSubmatch(refusal)
	return m != nil && !a.asks(m[1])
}

// Inherited matters only with -V, which a user or the site's default_qsub_arguments may give.
func (s *scheduler) Inherited() []string { return s.submitEnv }

// prologue has a command on its second line, after which qsub reads no directives. With -p, bash
// ignores the settings and functions that a login shell has exported. That shell is its parent.
func prologue(r grid.Request, given submitArgs) string {
	index := "0"
	if r.Count > 1 {
		index = "$PBS_ARRAY_INDEX"
	}
	text := "#!/bin/bash -p\ngrid_index=" + index + " grid_job=$PBS_JOBID grid_starter=$PPID\ncd /\n"
	if umask := backend.Umask(r); umask != "" && !given.umask {
		text += "umask " + umask + "\n" // PBS would hide a task's files from the user's group
	}
	// Bash goes on if the log cannot be opened.
	return text + "exec >>" + bashword.Quote(r.Log) + " 2>&1\n"
}

// settleResourceLimit refuses for good a job that passes the user's limit all by itself.
// PBS says the same of one that must wait for the user's other jobs.
func (s *scheduler) settleResourceLimit(ctx context.Context, call command.Call, cluster string, refusal grid.Receipt) grid.Receipt {
	queue := "" // all of them, for a limit of the server
	if m := inQueue().FindStringSubmatch(refusal.Message); m != nil {
		queue = m[1]
	}
	if live, err := s.qselect(ctx, at(queue, cluster)); err != nil || len(live) > 0 {
		return refusal
	}
	// The jobs that filled the limit may have ended just before that listing.
	again := s.qsub(ctx, call, 1)
	if again.Outcome == grid.RefusedForNow && ownResourceLimit().MatchString(again.Message) {
		backend.Refuse(&again)
	}
	return again
}

func (s *scheduler) qsub(ctx context.Context, call command.Call, count int) grid.Receipt {
	result, err := s.runner.Run(ctx, call)
	return parseReply(result, err, count)
}

var (
	// lostReply is a failure after the request may have been sent.
	lostReply = lazy.Regexp(`Premature end of message|End of File|(?i:protocol error)|background qsub|Connection reset|Broken pipe`)

	arrayTooLarge    = lazy.Regexp(`Array job exceeds server or queue size limit`)
	queueFull        = lazy.Regexp(`Maximum number of jobs|would exceed .*limit`)
	ownResourceLimit = lazy.Regexp(`would exceed .*(per-user|user \S+) limit on resource`)
	inQueue          = lazy.Regexp(`limit on resource \S+ in queue ([\w.-]+)`)
	notNow           = lazy.Regexp(`cannot connect to server|Queue is not enabled|Server shutting down|Invalid credential`)

	rejection = lazy.Regexp(`(?m)illegal -\w value|^usage: qsub|illegally formed destination|Unknown queue|Unknown resource|` +
		`Illegal attribute or resource value|violates queue and/or server resource limits|rejected by all possible destinations|` +
		`Access to queue is denied|Unauthorized Request|Bad [UG]ID for job execution|Invalid Account|No default queue specified|` +
		`cannot be used with "select"|Resource invalid in "select"|non-rerunable Array Job|Undefined attribute|Cannot set attribute|` +
		`Error \(15002\)|has to be set on an array job|can not be greater than|cannot send environment`)
)

// hookRejection is the exit code that comes with the words of a site's hook.
const hookRejection = 32

// parseReply leaves uncertain whatever it does not recognise.
func parseReply(result command.Result, err error, count int) grid.Receipt {
	var ids []jobID
	for line := range strings.Lines(result.Stdout) { // sites print notices around the ID
		if id, ok := parseID(strings.TrimSpace(line)); ok && strings.HasSuffix(line, "\n") && id.index == noIndex {
			ids = append(ids, id)
		}
	}
	r := grid.Receipt{Message: result.Complaint()}
	switch said := result.Stderr; {
	case err != nil:
		return result.Unfinished(err)
	case result.Code == 0 && len(ids) == 1 && ids[0].array == (count > 1):
		r = grid.Receipt{Outcome: grid.Accepted}
		for i := range count {
			r.IDs = append(r.IDs, ids[0].element(i).String())
		}
	case result.Code == 0 || len(ids) > 0 || r.Message == "":
		r.Message = strings.TrimSuffix(fmt.Sprintf("qsub exited %d and printed %.200q; %s", result.Code, result.Stdout, r.Message), "; ")
	case lostReply().MatchString(said):
	case result.Code == hookRejection: // whatever its words
		backend.Refuse(&r)
	case queueFull().MatchString(said), count > 1 && arrayTooLarge().MatchString(said):
		r.Outcome, r.MaxCount = grid.RefusedForNow, count/2
	case notNow().MatchString(said):
		r.Outcome = grid.RefusedForNow
	case rejection().MatchString(said):
		backend.Refuse(&r)
	default:
		r.Complained = complained(result)
	}
	return r
}

var ownComplaint = lazy.Regexp(`(?m)^qsub: .*\n?\z`)

// complained allows for qsub's exit code being an error's number modulo 256. Some of those, such
// as 127, would otherwise be taken for a front's way to say that qsub did not run.
func complained(result command.Result) bool {
	const bySignal = 128
	if result.Code < bySignal && ownComplaint().MatchString(result.Stderr) {
		result.Code = 1
	}
	return backend.Complained(result.Code, result.Stderr)
}

// Route is the server that the destination names.
func (s *scheduler) Route(r grid.Resources) string {
	given, _ := parseSubmitArgs(r.SubmitArgs) // what Check refuses goes nowhere
	_, cluster, _ := strings.Cut(given.destination(r), "@")
	return cluster
}
