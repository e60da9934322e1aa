package sge

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/testkit/shim"
)

func printing(name string) string { return "cat '" + recordedPath(name) + "'; exit 0" }
func failing(text string) string  { return "echo '" + text + "' >&2; exit 1" }

// standIn answers for every command, so that no real one is reached.
func standIn(t *testing.T) shim.Dir {
	commands := []string{"qsub", "qstat", "qdel", "qacct", "qconf", "qalter"}
	d := shim.Install(t, t.TempDir(), commands...)
	t.Setenv("PATH", string(d)+":"+os.Getenv("PATH"))
	t.Setenv("SGE_ROOT", t.TempDir())
	t.Setenv("SGE_CELL", "")
	t.Setenv("HOME", t.TempDir())
	for _, name := range commands {
		d.Fault(t, name, "exit 0")
	}
	d.Fault(t, "qstat", printing("qstat-help.txt"))
	return d
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	for _, c := range []struct{ command, fault, words string }{
		{"qstat", "cat '" + recordedPath("qstat-no-cell.txt") + "' >&2; exit 1", "have no cell"},
		{"qstat", failing(`error: unable to read qmaster name: qmaster hostname in "act_qmaster" has zero length`), "have no cell"},
		{"qstat", failing("qstat: invalid option -- h"), "the qstat on PATH is not Grid Engine's"},
		{"qsub", "echo 'pbs_version = 22.05.11'; exit 0", "the qsub on PATH is not Grid Engine's"},
		{"qsub", failing("Version: 6.1.3"), "the qsub on PATH is not Grid Engine's"},
		{"qsub", failing("Unknown option: version\nUsage:\n    qsub [-a start_time]"), "the qsub on PATH is not Grid Engine's"},
	} {
		standIn(t).Fault(t, c.command, c.fault)
		_, err := New(t.Context(), grid.Options{})
		assert.ErrorContains(t, err, c.words)
		assert.NotErrorIs(t, err, exec.ErrNotFound)
	}
	t.Setenv("PATH", t.TempDir())
	_, err := New(t.Context(), grid.Options{})
	assert.ErrorIs(t, err, exec.ErrNotFound)
}

func TestJobsInErrorCostOneMoreCall(t *testing.T) {
	d := standIn(t)
	s := open(t)
	reasonOf := func(details string) (string, error) {
		d.Fault(t, "qstat", `if [[ $2 == -j ]]; then `+details+`; fi; `+printing("qstat.xml"))
		jobs, err := s.List(t.Context(), "t-", nil)
		for _, j := range jobs {
			if j.ID == "3.2" {
				return j.Reason, err
			}
		}
		return "", err
	}
	reason, err := reasonOf(printing("qstat-j.xml"))
	require.NoError(t, err)
	assert.Equal(t, `unable to find shell "/nope"`, reason)
	assert.Len(t, d.Calls(t, "qstat")[1:], 2)

	_, err = reasonOf(failing("error: commlib error: got select error (Connection refused)"))
	assert.Error(t, err, "the job must not be deleted before its reason is read")
	reason, err = reasonOf(failing("not for users"))
	require.NoError(t, err)
	assert.Contains(t, reason, "not for users")
}

func TestALateRecordIsNotTakenForNoAccounting(t *testing.T) {
	d := standIn(t)
	s := open(t)
	for said, want := range map[string]error{
		"error: job name t-1 not found":                              nil,
		"/cell/default/common/accounting: No such file or directory": nil,
		"/cell/default/common/accounting: Permission denied":         grid.ErrNoHistory,
	} {
		d.Fault(t, "qacct", failing(said))
		jobs, err := s.History(t.Context(), []grid.JobID{{Token: "t-1"}})
		assert.Empty(t, jobs)
		assert.Equal(t, want, err, said)
	}
}

func TestAParallelEnvironmentIsFoundOnce(t *testing.T) {
	d := standIn(t)
	s := open(t)
	d.Fault(t, "qsub", "echo 7.1-1:1; exit 0")
	r := grid.Request{Token: "t-1", Count: 1, Log: "/log", Resources: grid.Resources{CPUs: 2}}
	d.Fault(t, "qconf", failing("no parallel environment defined"))
	receipt := s.Submit(t.Context(), r)
	assert.Equal(t, grid.Refused, receipt.Outcome)
	assert.Contains(t, receipt.Message, "-pe smp")

	d.Fault(t, "qconf", `case $2 in '') echo abaqus smp threaded ;; smp) echo 'allocation_rule $fill_up' ;; *) echo 'allocation_rule $pe_slots' ;; esac; exit 0`)
	for range 2 {
		require.Equal(t, grid.Accepted, s.Submit(t.Context(), r).Outcome)
	}
	assert.Contains(t, d.Calls(t, "qsub")[2], "-pe threaded 2")
	assert.Len(t, d.Calls(t, "qconf"), 1+4+1)
}

