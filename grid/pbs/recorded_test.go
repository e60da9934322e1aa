package pbs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/testkit/lab"
)

// recorded is what a command of OpenPBS 23.06.06 printed. Each job's token says what was done to it.
func recorded(t testing.TB, name string) string {
	text, err := os.ReadFile(filepath.Join(lab.Root(), "testdata", "pbs", name))
	require.NoError(t, err)
	return string(text)
}

func recordedJobs(t *testing.T, name string) ([]record, []grid.Job) {
	records, err := parseRecords(recorded(t, name))
	require.NoError(t, err)
	jobs, err := (&scheduler{}).jobs(records, "", func(string) bool { return true })
	require.NoError(t, err)
	return records, jobs
}

func recordedSite(t *testing.T) site {
	return site{queues: parseSettings(recorded(t, "queues.txt"), "Queue: "), server: settings{"default_queue": "rq"}}
}

func TestRecordedJobsHaveTheirMeaning(t *testing.T) {
	type meaning struct {
		token     string
		phase     grid.Phase
		ending    grid.Ending
		code      int
		byOwnUser bool
	}
	for _, name := range []string{"qstat.txt", "qstat-wrapped.txt"} {
		_, jobs := recordedJobs(t, name)
		got, reasons := map[string]meaning{}, map[string]string{}
		for _, j := range jobs {
			got[j.ID], reasons[j.ID] = meaning{j.Token, j.Phase, j.Ending, j.Code, j.ByOwnUser}, j.Reason
		}
		for id, want := range map[string]meaning{
			"1015":    {"exited", grid.Ended, grid.Exited, 3, false},
			"1016":    {"walltime", grid.Ended, grid.TimeLimit, 0, false},
			"1017":    {"deleted-running", grid.Ended, grid.Cancelled, 0, true},
			"1018":    {"deleted-queued", grid.Ended, grid.Cancelled, 0, false},
			"1019":    {"failed-dependency", grid.Ended, grid.Unexplained, 0, false},
			"1020[0]": {"array", grid.Ended, grid.Exited, 3, false},
			"1020[1]": {token: "array", phase: grid.Running},
			"1020[2]": {token: "array", phase: grid.Pending}, // renamed, like the next
			"1020[3]": {token: "array", phase: grid.Ended},   // deleted while queued
			"1022[1]": {token: "waiting", phase: grid.Pending},
		} {
			assert.Equal(t, want, got[id+".pbslab"], "%s in %s", id, name)
		}
		assert.Empty(t, reasons["1020[2].pbslab"], "that its array has begun is no reason to wait")
	}
}

func TestTheEndOfOneElementIsNoReasonForAnotherToWait(t *testing.T) {
	_, jobs := recordedJobs(t, "qstat-subjobs.txt")
	require.Len(t, jobs, 4)
	assert.Equal(t, grid.Pending, jobs[3].Phase)
	assert.Empty(t, jobs[3].Reason)
}

func TestRecordedJobsThatCannotStartAreExplained(t *testing.T) {
	records, jobs := recordedJobs(t, "qstat.txt")
	h := hindrances{
		user: "user1", site: func() site { return recordedSite(t) },
		nodesOut: func() map[string]string { return parseNodesOut(recorded(t, "pbsnodes.txt")) },
	}
	h.explain(jobs, records)
	got := map[string]grid.Job{}
	for _, j := range jobs {
		got[j.Token] = j
	}
	for token, obstacle := range map[string]grid.Obstacle{
		"pinned": grid.Blocked, "environment": grid.Blocked, "never": grid.Hopeless, "over-run-limit": grid.Hopeless,
		"failed-dependency": grid.Hopeless, "deleted-queued": grid.NoObstacle, "waiting": grid.NoObstacle, "in-routing-queue": grid.NoObstacle,
	} {
		assert.Equal(t, obstacle, got[token].Obstacle, token)
	}
	assert.Equal(t, "node login is state-unknown,down", got["pinned"].Diagnosis)
	assert.Contains(t, got["failed-dependency"].Diagnosis, "afterok:1017")
	assert.Equal(t, "W", got["waiting"].State)
	assert.Contains(t, got["in-routing-queue"].Reason, "routing queue rq")
}

