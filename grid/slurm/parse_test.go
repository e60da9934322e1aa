package slurm

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/command"
	"github.com/gridexec/gridexec/internal/testkit/lab"
)

const recordedMark = "|~|"

// release is a version of Slurm whose output testdata/slurm/record has kept.
type release string

var releases = []release{"22.05", "26.05"}

func (r release) recorded(t testing.TB, name string) string {
	text, err := os.ReadFile(filepath.Join(lab.Root(), "testdata", "slurm", string(r), name+".txt"))
	require.NoError(t, err)
	return string(text)
}

// recorded is for a test to which the release makes no difference.
func recorded(t testing.TB, name string) string { return releases[0].recorded(t, name) }

func TestWhatEachReleasePrintsIsUnderstood(t *testing.T) {
	for _, r := range releases {
		for name, test := range map[string]func(*testing.T, release){
			"jobs": recordedJobs, "nodes": recordedNodes, "array limit": recordedArrayLimit, "replies of sbatch": repliesOfSbatch,
		} {
			t.Run(string(r)+" "+name, func(t *testing.T) { test(t, r) })
		}
	}
}

func listed(text, mark string, expected []grid.JobID) ([]grid.Job, error) {
	rows, err := parseListing(text, mark, "")
	if err != nil {
		return nil, err
	}
	elements, err := expand(rows, expected)
	return latest(elements, expected), err
}

type verdict struct {
	phase              grid.Phase
	ending             grid.Ending
	code               int
	inexact, restarted bool
}

func ended(ending grid.Ending) verdict { return verdict{phase: grid.Ended, ending: ending} }

func recordedJobs(t *testing.T, r release) {
	common := map[string]verdict{
		"t-running": {phase: grid.Running}, "t-held": {phase: grid.Pending}, "t-featured": {phase: grid.Pending},
		"t-requeued": {phase: grid.Pending, restarted: true},
		"t-ok":       ended(grid.Exited), "t-late": ended(grid.TimeLimit), "t-oom": ended(grid.OutOfMemory),
		"t-signal": ended(grid.Signalled), "t-unlaunched": ended(grid.Unexplained), "t-cancelled": ended(grid.Cancelled),
	}
	var ids []grid.JobID
	for _, token := range append(slices.Collect(maps.Keys(common)), "t-three", "t-high") {
		ids = append(ids, grid.JobID{Token: token})
	}
	check := func(jobs []grid.Job, err error, special map[string]verdict) {
		require.NoError(t, err)
		want, got := maps.Clone(common), map[string]verdict{}
		maps.Copy(want, special)
		for _, j := range jobs {
			if strings.HasPrefix(j.Token, "t-") {
				got[j.Token] = verdict{j.Phase, j.Ending, j.Code, j.CodeInexact, j.Restarted}
			}
		}
		assert.Equal(t, want, got)
	}
	jobs, err := listed(r.recorded(t, "squeue"), recordedMark, ids)
	check(jobs, err, map[string]verdict{
		"t-three": {grid.Ended, grid.Exited, 3, false, false}, "t-high": {grid.Ended, grid.Exited, 137, false, false},
	})
	jobs, err = listed(r.recorded(t, "squeue-old"), recordedMark, ids)
	check(jobs, err, map[string]verdict{
		"t-three": ended(grid.Unexplained), "t-high": ended(grid.Unexplained), "t-signal": ended(grid.Unexplained),
		"t-requeued": {phase: grid.Pending},
	})
	jobs, err = parseHistory(r.recorded(t, "sacct"), "", ids)
	high := map[release]verdict{"22.05": {grid.Ended, grid.Exited, 9, true, false}, "26.05": {grid.Ended, grid.Exited, 137, false, false}}
	check(jobs, err, map[string]verdict{"t-three": {grid.Ended, grid.Exited, 3, true, false}, "t-high": high[r]})
}

func recordedNodes(t *testing.T, r release) {
	sh := newShims(t)
	sh.set("sinfo", printing(r.recorded(t, "sinfo")))
	rows, err := parseListing(r.recorded(t, "squeue"), recordedMark, "")
	require.NoError(t, err)
	open(t).(*scheduler).explainWaits(t.Context(), "", rows, false)
	diagnoses := map[string]string{}
	for _, row := range rows {
		diagnoses[row.Token] = row.Diagnosis
	}
	assert.Contains(t, diagnoses["t-featured"], "with the features rare|fast are in service: node n2 is drained (bad disk)")
	assert.Empty(t, diagnoses["t-requeued"])
}

func recordedArrayLimit(t *testing.T, r release) {
	assert.Equal(t, site{name: "lab", maxCount: 1001}, parseSite(r.recorded(t, "config")))
}

func TestBothFormsOfAnExitStatusAreRead(t *testing.T) {
	for statuses, want := range map[string]verdict{
		"768 3:0": {phase: grid.Ended, ending: grid.Exited, code: 3}, "35072 137:0": {phase: grid.Ended, ending: grid.Exited, code: 137},
		"9 0:9": ended(grid.Signalled), "4021 0:53 3:": ended(grid.Unexplained),
	} {
		for status := range strings.FieldsSeq(statuses) {
			jobs, err := listed(strings.Replace(listing("7 FAILED t"), "FAILED|0|", "FAILED|"+status+"|", 1), nameMark, nil)
			require.NoError(t, err)
			assert.Equal(t, want, verdict{phase: jobs[0].Phase, ending: jobs[0].Ending, code: jobs[0].Code}, status)
		}
	}
}

