package pbs

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/command"
)

// FuzzPBS reads one text as the output of each command, and as submit arguments, one a line.
func FuzzPBS(f *testing.F) {
	for _, text := range []string{
		awkward, array("B") + sample("7[0].h", "job_state = X"), "8[].head1\n", "-lselect=1:ncpus=2+1,a='b,c'\n-hq\nshort@h\n-W umask=7",
		sample("7.h", "job_state = F", "Exit_status = 271", "resources_used.mem = 2gb", "Resource_List.mem = 1gb", "resources_used.cput = 1:02:03"),
	} {
		f.Add(text)
	}
	for _, name := range []string{"pbsnodes.txt", "queues.txt", "tracejob.txt"} {
		f.Add(recorded(f, name))
	}
	for record := range strings.SplitAfterSeq(recorded(f, "qstat-wrapped.txt"), "\n\n") {
		f.Add(record)
	}
	f.Fuzz(func(t *testing.T, text string) {
		jobs, err := parseJobs(text)
		if err == nil && text != "" {
			require.NotEmpty(t, jobs)
			_, err := parseJobs(strings.TrimRight(text, "\n") + "\n")
			require.Error(t, err, "a listing that ends inside a record")
		}
		for _, j := range jobs {
			if _, ok := parseID(j.ID); !ok || j.PeakMemory < 0 || j.CPU < 0 || j.Phase != grid.Ended && j.Ending != grid.Unexplained {
				t.Fatalf("the job %+v makes no sense", j)
			}
		}
		if selected, err := parseSelection(text); err == nil && text != "" {
			require.NotEmpty(t, selected)
		}
		if id, ok := parseID(text); ok {
			again, _ := parseID(id.String())
			require.Equal(t, id, again)
		}
		for _, user := range parseDeleters(text) {
			require.Contains(t, text, "deleted at request of "+user+"@")
		}
		for node := range parseNodesOut(text) {
			require.Contains(t, text, node)
		}
		queues := site{queues: parseSettings(text, "Queue: ")}
		for name := range queues.queues {
			require.GreaterOrEqual(t, queues.routableArray(queues.routesFrom(name), "user1", nil), int64(1))
		}
		words := text[:min(len(text), 200)] // matching a long complaint would take most of the time
		for _, result := range []command.Result{{Stdout: words}, {Stderr: words, Code: 1}} {
			receipt := parseReply(result, nil, 2)
			require.Equal(t, receipt.Outcome == grid.Accepted, len(receipt.IDs) == 2)
		}

		if given, err := parseSubmitArgs(strings.Split(text, "\n")); err == nil {
			again, err := parseSubmitArgs(given.words)
			require.NoError(t, err, "what is sent must itself be allowed")
			require.Equal(t, given.words, again.words)
			_, _ = new(scheduler).hardware(grid.Resources{CPUs: 2}, given) // may refuse, but must not panic
		}
	})
}
