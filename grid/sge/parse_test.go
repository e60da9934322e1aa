package sge

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/command"
	"github.com/gridexec/gridexec/internal/testkit/lab"
)

func recordedPath(name string) string { return filepath.Join(lab.Root(), "testdata", "sge", name) }

func recorded(t testing.TB, name string) string {
	text, err := os.ReadFile(recordedPath(name))
	require.NoError(t, err)
	return string(text)
}

func all[T any](T) bool  { return true }
func none[T any](T) bool { return false }

func everything(deleted func(grid.JobID) bool) question {
	return question{
		token: func(r record) string { return r["jobname"] }, asked: all[grid.JobID], deleted: deleted,
		addSettings: func(record) error { return nil },
	}
}

func listed(text string) ([]grid.Job, error) {
	l, err := parseListing(text)
	if err != nil {
		return nil, err
	}
	return l.jobs(all)
}

func TestAListingShowsEachElementOfARange(t *testing.T) {
	jobs, err := listed("A site's notice\n" + recorded(t, "qstat.xml"))
	require.NoError(t, err)
	phases := map[grid.Phase][]string{}
	for _, j := range jobs {
		phases[j.Phase] = append(phases[j.Phase], j.ID)
		assert.Equal(t, j.Phase == grid.Ended, j.Leftover, j.ID)
		assert.Equal(t, j.Phase == grid.Running, j.Host == "localhost", j.ID)
	}
	assert.ElementsMatch(t, []string{"1.1", "1.2"}, phases[grid.Running])
	assert.ElementsMatch(t, []string{"1.3", "1.4", "1.8", "1.9", "2.1"}, phases[grid.Pending])
	assert.ElementsMatch(t, []string{"3.1", "3.2", "4.1"}, phases[grid.Ended])
}

func TestAListingThatIsCutAnywhereIsAnError(t *testing.T) {
	text := strings.TrimSpace(recorded(t, "qstat.xml"))
	for n := range len(text) {
		_, err := parseListing(text[:n])
		require.Error(t, err, "%d bytes", n)
	}
}

func TestBadIndicesAreQuoted(t *testing.T) {
	for _, indices := range []string{"0", "3-1", "1-5:0", "1,", "x", "1-999999999"} {
		_, err := parseIDs("t", "7", indices)
		assert.ErrorContains(t, err, fmt.Sprintf("%q", indices))
	}
	ids, err := parseIDs("t", "7", "3-7:4,9")
	require.NoError(t, err)
	assert.Equal(t, []grid.JobID{{ID: "7.3", Token: "t", Index: 2}, {ID: "7.7", Token: "t", Index: 6}, {ID: "7.9", Token: "t", Index: 8}}, ids)
}

func TestEachStateHasItsPhase(t *testing.T) {
	for phase, states := range map[grid.Phase]string{
		grid.Pending: "qw hqw Rq hRwq hRq", grid.Running: "r t hr Rr Rt s S T ts RtS dr dRr dS",
		grid.Ended: "Eqw Ehqw EhRqw ERq", grid.Unknown: "z E xyz",
	} {
		for state := range strings.FieldsSeq(states) {
			assert.Equal(t, phase, phaseOf(state), state)
		}
	}
}

func TestReasonsBelongToTheirElements(t *testing.T) {
	const noShell = `unable to find shell "/nope"`
	details := parseDetails(recorded(t, "qstat-j.xml"))
	assert.Equal(t, map[string]string{"3.1": noShell, "3.2": noShell}, details["3"].reasons)
	assert.Equal(t, map[string]string{"4.1": "exit_status of job start = 100"}, details["4"].reasons)
}

func TestRecordsSayHowJobsEnded(t *testing.T) {
	type end struct {
		ending    grid.Ending
		code      int
		restarted bool
	}
	ends := func(deleted func(grid.JobID) bool) map[string]end {
		jobs, err := parseHistory(recorded(t, "qacct.txt"), everything(deleted))
		require.NoError(t, err)
		found := map[string]end{}
		for _, j := range jobs {
			found[j.Token] = end{j.Ending, j.Code, j.Restarted}
		}
		return found
	}
	want := map[string]end{
		"t-three": {grid.Exited, 3, false}, "t-hundred": {grid.Exited, 100, false}, "t-again": {grid.Exited, 0, true},
		"t-shell": {ending: grid.Unexplained}, "t-signal": {ending: grid.Signalled}, "t-deleted": {ending: grid.Signalled},
		"t-time": {ending: grid.TimeLimit}, "t-memory": {ending: grid.OutOfMemory},
	}
	assert.Equal(t, want, ends(none))
	want["t-deleted"] = end{ending: grid.Cancelled}
	assert.Equal(t, want, ends(all))
}