func TestAnArrayFitsTheQueuesBehindARoutingQueue(t *testing.T) {
	s := recordedSite(t)
	largest := func(queue, user, arguments string) int64 {
		job := parseDemand(arguments)
		routes, _ := s.routesFor(queue, user, job)
		return s.routableArray(routes, user, job)
	}
	for queue, most := range map[string]int64{"": 4, "rq": 4, "outer": 4, "dst": unlimited, "workq": unlimited, "nope": unlimited} {
		assert.Equal(t, most, largest(queue, "user1", ""), queue)
	}
	assert.EqualValues(t, 2, largest("rq", "user2", ""))
	assert.EqualValues(t, 2, largest("outer", "user1", "-l select=2:ncpus=1+ncpus=1"), "small takes 6 CPUs")
	assert.EqualValues(t, 2, largest("outer", "user1", "-l select=1:ncpus=4 -l select=1:ncpus=3"), "the later replaces a site's default")
	assert.EqualValues(t, 4, largest("outer", "user1", "-l ncpus=7"), "it cannot go to small")
	s.server["resources_default.ncpus"] = "2"
	assert.EqualValues(t, 3, largest("outer", "user1", ""))
	s.queues["dst"]["queued_jobs_threshold_res.walltime"] = "[g:PBS_GENERIC=01:00:00]"
	assert.EqualValues(t, 3, largest("rq", "user1", "-l walltime=20:00"))
	s.queues["rq"]["route_destinations"] = "outer"
	assert.EqualValues(t, 6, largest("rq", "user1", "-l ncpus=1"), "routes may form a loop")
}

func TestAnArrayFitsBesideTheRecordedJobs(t *testing.T) {
	records, _ := recordedJobs(t, "qstat.txt")
	array := wholeRecords(records)["1020"] // one element is queued, and one runs
	array.attributes["queue"] = "dst"
	s := recordedSite(t)
	room := func(queue string) int64 {
		return s.routableNow(s.routesFrom(queue), "user1", nil, func() []record { return []record{array} })
	}
	assert.EqualValues(t, 2, room("rq"))
	assert.EqualValues(t, 6, room("outer"), "small is empty")
	s.queues["small"]["acl_user_enable"] = "True"
	assert.EqualValues(t, 2, room("outer"), "small may be closed to the user")
	s.queues["dst"] = settings{"queued_jobs_threshold": "[u:PBS_GENERIC=4]"}
	assert.EqualValues(t, 3, room("rq"), "a threshold does not count jobs that run")
}

func TestAJobThatNoDestinationCanTakeIsHopeless(t *testing.T) {
	s := recordedSite(t)
	s.queues["rq"]["route_destinations"] = "small"
	h := hindrances{user: "user1", site: func() site { return s }}
	diagnosis := func(arguments, cpus string) string {
		var j grid.Job
		h.explainQueued(&j, record{attributes: map[string]string{"queue": "rq", "Submit_arguments": arguments, "Resource_List.ncpus": cpus}})
		assert.Equal(t, j.Diagnosis != "", j.Obstacle == grid.Hopeless)
		return j.Diagnosis
	}
	assert.Contains(t, diagnosis("-l select=1:ncpus=7", "7"), "queue small has max_queued_res.ncpus = [u:PBS_GENERIC=6]")
	assert.Empty(t, diagnosis("-l select=1:ncpus=7", "6"), "a hook has lowered it")
	assert.Empty(t, diagnosis("", "7"), "that is only a default")
}

func TestTheRecordedLogNamesDeleters(t *testing.T) {
	deleters := map[string]string{}
	for id, user := range parseDeleters(recorded(t, "tracejob.txt")) {
		deleters[id.String()] = user
	}
	assert.Equal(t, map[string]string{"1018.pbslab": "user1", "1020[3].pbslab": "user1"}, deleters)
}
