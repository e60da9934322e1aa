package slurm

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/command"
)

// FuzzSlurm reads one text as the output of each command, and as submit arguments, one a line.
func FuzzSlurm(f *testing.F) {
	for _, name := range []string{"squeue", "squeue-old", "sacct", "sinfo", "config", "sbatch-submit-limit", "sbatch-down"} {
		for _, r := range releases {
			f.Add(r.recorded(f, name))
		}
	}
	f.Add("JOBID|STATE|~|NAME|~|\n5_1|FAILED|3:0|1|n[1-2]||short|2|None|~|/w/t-three.log|^|renamed|~|\n")
	f.Add("7;lab\n")
	f.Add("5_[3-4,6,9-15:2%2]")
	f.Add("n[1-3,7],r[1-2]g[08-10]")
	f.Add("CLUSTER: lab\nNODELIST|PARTITION|STATE|AVAIL_FEATURES|REASON\nn[1-2]|short|drained*|fast,big|bad disk\n")
	f.Add("-Hc2\n--mem\n4G\n--gres=nic:1\n--excl=n1\n-M\nlab")
	ids := []grid.JobID{{Token: "t-three"}, {Token: "t-cancelled", Index: 2}, {Token: "t-held", Index: 1}}
	f.Fuzz(func(t *testing.T, text string) {
		if jobs, err := listed(text, recordedMark, ids); err == nil {
			require.Contains(t, text, "JOBID|", "without a header there is no listing, not even an empty one")
			requireCoherent(t, jobs)
			_, err := listed(text[:strings.LastIndex(text, recordedMark)], recordedMark, ids)
			require.Error(t, err, "a listing that ends inside a row")
		}
		history, _ := parseHistory(joinAnswers([]string{text}), "", ids)
		requireCoherent(t, history)
		for _, j := range history {
			require.Contains(t, ids, grid.JobID{Token: j.Token, Index: j.Index})
		}
		if _, indices, err := parseID(text); err == nil && indices != nil {
			_, again, _ := parseID("5_[" + strings.Join(formatRanges(indices), ",") + "]")
			require.True(t, slices.Equal(indices, again))
		}
		if hosts := expandHosts(text); hosts != nil && text[0] != ',' {
			require.LessOrEqual(t, len(hosts), maxHostList)
			require.Equal(t, hosts[0], firstHost(text))
		}
		if nodes, err := parseNodes(text, ""); err != nil {
			require.Empty(t, nodes)
		}
		require.Positive(t, parseSite(text).maxCount)

		words := text[:min(len(text), 200)] // matching a long complaint would take most of the time
		for _, result := range []command.Result{{Stdout: words}, {Stderr: words, Code: 1}, {Stdout: "7\n", Stderr: words, Code: 1}} {
			requireSoundReply(t, result)
		}
		if _, err := parseSubmitArgs(strings.Split(text, "\n")); err == nil {
			for arg := range strings.SplitSeq(text, "\n") {
				require.False(t, strings.HasPrefix(arg, "-J") || strings.HasPrefix(arg, "--job") || strings.HasPrefix(arg, "--wrap"), arg)
			}
		}
	})
}

func requireSoundReply(t *testing.T, result command.Result) {
	r := parseReply(result, nil, 3)
	require.Equal(t, r.Outcome == grid.Accepted, len(r.IDs) == 3)
	require.Equal(t, r.Outcome == grid.Accepted, r.Message == "")
	require.Less(t, r.MaxCount, 3)
	said := result.Stdout + result.Stderr
	unexplained := (result.Code == 0 || result.Stdout != "") && !givingUp().MatchString(said)
	if mayExist := unexplained || idLine().MatchString(result.Stdout) || strings.Contains(said, "failed: Socket timed out"); mayExist {
		require.Contains(t, []grid.Outcome{grid.Accepted, grid.Uncertain}, r.Outcome)
		require.False(t, r.Complained)
	}
}

func requireCoherent(t *testing.T, jobs []grid.Job) {
	for _, j := range jobs {
		require.True(t, j.Phase == grid.Ended || j.Ending == grid.Unexplained, "%+v", j)
		require.True(t, j.Code == 0 || j.Ending == grid.Exited && j.Code > 0 && j.Code < 256, "%+v", j)
		require.True(t, j.Ending != grid.Exited || j.Code != 0 || strings.HasPrefix(j.State, "COMPLETED"), "%+v", j)
	}
}
