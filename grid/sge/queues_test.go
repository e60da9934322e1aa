package sge

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/testkit/conformance"
)

func jobXML(state, more string) string {
	return "<job_list><JB_job_number>7</JB_job_number><JB_name>t-1</JB_name><state>" + state + "</state><tasks>1</tasks>" + more + "</job_list>"
}

// listingXML takes each instance as NAME:STATE, and puts running into each.
func listingXML(instances, running, waiting string) string {
	var queues strings.Builder
	for q := range strings.FieldsSeq(instances) {
		name, state, _ := strings.Cut(q, ":")
		fmt.Fprintf(&queues, "<Queue-List><name>%s</name><state>%s</state>%s</Queue-List>", name, state, running)
	}
	return "<job_info><queue_info>" + queues.String() + "</queue_info><job_info>" + waiting + "</job_info></job_info>"
}

func TestAJobIsBlockedOnlyWhenEveryQueueThatItMayUseIsOut(t *testing.T) {
	const instances = "a.q@one.site:d a.q@two.site:a b.q@two.site:E b.q@three.site:au night.q@two.site:D"
	queue := func(name string) string { return "<hard_req_queue>" + name + "</hard_req_queue>" }
	host := func(name string) string { return `<hard_request name="hostname">` + name + "</hard_request>" }
	for requests, want := range map[string]string{
		"": "", queue("a.q"): "", queue("night.q"): "", queue("b.q") + queue("a.q"): "", queue("a.q@@group"): "", queue("gone.q"): "",
		host("!two"): "", host("one|two"): "", host("t*"): "",
		queue("b.*"): "b.q@two.site is in error, b.q@three.site is unreachable", queue("*@one"): "a.q@one.site is disabled",
		host("ONE.site"): "a.q@one.site is disabled",
	} {
		jobs, err := listed(listingXML(instances, "", jobXML("qw", requests)))
		require.NoError(t, err)
		_, said, _ := strings.Cut(jobs[0].Diagnosis, ": ")
		assert.Equal(t, want, said, requests)
		assert.Equal(t, want != "", jobs[0].Obstacle == grid.Blocked, requests)
	}
}

func TestQueuesThatADefaultFileHidesMayBeWell(t *testing.T) {
	d := standIn(t)
	require.NoError(t, os.WriteFile(filepath.Join(os.Getenv("HOME"), ".sge_qstat"), []byte("-ne\n"), 0o600))
	s := open(t)
	d.Fault(t, "qstat", "echo '"+listingXML("a.q@one:d", "", jobXML("qw", ""))+"'; exit 0")
	jobs, err := s.List(t.Context(), "t-", nil)
	require.NoError(t, err)
	assert.Equal(t, grid.NoObstacle, jobs[0].Obstacle)
}

func TestAJobOnSeveralHostsGoesByTheOneThatRunsItsScript(t *testing.T) {
	d := standIn(t)
	s := open(t)
	plain := "<job_info><queue_info>" + jobXML("r", "<queue_name>a.q@two</queue_name>") + "</queue_info></job_info>"
	d.Fault(t, "qstat", "[[ $* == *-f* ]] && echo '"+listingXML("a.q@one:u a.q@two:", jobXML("r", ""), "")+"' || echo '"+plain+"'; exit 0")
	jobs, err := s.List(t.Context(), "t-", nil)
	require.NoError(t, err)
	require.Len(t, jobs, 1)
	assert.Equal(t, "two", jobs[0].Host)
	assert.False(t, jobs[0].Unreachable)
}

// later makes the scheduler take more time to have passed.
func later(s grid.Scheduler, by time.Duration) {
	then := s.(*scheduler).now().Add(by)
	s.(*scheduler).now = func() time.Time { return then }
}

