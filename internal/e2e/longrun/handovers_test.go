package longrun_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/internal/testkit/counted"
	"github.com/gridexec/gridexec/internal/testkit/e2e"
	"github.com/gridexec/gridexec/internal/testkit/lab"
	"github.com/gridexec/gridexec/internal/testkit/standin/lsf"
	"github.com/gridexec/gridexec/internal/testkit/standin/pbs"
)

var work = flag.Duration("work", 40*time.Second, "how long the tasks of TestManyHandoversInAFullQueue take in all, such as 10m")

// The user may have six jobs, and the tasks would take them all. Only one account may be charged.
func TestManyHandoversInAFullQueue(t *testing.T) {
	t.Parallel()
	const atOnce, each = 4, 20 * time.Second
	cluster := lab.Slurm(t, lab.SlurmOptions{Nodes: 2, Accounting: true, Set: []string{"AccountingStorageEnforce=associations,limits"}})
	cluster.AddAccount(t, lab.AccountedUser, "closed", "MaxSubmitJobs=0")
	cluster.AddAccount(t, lab.AccountedUser, "open", fmt.Sprint("MaxSubmitJobs=", atOnce+2))
	l := newLogin(t, cluster)
	l.Prefix = []string{"setpriv", "--reuid=" + lab.AccountedUser, "--regid=nogroup", "--clear-groups"}
	starts, want := e2e.Starts(l.path("starts")), map[string]int{}
	var tasks strings.Builder
	for i := range atOnce * int(*work/each) {
		name := fmt.Sprint("t", i)
		fmt.Fprintf(&tasks, "%s; sleep %.0f\n", starts.Count(name), each.Seconds())
		want[name] = 1
	}
	l.write("tasks", tasks.String())
	began := time.Now()
	l.detachToJob(0, "--owner-time=2m", "--account=open")
	for len(l.jobs("pending,running,completing")) > 0 {
		require.Empty(t, l.processesOutsideJobs())
		time.Sleep(time.Second)
	}
	t.Logf("%d tasks in %v, under %d owners:\n%s\n%s", len(want), time.Since(began).Round(time.Second), len(tookOver.FindAllString(l.read("run/owner.log"), -1)),
		l.read("run/owner.log"), cluster.Run(t, "sacct", "-a", "-X", "-o", "JobID,JobName%30,Account,State,Start,End", "--starttime=now-1day", "--timelimit-min=2", "--timelimit-max=2"))
	assert.Regexp(t, fmt.Sprintf(`^0 %d tasks: %[1]d succeeded`, len(want)), l.read("ends"))
	assert.Equal(t, want, starts.Read(t))
}

// The PBS stand-in ignores a dependency, so its successor starts early. The LSF stand-in never meets one, so its successor is replaced.
func TestAHandoverOnTheOtherSchedulers(t *testing.T) {
	counted.Parallel(t)
	for name, start := range map[string]func(*testing.T) []string{
		"sge":      func(t *testing.T) []string { return lab.GridEngine(t).Env() },
		"htcondor": func(t *testing.T) []string { return lab.HTCondor(t).Env() },
		"lsf":      func(t *testing.T) []string { return lsf.Start(t, lsf.Options{}).Env() },
		"pbs":      func(t *testing.T) []string { return pbs.Start(t, pbs.Options{}).Env() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			login{User: e2e.User{Dir: t.TempDir(), Env: start(t)}, t: t}.handsOverOn(name)
		})
	}
}

func TestAHandoverOnARealOpenPBS(t *testing.T) {
	t.Parallel()
	server := lab.PBS(t, false)
	login{User: e2e.User{Dir: server.Home(), Env: server.Env(), Prefix: server.AsUser()}, t: t}.handsOverOn("pbs")
}

func (l login) handsOverOn(scheduler string) {
	t := l.t
	l.write("tasks", gated)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(l.read("run/owner.log"))
		}
	})
	l.Env = append(l.Env, "TOOL=loaded")
	l.detachToJob(0, "--scheduler="+scheduler, "--owner-time=1m", "--queue-size=1")
	wait := l.Start(t, "wait", "--workdir=run")
	e2e.Await(t, "the second owner", func() bool { return len(tookOver.FindAllString(l.read("run/owner.log"), -1)) > 1 })
	l.write("go", "")
	wait.Ends(0)
	e2e.Await(t, "--on-end", func() bool { return l.read("ends") != "" })
	assert.Regexp(t, `^0 2 tasks: 2 succeeded`, l.read("ends"))
	assert.Equal(t, "a\nb loaded\n", l.read("starts"))
	assert.NotContains(t, l.read("run/owner.log"), "could not be cancelled")
}