func TestOnlyTheOwnUsersCancelIsCalledSo(t *testing.T) {
	me := os.Getuid()
	for record, want := range map[string]bool{
		fmt.Sprintf("CANCELLED by %d|0:0|1|None assigned", me):   true,
		fmt.Sprintf("CANCELLED by %d|0:0|1|n1", me):              me != 0, // a failed prolog reads so too
		fmt.Sprintf("CANCELLED by %d|0:0|1|None assigned", me+1): false,
		"CANCELLED|0:0|1|None assigned":                          false,
		"PREEMPTED|0:0|1|n1":                                     false,
	} {
		jobs, err := parseHistory("5_[0-3]|"+record+"|c|t|sbatch\n", "", []grid.JobID{{ID: "5_2", Token: "t", Index: 2}})
		require.NoError(t, err)
		require.Len(t, jobs, 1)
		assert.Equal(t, want, jobs[0].ByOwnUser, record)
	}
}

func TestTheArrayLimitIsTheLowestInTheConfiguration(t *testing.T) {
	assert.Equal(t, 50, parseSite("MaxArraySize = 1001\nSchedulerParameters = a,max_array_tasks=50\n").maxCount)
	assert.Equal(t, 1, parseSite("MaxArraySize = 0\n").maxCount)
}

func repliesOfSbatch(t *testing.T, of release) {
	const failed = "sbatch: error: Batch job submission failed: "
	file := func(name string) string { return of.recorded(t, "sbatch-"+name) }
	for _, c := range []struct {
		outcome  grid.Outcome
		maxCount int
		stderr   []string
	}{
		{grid.Refused, 0, []string{
			file("partition"), file("memory"), file("gres"), file("flag"), file("value"), file("cluster"), file("wall-limit"),
			"sbatch: error: name a project\n" + failed + "Unspecified error",
			"sbatch: error: use --mem-per-cpu\nsbatch: error: cli_filter plugin terminated with error",
			"sbatch: fatal: Invalid TRES for --tres-per-task: mem", "sbatch: error: Priority must be >= 0",
			"sbatch: error: a plugin's own words\nsbatch: error: Plugin stack post-option processing failed",
			"sbatch: error: --mem is not allowed here", failed + "Access/permission denied",
			"sbatch: error: two-factor authentication is required from March\n" + file("partition"),
			"sbatch: error: submissions disabled on Friday\n" + file("partition"),
			"sbatch: error: your allocation has timed out; renew it\n" + failed + "Unspecified error",
			"sbatch: error: your allocation has timed out\nsbatch: error: cli_filter plugin terminated with error",
		}},
		{grid.RefusedForNow, 0, []string{
			file("down"), failed + "Required partition not available (inactive or drain)",
			"sbatch: error: submissions disabled for an upgrade\n" + failed + "Unspecified error",
		}},
		{grid.RefusedForNow, 5, []string{
			file("array"), file("submit-limit"), policyLine, failed + "Resource temporarily unavailable",
			failed + "MaxJobCount limit reached",
		}},
		{grid.Uncertain, 0, []string{
			file("frozen"), "", "something new", failed + "Something new", failed + "Unspecified error",
			failed + "Invalid authentication credential", failed + "Unable to contact slurm controller (receive failure)",
			file("frozen") + file("down"), "sbatch: fatal: malloc: Cannot allocate memory",
			"sbatch: error: slurm_receive_msg: Zero Bytes were transmitted or received\n" + failed + "Unspecified error",
			"sbatch: error: a notice\n" + file("frozen"),
		}},
	} {
		for _, stderr := range c.stderr {
			r := parseReply(command.Result{Code: 1, Stderr: stderr}, nil, 10)
			assert.Equal(t, c.outcome, r.Outcome, stderr)
			assert.Equal(t, c.maxCount, r.MaxCount, stderr)
			first, _, _ := strings.Cut(stderr, "\n")
			assert.Contains(t, r.Message, first)
		}
	}
	for _, front := range []command.Result{{Stdout: file("partition")}, {Stderr: file("partition")}, {Stdout: file("partition"), Code: 1}} {
		r := parseReply(front, nil, 1)
		assert.Equal(t, grid.Refused, r.Outcome, front)
		assert.Contains(t, r.Message, "Invalid partition")
	}
	assert.Equal(t, grid.Uncertain, parseReply(command.Result{Stdout: file("frozen")}, nil, 1).Outcome)
	for _, stdout := range []string{"7\n", "7;other\n", "Budget: 12 hours\n7\nBye\n", "Submitted batch job 7 on cluster other\n"} {
		r := parseReply(command.Result{Stdout: stdout, Stderr: "sbatch: error: sleeping and retrying"}, nil, 2)
		assert.Equal(t, grid.Accepted, r.Outcome, stdout)
		assert.Equal(t, []string{"7_0", "7_1"}, r.IDs)
	}
	for _, result := range []command.Result{{}, {Stdout: "7"}, {Stdout: "7\n8\n"}, {Stdout: "7\n", Stderr: file("partition"), Code: 1}} {
		assert.Equal(t, grid.Uncertain, parseReply(result, nil, 1).Outcome, result)
	}
	assert.Equal(t, grid.Uncertain, parseReply(command.Result{Stderr: file("down")}, context.Canceled, 1).Outcome)
	assert.Equal(t, grid.RefusedForNow, parseReply(command.Result{}, command.ErrNotStarted, 1).Outcome)
}