func TestAPendingRequestIsVerifiedSeldom(t *testing.T) {
	d := standIn(t)
	s := open(t)
	waiting := jobXML("qw", "") + strings.Replace(jobXML("qw", ""), "7", "8", 1)
	d.Fault(t, "qstat", "echo '"+listingXML("a.q@one:", "<slots_total>1</slots_total>", waiting)+"'; exit 0")
	callsAfter := func(wait time.Duration) int {
		later(s, wait)
		_, err := s.List(t.Context(), "t-", nil)
		require.NoError(t, err)
		return len(d.Calls(t, "qalter"))
	}
	assert.Equal(t, []int{0, 1, 1}, []int{callsAfter(0), callsAfter(verifyAfter), callsAfter(keepAnswers / 2)})
	d.Fault(t, "qalter", failing("verification: no suitable queues"))
	assert.Equal(t, []int{2, 3, 3}, []int{callsAfter(keepAnswers / 2), callsAfter(0), callsAfter(keepAnswers / 2)}, "one job at a poll")
}

func TestOnlyAJobThatCanNeverStartIsHopeless(t *testing.T) {
	l := startLab(t)
	l.Run(t, "qconf", "-mattr", "queue", "h_rt", "60", "all.q")
	for request, want := range map[string]string{
		"-l h_rt=61": "(-l h_rt=61) cannot run", "-pe smp 9999": `cannot run in PE "smp"`, "-l arch=none": "offers only",
		"-l h_rt=60": "", "-l mem_free=1M": "", "-pe smp 2 -l mem_free=1M": "",
	} {
		f := conformance.NewFixture(t, open(t))
		ids := f.SubmitWith(1, request, "-a 206801010000") // which keeps it pending
		assert.Equal(t, grid.NoObstacle, f.List(ids)[ids[0]].Obstacle, "it has only just come")
		later(f.Scheduler, verifyAfter)
		job := f.List(ids)[ids[0]]
		assert.Equal(t, grid.Pending, job.Phase, request)
		assert.Equal(t, want != "", job.Obstacle == grid.Hopeless, request)
		assert.Contains(t, job.Diagnosis, want)
	}
	for slots, want := range map[string]grid.Obstacle{"1": grid.Hopeless, "0": grid.NoObstacle} {
		l.Run(t, "sh", "-c", `cd "$SGE_ROOT" && printf '{\nname few\nenabled TRUE\nlimit users {*} to slots=%s\n}\n' "$0" >quota && qconf -Arqs quota`, slots)
		f := conformance.NewFixture(t, open(t))
		ids := f.SubmitWith(1, "-pe smp 2", "-a 206801010000")
		f.List(ids)
		later(f.Scheduler, verifyAfter)
		assert.Equal(t, want, f.List(ids)[ids[0]].Obstacle, "a quota of %s slots", slots)
		l.Run(t, "qconf", "-drqs", "few")
	}
}

func TestStuckJobsOnTheLab(t *testing.T) {
	l := startLab(t)
	f := conformance.NewFixture(t, open(t))
	running := f.SubmitWith(1)
	f.AwaitPhase(running, grid.Running)
	dependent := f.SubmitWith(1, "-hold_jid", jobNumber(running[0].ID))
	assert.Equal(t, "hqw", f.AwaitObstacle(dependent, grid.NoObstacle).State)

	l.Run(t, "qmod", "-d", "all.q")
	assert.Contains(t, f.AwaitObstacle(f.SubmitWith(2, "-q", "all.q"), grid.Blocked).Diagnosis, "all.q@localhost is disabled")

	l.Run(t, "sh", "-c", `cd "$SGE_ROOT" && qconf -sconf | sed 's/^max_unheard.*/max_unheard 00:00:10/' >global && qconf -Mconf global`)
	l.Signal(t, "execd", syscall.SIGKILL)
	f.Await("the host to be unheard", func() bool { return f.List(running)[running[0]].Unreachable })
	require.NoError(t, f.Scheduler.Cancel(t.Context(), running))
	assert.Equal(t, grid.NodeFailure, f.AwaitRecords(running)[running[0]].Ending, "its record says exit_status 0")
	assert.Empty(t, f.Alive(running))
}