func TestARecordThatIsCutOffIsAnError(t *testing.T) {
	text := recorded(t, "qacct.txt")
	_, err := parseHistory(text[:strings.LastIndex(text, "ru_wallclock")], everything(none))
	assert.ErrorContains(t, err, "exit_status")
}

func TestAPartOfAParallelJobIsNotTakenForItsSuccess(t *testing.T) {
	record := func(failed, status, more string) string {
		return separator + "\njobname t-1\njobnumber 7\ntaskid 1\ngranted_pe mpi\nmaxvmem 1M\nru_wallclock 61s\ncategory -l h_rt=60\n" +
			"failed " + failed + "\nexit_status " + status + "\n" + more
	}
	part := record("0", "0", "")
	for text, want := range map[string]grid.Ending{
		part:                                 grid.Unexplained, // the job's own record is not written yet
		part + record("37", "137", ""):       grid.TimeLimit,
		record("0", "0", "pe_taskid NONE\n"): grid.Exited,
	} {
		jobs, err := parseHistory(text, everything(none))
		require.NoError(t, err)
		require.Len(t, jobs, 1)
		assert.Equal(t, want, jobs[0].Ending, text)
	}
}

func TestALimitIsNamedOnlyWhenTheRecordShowsIt(t *testing.T) {
	for _, c := range []struct {
		category, ran, peak string
		want                grid.Ending
	}{
		{"-l h_rt=60,h_vmem=1G", "61s", "1.500GB", grid.TimeLimit}, // two slots
		{"-q a -l h_rt=0:1:0", "59", "1.000G", grid.TimeLimit},
		{"-l h_rt=600,s_rt=60", "120s", "1.000MB", grid.TimeLimit},
		{"-l h_rt=60,h_vmem=1G", "10s", "2.100GB", grid.OutOfMemory},
		{"-l h_vmem=1g", "10s", "1.900GB", grid.OutOfMemory},
		{"-l h_rt=60,h_vmem=1G", "61s", "2.100GB", grid.Signalled},
		{"-l h_rt=60,h_vmem=1G", "10s", "1.000GB", grid.Signalled},
		{"-l h_rt=INFINITY -soft -l h_vmem=1M", "61s", "2.100GB", grid.Signalled},
		{"NONE", "86401s", "2.100GB", grid.Signalled},
	} {
		ending, reason := record{"slots": "2", "category": c.category, "ru_wallclock": c.ran, "maxvmem": c.peak}.limitReached(limitSlack)
		assert.Equal(t, c.want, ending, "%+v", c)
		assert.Equal(t, c.want == grid.Signalled, strings.Contains(reason, "does not show"), reason)
	}
}

func TestANamePatternIsNarrow(t *testing.T) {
	assert.Equal(t, "r-7", namePattern([]string{"r-7", "r-7"}))
	assert.Equal(t, "r-[12][03]", namePattern([]string{"r-10", "r-23"}))
	assert.Equal(t, "r-[19]*", namePattern([]string{"r-9", "r-10"}))
	matched, err := path.Match(namePattern([]string{"r-10", "r-23"}), "r-11")
	require.NoError(t, err)
	assert.False(t, matched)
}

func TestRepliesHaveTheirOutcomes(t *testing.T) {
	for name, want := range map[string]grid.Outcome{
		"queue": grid.Refused, "resource": grid.Refused, "flag": grid.Refused, "space": grid.Uncertain,
		"array": grid.RefusedForNow, "limit": grid.RefusedForNow, "down": grid.RefusedForNow,
	} {
		said := recorded(t, "qsub-"+name+".txt")
		receipt := parseReply(command.Result{Stderr: said, Code: 1}, nil, 80000)
		assert.Equal(t, want, receipt.Outcome, name)
		assert.Contains(t, receipt.Message, strings.Split(said, "\n")[0])
		assert.Equal(t, name == "array", receipt.MaxCount == 75000, name)
	}
	for _, stdout := range []string{"7.1-2:1\n", "Welcome\n7.1-2:1\n", `Your job-array 7.1-2:1 ("t") has been submitted` + "\n"} {
		assert.Equal(t, grid.Receipt{Outcome: grid.Accepted, IDs: []string{"7.1", "7.2"}}, parseReply(command.Result{Stdout: stdout}, nil, 2))
	}
	for _, stdout := range []string{"", "7\n", "7.1-3:1\n", "7.1-2:1", "7.1-2:1\n8.1-2:1\n"} {
		assert.Equal(t, grid.Uncertain, parseReply(command.Result{Stdout: stdout}, nil, 2).Outcome, stdout)
	}
}