func TestOnlyUnknownWordsOfSbatchAreAComplaint(t *testing.T) {
	const failed = "sbatch: error: Batch job submission failed: "
	for stderr, want := range map[string]bool{
		"the site wants a project": true, failed + "Unspecified error": true,
		recorded(t, "sbatch-frozen"): false, recorded(t, "sbatch-down"): false, recorded(t, "sbatch-partition"): false,
		failed + "Zero Bytes were transmitted or received": false, "sbatch: error: Munge encode failed": false,
	} {
		assert.Equal(t, want, parseReply(command.Result{Code: 1, Stderr: stderr}, nil, 1).Complained, stderr)
	}
	assert.False(t, parseReply(command.Result{Code: 1, Stdout: "7\n", Stderr: "odd"}, nil, 1).Complained, "it made a job")
	assert.False(t, parseReply(command.Result{Stderr: "odd"}, context.DeadlineExceeded, 1).Complained)
}

func TestARowWithNoIndexKeepsElementsAliveButEndsNone(t *testing.T) {
	expected := []grid.JobID{{ID: "5_0", Token: "t"}, {ID: "5_1", Token: "t", Index: 1}}
	for state, want := range map[string][]grid.Phase{
		"CANCELLED": {grid.Running}, "PENDING": {grid.Running, grid.Pending}, "LEVITATING": {grid.Running, grid.Unknown},
	} {
		jobs, err := listed(listing("5 "+state+" t", "5_0 RUNNING t"), nameMark, expected)
		require.NoError(t, err)
		require.Len(t, jobs, len(want), state)
		for i, j := range jobs {
			assert.Equal(t, expected[i], j.JobID)
			assert.Equal(t, want[i], j.Phase)
		}
	}
}

func TestHistoryIsTheLatestRunUnderTheRightToken(t *testing.T) {
	ids := []grid.JobID{{ID: "5_0", Token: "t"}, {ID: "5_1", Token: "t", Index: 1}, {ID: "5_2", Token: "t", Index: 2}, {ID: "6", Token: "u"}}
	jobs, err := parseHistory(`5_0|COMPLETED|0:0|20|n2|c|t
5_0|NODE_FAIL|0:0|10|n1|c|t
5_0|FAILED|1:0|99|n1|c|a later|holder
of the ID
5_1|TIMEOUT|0:0|10|n1|c|t
5_[1-3%2]|CANCELLED by 0|0:0|10|None assigned|c|t
5_[4,6,...]|PENDING|0:0|10|None assigned|c|t
6|PENDING|0:0|10|None assigned|c|allocation
`, "", ids)
	require.NoError(t, err)
	var got []verdict
	for _, j := range jobs {
		got = append(got, verdict{phase: j.Phase, ending: j.Ending, restarted: j.Restarted})
	}
	assert.Equal(t, []verdict{{phase: grid.Ended, ending: grid.Exited, restarted: true}, ended(grid.TimeLimit), ended(grid.Cancelled)}, got)
}

func TestAnyNameSurvivesAListingAndAnyCutWithinARowIsSeen(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(rapid.StringMatching(`(\||\n|t-1|JOBID\||5\|FAILED|.){0,8}`), 1, 5).Draw(t, "names")
		var lines []string
		ends := map[int]bool{len(listing()): true}
		for i, name := range names {
			lines = append(lines, fmt.Sprintf("%d RUNNING %s", i+1, name))
			ends[len(listing(lines...))] = true
		}
		text := listing(lines...)
		rows, err := parseListing(text, nameMark, "")
		require.NoError(t, err)
		require.Len(t, rows, len(names))
		for i, r := range rows {
			assert.Equal(t, names[i], r.Token)
		}
		cut := rapid.IntRange(0, len(text)).Draw(t, "cut")
		_, err = parseListing(text[:cut], nameMark, "")
		assert.Equal(t, ends[cut], err == nil)
	})
}

func TestScancelIsGivenExactlyTheChosenElements(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		chosen := rapid.SliceOfNDistinct(rapid.IntRange(0, 40), 1, -1, rapid.ID).Draw(t, "chosen")
		var jobs []grid.Job
		for _, i := range chosen {
			jobs = append(jobs, grid.Job{JobID: grid.JobID{ID: elementID("5", i), Index: i}})
		}
		args := scancelArgs(jobs)
		require.Len(t, args, 1)
		_, indices, err := parseID(args[0])
		require.NoError(t, err)
		assert.ElementsMatch(t, chosen, indices)
	})
}
