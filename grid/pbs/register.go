package pbs

import (
	"strconv"
	"strings"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/backends"
)

// PBS comes before Grid Engine: it is known by a question that needs no server, and Grid Engine's could hang on it.
func init() {
	backends.Register(backends.Backend{Name: schedulerName, Rank: 30, New: New, After: after, Variables: variables, Questions: questions, History: historyQuestion})
}

const schedulerName = "pbs"

// Torque has the same variables.
var variables = backends.Variables{
	Inside:   []string{"PBS_JOBID"},
	PerJob:   []string{"PBS_*", "NCPUS", "ENVIRONMENT"},
	Settings: []string{"PBS_CONF_FILE", "PBS_DEFAULT", "PBS_SERVER", "PBS_EXEC", "PBS_HOME", "PBS_DPREFIX", "PBS_*_PORT"},
	CPUs:     "NCPUS",
	OfSlot:   slotVariables,
}

// slotVariables shares out the threads. PBS sets OMP_NUM_THREADS to NCPUS, whatever the submitter had,
// so any other value comes from a profile or a hook, and stays. So does one that the user chose with ompthreads.
func slotVariables(task grid.Resources) []string {
	if strings.Contains(strings.Join(task.SubmitArgs, " "), "ompthreads=") {
		return nil
	}
	return []string{"OMP_NUM_THREADS?NCPUS=" + strconv.Itoa(max(task.CPUs, 1))}
}

func after(id, _ string) []string { return []string{"-W", "depend=afterany:" + id} }

func questions(string) []backends.Question {
	return []backends.Question{
		{Label: "version", Argv: []string{"qsub", "--version"}},
		{Label: "settings", Argv: []string{"qstat", "-B", "-f"}, Keep: `^(Server:|max_\w+|default_queue|resources_(max|default))`},
		{Label: "queues", Argv: []string{"qstat", "-q"}},
	}
}

func historyQuestion(string) backends.History {
	return backends.History{
		Argv:    []string{"qstat", "-B", "-f"},
		Keep:    `^job_history_`,
		Enabled: "job_history_enable = True",
		Forgets: "PBS forgets a job as it ends, unless the site sets job_history_enable; without that:",
	}
}
