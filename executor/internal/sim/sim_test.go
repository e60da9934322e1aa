package sim_test

import (
	"flag"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/executor/internal/sim"
)

var (
	histories = flag.Uint64("histories", 0, "how many histories to play (default 10,000, or 1,000 with -short)")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history")
	addresses = regexp.MustCompile(`0x[0-9a-f]*`)
)

func transcript(o sim.Options) string {
	var text strings.Builder
	o.Transcript = &text
	_ = sim.Run(o) // the transcript ends with the error
	return text.String()
}

func TestEveryHistoryKeepsThePromises(t *testing.T) {
	count := *histories
	if count == 0 {
		if count = 10_000; testing.Short() {
			count = 1_000
		}
	}
	defer debug.SetGCPercent(debug.SetGCPercent(2000)) // a history keeps next to nothing
	var played atomic.Uint64
	var failed atomic.Bool
	var wg sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			for n := played.Add(1); n <= count && !failed.Load(); n = played.Add(1) {
				o := sim.Options{Seed: *firstSeed + n - 1}
				if err := sim.Run(o); err != nil && !failed.Swap(true) {
					t.Errorf("%s\n%v\nrepeat with -seed %d -histories 1", transcript(o), err, o.Seed)
				}
			}
		})
	}
	wg.Wait()
	t.Logf("played %d histories from seed %d", min(played.Load(), count), *firstSeed)
}

func TestTakingOutASafeguardBreaksAPromise(t *testing.T) {
	// Where a harm is rare, from only shortens the search.
	for safeguard, want := range map[sim.Safeguard]struct {
		harm string
		from uint64
	}{
		sim.Claim:       {harm: "never twice"},
		sim.TokenLookUp: {harm: "Cause:lost"},
		sim.Refresh:     {harm: "Cause:lost"},
		sim.Baton:       {harm: "never "},
		sim.ListingRule: {harm: "Cause:never-started", from: 13_053},
		sim.Fence:       {harm: "Detail:its job was running on"},
		sim.OutageRule:  {harm: "Detail:its job was running on", from: 1625},
	} {
		t.Run(string(safeguard), func(t *testing.T) {
			for seed := want.from; seed <= want.from+50_000; seed++ {
				if err := sim.Run(sim.Options{Seed: seed, Without: safeguard}); err != nil && strings.Contains(err.Error(), want.harm) {
					t.Logf("broken by seed %d: %.120v", seed, err)
					require.NoError(t, sim.Run(sim.Options{Seed: seed}), "it must be the safeguard that matters")
					return
				}
			}
			t.Fatal("the simulation is too weak to miss it")
		})
	}
}

func TestASeedAlwaysGivesTheSameHistory(t *testing.T) {
	for seed := range uint64(50) {
		withoutAddresses := func() string { return addresses.ReplaceAllString(transcript(sim.Options{Seed: seed}), "") }
		require.Equal(t, withoutAddresses(), withoutAddresses())
	}
}

func TestHistoriesReachEveryFaultAndVerdict(t *testing.T) {
	tally := map[string]int{}
	for seed := range uint64(1500) {
		require.NoError(t, sim.Run(sim.Options{Seed: seed, Tally: tally}), "seed %d", seed)
	}
	for _, what := range []string{
		"stale not-found", "marker cut short", "marker blocked for ever", "inbox jammed for ever", "lost notice", "frozen mount",
		"listing cut off", "uncertain submit", "controller down", "job requeued", "node dies", "job never runs its script",
		"owner killed", "deposed owner", "torn tail", "full disk", "cancel", "rerun", "replace",
		"verdict succeeded  marker", "verdict succeeded  notice", "verdict succeeded  scheduler", "verdict failed exit scheduler",
		"verdict cancelled  ", "verdict cancelled  scheduler",
		"verdict failed exit marker", "verdict failed signal marker", "verdict failed out-of-memory marker",
		"verdict failed missing-output marker", "verdict failed time-limit scheduler", "verdict failed node-failure scheduler",
		"verdict failed preempted scheduler", "verdict failed never-started scheduler", "verdict failed lost ",
		"job blocked for ever", "job blocked for a while", "job pending for ever", "job hangs before its script", "job waits for a frozen mount",
		"host unreachable for ever", "host unreachable for a while", "verdict failed blocked scheduler", "verdict failed unreachable scheduler",
		"pack's window closes", "one attempt of a pack is stopped", "files removed",
		"job waits for the controller", "node is lost before the first claim",
	} {
		assert.Positive(t, tally[what], what)
	}
}
