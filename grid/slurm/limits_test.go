package slurm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/testkit/conformance"
	"github.com/gridexec/gridexec/internal/testkit/lab"
)

// shrinks follows MaxCount until an array fits, and requires that no refusal left a job.
func shrinks(t *testing.T, account, words string, fits int) {
	f := conformance.NewFixture(t, open(t))
	for count := 8 * fits; count > fits; {
		r := held(f.Request(count, ":\n"))
		r.Resources.Account = account
		receipt := f.Scheduler.Submit(t.Context(), r)
		if receipt.Outcome == grid.Uncertain { // sbatch was stopped too late to be sure
			count /= 2
			continue
		}
		require.Equal(t, grid.RefusedForNow, receipt.Outcome, receipt.Message)
		assert.Regexp(t, words, receipt.Message)
		require.Equal(t, count/2, receipt.MaxCount)
		count = receipt.MaxCount
	}
	r := held(f.Request(fits, ":\n"))
	r.Resources.Account = account
	ids := f.Submit(r)
	for id, j := range f.List(ids) {
		assert.True(t, id.Token == r.Token || j.Phase == grid.Ended, "%+v", j)
	}
}

func TestAnArrayOverASubmitLimitShrinksUntilItFits(t *testing.T) {
	l := lab.Slurm(t, lab.SlurmOptions{Accounting: true, Nodes: 1, Set: []string{
		"AccountingStorageEnforce=limits", "MaxJobCount=100",
	}})
	conformance.Setenv(t, l.Env()...)
	l.AddAccount(t, "root", "open")
	l.AddAccount(t, "root", "capped", "MaxSubmitJobs=5")
	t.Run("MaxSubmitJobs", func(t *testing.T) { shrinks(t, "capped", "AssocMaxSubmitJobLimit", 4) })
	t.Run("MaxJobCount", func(t *testing.T) { shrinks(t, "open", "sleeping and retrying", 60) })
}