func TestSyncIsSeenInADefaultRequestFile(t *testing.T) {
	home := t.TempDir()
	for text, want := range map[string]bool{"-cwd -sync yes\n": true, "# -sync y\n-sync n\n": false} {
		require.NoError(t, os.WriteFile(filepath.Join(home, ".sge_request"), []byte(text), 0o600))
		assert.Equal(t, want, syncByDefault([]string{"HOME=" + home, "SGE_ROOT=" + home}, ""), text)
		assert.Equal(t, want, syncByDefault([]string{"HOME=/nowhere", "SGE_ROOT=/nowhere"}, home), "in the submit directory: %s", text)
	}
}

func TestADefaultFileThatHidesJobsIsRefusedByName(t *testing.T) {
	standIn(t)
	site := filepath.Join(os.Getenv("SGE_ROOT"), "default", "common", "sge_qstat")
	require.NoError(t, os.MkdirAll(filepath.Dir(site), 0o700))
	for _, path := range []string{site, filepath.Join(os.Getenv("HOME"), ".sge_qstat")} {
		for text, option := range map[string]string{
			"-u * -q all.q\n": "-q", "-f\n\t-l arch=x": "-l", "-pe smp": "-pe", "-U me": "-U", "-qs u": "-qs", "-g c": "-g c",
			"# -q all.q\n-s z -f -u nobody -g d -ne # or -l a\n": "",
		} {
			require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
			if _, err := New(t.Context(), grid.Options{}); option == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, fmt.Sprintf("%q has the option %q", path, option))
				assert.ErrorIs(t, err, errors.ErrUnsupported, "or auto would run the tasks on the login node")
			}
		}
		require.NoError(t, os.Remove(path))
	}
}

// killedJob makes qacct print the record of job 7.1, killed by SIGKILL, with further fields that outrank its own.
func killedJob(fields ...string) string {
	own := []string{separator, "jobname t-1", "jobnumber 7", "taskid 1", "owner ann", "exit_status 137", "maxvmem 1000", "ru_wallclock 5", "failed 100"}
	return "printf '%s\\n' '" + strings.Join(append(own, fields...), "' '") + "'; exit 0"
}

func submitSeven(t *testing.T, d shim.Dir) grid.Scheduler {
	s := open(t)
	d.Fault(t, "qsub", `date +%s >"$here/submitted"; echo 7; exit 0`)
	r := grid.Request{Token: "t-1", Count: 1, Log: "/log", Resources: grid.Resources{Time: time.Minute, Memory: 1 << 20}}
	require.Equal(t, grid.Accepted, s.Submit(t.Context(), r).Outcome)
	return s
}

var seven = []grid.JobID{{ID: "7.1", Token: "t-1"}}

func TestTheRecordsOfDescendantsExplainAKill(t *testing.T) {
	d := standIn(t)
	s := submitSeven(t, d)
	for _, c := range []struct {
		fields    []string
		want      grid.Ending
		byOwnUser bool
	}{
		{nil, grid.Signalled, false},
		{[]string{"ru_wallclock 59"}, grid.Signalled, false},
		{[]string{"ru_wallclock 59", "deleted_by execd@n1"}, grid.TimeLimit, false},
		{[]string{"ru_wallclock 61"}, grid.TimeLimit, false},
		{[]string{"ru_wallclock 61", "exit_status 139"}, grid.Signalled, false},
		{[]string{"maxvmem 2000000"}, grid.OutOfMemory, false},
		{[]string{"category -l h_rss=1M", "maxrss 2000000"}, grid.OutOfMemory, false},
		{[]string{"failed 44 : execd enforced h_rt limit", "deleted_by NONE"}, grid.TimeLimit, false},
		{[]string{"failed 45 : execd enforced h_cpu limit"}, grid.TimeLimit, false},
		{[]string{"failed 46 : execd enforced h_vmem limit"}, grid.OutOfMemory, false},
		{[]string{"failed 47 : execd enforced h_rss limit"}, grid.OutOfMemory, false},
		{[]string{"ru_wallclock 61", "deleted_by ann@login"}, grid.Cancelled, true},
		{[]string{"deleted_by root@head"}, grid.Cancelled, false},
		{[]string{"deleted_by NONE"}, grid.Signalled, false},
	} {
		d.Fault(t, "qacct", killedJob(c.fields...))
		jobs, err := s.History(t.Context(), seven)
		require.NoError(t, err)
		require.Len(t, jobs, 1)
		assert.Equal(t, c.want, jobs[0].Ending, c.fields)
		assert.Equal(t, c.byOwnUser, jobs[0].ByOwnUser, c.fields)
	}
}

