package sge

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gridexec/gridexec/internal/testkit/lab"
)

// queues copies all.q for each case, with one setting changed.
const queues = `cd "$SGE_ROOT"
queue() { qconf -sq all.q | sed "s/^qname .*/qname $1/; s/^$2 .*/$2 $3/" >object && qconf -Aq object; }
qconf -sp smp | sed 's/^pe_name .*/pe_name threaded/' >object && qconf -Ap object
queue hard.q h_rt 12
queue soft.q s_rt 12
queue threaded.q pe_list threaded
queue quota.q seq_no 1
printf '{\nname two\nenabled TRUE\nlimit users {*} queues quota.q to slots=2\n}\n' >object && qconf -Arqs object
`

func TestTheLimitsOfQueues(t *testing.T) {
	t.Parallel()
	cell := lab.GridEngine(t)
	cell.Run(t, "sh", "-ec", queues)
	var cases sync.WaitGroup // they mostly wait, so all run at once however few cores there are
	for name, test := range map[string]func(run){
		"a task that meets its pack's h_rt runs again": func(r run) { runsAgainAlone(r, "--queue=hard.q") },
		"a task that meets its pack's s_rt runs again": func(r run) { runsAgainAlone(r, "--queue=soft.q", "--cpus=2") },
		"a pack shrinks to a quota":                    func(r run) { fourSucceed(r, "--queue=quota.q", "--pack=4", "--pack-slots=4") },
		"a pack shrinks to h_rt":                       func(r run) { fourSucceed(r, "--queue=hard.q", "--pack=2", "--time=12s") },
		"the environment is one that the queue offers": func(r run) { fourSucceed(r, "--queue=threaded.q", "--cpus=2") },
		"an impossible task is explained":              anImpossibleTaskIsExplained,
	} {
		cases.Go(func() { t.Run(name, func(t *testing.T) { test(newRun(t, cell)) }) })
	}
	cases.Wait()
}

func runsAgainAlone(r run, flags ...string) {
	p := r.batch(append(flags, "--pack=2"), r.task("first", "true"), r.task("cut", "[[ -e once ]] || { touch once; sleep 900; }"))
	p.Ends(0)
	assert.Equal(r, map[string]int{"first": 1, "cut": 2}, r.starts.Read(r))
}

func fourSucceed(r run, flags ...string) {
	r.batch(append(flags, "--fault-retries=0", "--kill-blocked=1s"),
		r.task("a", "true"), r.task("b", "true"), r.task("c", "true"), r.task("d", "true")).Ends(0)
	r.awaitNoJob()
}

func anImpossibleTaskIsExplained(r run) {
	p := r.batch([]string{"--queue=hard.q", "--time=1h", "--kill-blocked=3s"}, r.task("a", "true"))
	p.Ends(1)
	assert.Contains(r, p.Errors(), "its job can never start")
	assert.Equal(r, "blocked", p.Tasks()["a"].Cause)
	assert.Contains(r, p.Tasks()["a"].Detail, `(-l h_rt=3600) cannot run in queue "hard.q"`)
}