func TestALoneJobsIDMayLackItsRange(t *testing.T) {
	for _, stdout := range []string{"7\n", `Your job 7 ("t") has been submitted` + "\n", "Hours left:\n250\n7.1-1:1\n"} {
		assert.Equal(t, grid.Receipt{Outcome: grid.Accepted, IDs: []string{"7.1"}}, parseReply(command.Result{Stdout: stdout}, nil, 1))
	}
	assert.Equal(t, grid.Uncertain, parseReply(command.Result{Stdout: "250\n7\n"}, nil, 1).Outcome)
}

func TestOnlyUnknownWordsOfQsubAreAComplaint(t *testing.T) {
	for stderr, want := range map[string]bool{
		"the site wants a project": true, recorded(t, "qsub-queue.txt"): false, recorded(t, "qsub-down.txt"): false,
		"error: failed receiving gdi request": false, "ssh: connect to host head port 22: Network is unreachable": false,
	} {
		assert.Equal(t, want, parseReply(command.Result{Code: 1, Stderr: stderr}, nil, 1).Complained, stderr)
	}
	assert.False(t, parseReply(command.Result{Code: tryAgain, Stderr: "odd"}, nil, 1).Complained)
}

func TestARefusalIsSeenThroughASitesWords(t *testing.T) {
	queue, down, verifier := recorded(t, "qsub-queue.txt"), recorded(t, "qsub-down.txt"), recorded(t, "ocs/qsub-verifier.txt")
	const banner = "Hours left:\n250\n"
	for _, c := range []struct {
		reply command.Result
		count int
		want  grid.Receipt
	}{
		{command.Result{Stderr: queue}, 1, grid.Receipt{Outcome: grid.Refused}},
		{command.Result{Stdout: queue}, 1, grid.Receipt{Outcome: grid.Refused}},
		{command.Result{Stderr: down}, 1, grid.Receipt{Outcome: grid.RefusedForNow}},
		{command.Result{Stderr: recorded(t, "qsub-space.txt")}, 1, grid.Receipt{}},
		{command.Result{Stderr: verifier, Code: 1}, 1, grid.Receipt{Complained: true}},
		{command.Result{Stderr: verifier, Code: tryAgain}, 1, grid.Receipt{}},
		{command.Result{Stdout: banner, Stderr: queue}, 2, grid.Receipt{Outcome: grid.Refused}},
		// The number could be the ID of a lone job.
		{command.Result{Stdout: banner, Stderr: queue}, 1, grid.Receipt{Complained: true}},
		{command.Result{Stdout: banner, Stderr: "give a project", Code: 1}, 1, grid.Receipt{Complained: true}},
		{command.Result{Stdout: banner, Stderr: down}, 1, grid.Receipt{}},
		{command.Result{Stdout: "7.1-1:1\n", Stderr: queue}, 1, grid.Receipt{Outcome: grid.Accepted}},
		{command.Result{Stdout: "qmaster moves on Monday\n7\n"}, 1, grid.Receipt{Outcome: grid.Accepted}},
	} {
		got := parseReply(c.reply, nil, c.count)
		assert.Equal(t, c.want, grid.Receipt{Outcome: got.Outcome, Complained: got.Complained}, "%+v", c)
	}
}

func TestAWarningThatMadeAJobIsNoRefusal(t *testing.T) {
	const said = "Unable to run job: warning: usr's job is not allowed to run in any queue\n" +
		`Your job-array 7.1-2:1 ("t") has been submitted` + "\nExiting.\n"
	for _, code := range []int{0, 1, tryAgain} {
		assert.Equal(t, grid.Uncertain, parseReply(command.Result{Stderr: said, Code: code}, nil, 2).Outcome, code)
	}
}

func TestARefusalAfterAWarningIsAComplaint(t *testing.T) {
	const said = "Unable to run job: warning: usr's job is not allowed to run in any queue\nerror: no suitable queues\nExiting.\n"
	r := parseReply(command.Result{Stderr: said, Code: 1}, nil, 2)
	assert.True(t, r.Outcome == grid.Uncertain && r.Complained, "%+v", r)
}

func TestQdelGetsRangesAndMayFindJobsGone(t *testing.T) {
	var jobs []grid.Job
	for _, row := range [][2]string{{"8", "5"}, {"7", "4"}, {"7", "1-2"}, {"9", ""}} {
		ids, err := parseIDs("t", row[0], row[1])
		require.NoError(t, err)
		for _, id := range ids {
			jobs = append(jobs, grid.Job{JobID: id})
		}
	}
	assert.Equal(t, []string{"7.1-2", "7.4", "8.5", "9"}, qdelArgs(jobs))
	assert.True(t, onlyEnded(recorded(t, "qdel.txt")))
	assert.False(t, onlyEnded(recorded(t, "qdel.txt")+recorded(t, "qsub-down.txt")))
	assert.False(t, onlyEnded(""))
}