func TestAQueuesOwnLimitsExplainAKill(t *testing.T) {
	d := standIn(t)
	s := open(t)
	d.Fault(t, "qconf", failing("error: commlib error: got select error (Connection refused)"))
	d.Fault(t, "qacct", killedJob("qname a.q"))
	_, err := s.History(t.Context(), seven)
	require.Error(t, err, "a verdict must wait for the limits")

	d.Fault(t, "qconf", `printf 'qname a.q\nhostname %s\nh_rt INFINITY\n%s\n' hard 'h_rt 0:0:5' soft 's_rt 5' small 'h_vmem 999' long 's_rt 60'; exit 0`)
	for _, c := range []struct {
		fields []string
		want   grid.Ending
	}{
		{[]string{"hostname hard"}, grid.TimeLimit},
		{[]string{"hostname hard", "failed 37"}, grid.TimeLimit},
		{[]string{"hostname hard", "exit_status 140"}, grid.TimeLimit},
		{[]string{"hostname soft", "exit_status 138"}, grid.TimeLimit},
		{[]string{"hostname soft", "exit_status 138", "failed 0"}, grid.TimeLimit},
		{[]string{"hostname long", "exit_status 138", "failed 0", "category -l s_rt=5"}, grid.TimeLimit},
		{[]string{"hostname long", "exit_status 138", "failed 0", "granted_pe NONE"}, grid.Exited},
		{[]string{"hostname long"}, grid.Signalled},
		{[]string{"hostname small", "failed 37"}, grid.OutOfMemory},
	} {
		d.Fault(t, "qacct", killedJob(append(c.fields, "qname a.q")...))
		jobs, err := s.History(t.Context(), seven)
		require.NoError(t, err)
		assert.Equal(t, c.want, jobs[0].Ending, c.fields)
	}
	assert.Len(t, d.Calls(t, "qconf"), 2, "the answer is kept")
}

func TestARecordIsTheJobsOwnWhereItsPartsHaveNone(t *testing.T) {
	d := standIn(t)
	s := open(t)
	d.Fault(t, "qconf", `printf 'pe_name %s\ncontrol_slaves %s\naccounting_summary %s\n' "$2" "${2%-*}" "${2#*-}"; exit 0`)
	for name, want := range map[string]grid.Ending{"FALSE-FALSE": grid.Exited, "TRUE-TRUE": grid.Exited, "TRUE-FALSE": grid.Unexplained} {
		d.Fault(t, "qacct", killedJob("failed 0", "exit_status 143", "granted_pe "+name))
		jobs, err := s.History(t.Context(), seven)
		require.NoError(t, err)
		assert.Equal(t, want, jobs[0].Ending, name)
	}
}

func TestANewOwnerLearnsAJobsLimitFromTheListing(t *testing.T) {
	d := standIn(t)
	s := open(t)
	d.Fault(t, "qstat", `echo '<job_info><queue_info><job_list><JB_job_number>7</JB_job_number><JB_name>t-1</JB_name><state>r</state>
<tasks>1</tasks><hard_request name="h_rt">4</hard_request></job_list></queue_info></job_info>'; exit 0`)
	_, err := s.List(t.Context(), "t-", seven)
	require.NoError(t, err)
	d.Fault(t, "qacct", killedJob())
	jobs, err := s.History(t.Context(), seven)
	require.NoError(t, err)
	require.Len(t, jobs, 1)
	assert.Equal(t, grid.TimeLimit, jobs[0].Ending)
}

func TestARecordUnderAnotherNameNeedsMoreThanOurNumber(t *testing.T) {
	d := standIn(t)
	s := submitSeven(t, d)
	text, err := os.ReadFile(filepath.Join(string(d), "submitted"))
	require.NoError(t, err)
	seconds, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	require.NoError(t, err)
	submitted := time.Unix(seconds, 0).UTC()
	for evidence, want := range map[string]int{
		"qsub_time " + submitted.Add(time.Second).Format(time.ANSIC):    1,
		"qsub_time " + submitted.Add(time.Second).Format(time.DateTime): 1,
		"qsub_time " + submitted.Add(-time.Minute).Format(time.ANSIC):   0,
		"qsub_time " + submitted.Add(time.Hour).Format(time.ANSIC):      0,
		"submit_cmd_line qsub -terse -N t-1 -t 1-1":                     1,
		"submit_cmd_line qsub -terse -N t-10 -t 1-1":                    0,
	} {
		d.Fault(t, "qacct", killedJob("jobname other", evidence))
		jobs, err := s.History(t.Context(), seven)
		require.NoError(t, err)
		assert.Len(t, jobs, want, evidence)
	}
}
