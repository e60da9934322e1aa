package backends

import (
	"slices"
	"strconv"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/jobenv"
)

// Variables describes a scheduler's environment variables by shell patterns.
type Variables struct {
	// Inside names those that show a process to be in a job, if all are set.
	Inside []string
	// PerJob matches those that are set for each job, and Settings those among them that the user or the site sets.
	PerJob, Settings []string
	// CPUs names the one that holds the job's CPUs on its node.
	CPUs string
	// Host gives the scheduler's own name for the node, where that may not be the host name.
	Host string
	// OfSlot, if set, gives the further entries that show a task in one of a pack's several slots its own share, and not the whole job.
	// One of the form NAME?=VALUE holds only if the job has that variable.
	// NAME?OTHER=VALUE holds only if the job has the same number in both, and VALUE is lower.
	OfSlot func(task grid.Resources) []string
	// SubmitDefaults matches those that give the submit command its defaults. ChoosesCluster is
	// the exception, since it would send a job where the owner does not look for it.
	SubmitDefaults, ChoosesCluster []string
	// ChangesAnswers matches those that would filter or reformat what a query prints.
	ChangesAnswers []string
}

// devices name the GPUs and the scratch directory that any scheduler may give to one job.
var devices = []string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK", "TMPDIR"}

// OfAJob is the value of grid.Traits.JobVariables.
func (v Variables) OfAJob() []string { return slices.Concat(v.PerJob, devices) }

func (v Variables) showJob(env []string) bool {
	isUnset := func(name string) bool { return jobenv.Get(env, name) == "" }
	return len(v.Inside) > 0 && !slices.ContainsFunc(v.Inside, isUnset)
}

// InsideJob reports whether env was made in a job of any scheduler.
func InsideJob(env []string) bool {
	return slices.ContainsFunc(table, func(b Backend) bool { return b.Variables.showJob(env) })
}

// Scrub returns env without the variables of the job, of any scheduler, in which env was made.
// The user's and the site's settings stay. Outside a job nothing goes. It does not change env.
func Scrub(env []string) []string {
	kept := slices.Clone(env)
	for _, b := range table {
		if v := b.Variables; v.showJob(env) {
			kept = slices.DeleteFunc(kept, func(entry string) bool {
				return jobenv.Matches(entry, v.OfAJob()) && !jobenv.Matches(entry, v.Settings)
			})
		}
	}
	return kept
}

func isSubmitDefault(entry string) bool {
	return slices.ContainsFunc(table, func(b Backend) bool {
		return jobenv.Matches(entry, b.Variables.SubmitDefaults) && !jobenv.Matches(entry, b.Variables.ChoosesCluster)
	})
}

// SubmitDefaults returns the entries of env that give a submit command its defaults, such as an account.
func SubmitDefaults(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return !isSubmitDefault(entry) })
}

// WithSubmitDefaults returns env with these defaults in place of its own. It does not change env.
func WithSubmitDefaults(env, defaults []string) []string {
	return append(slices.DeleteFunc(slices.Clone(env), isSubmitDefault), SubmitDefaults(defaults)...)
}

// ForSlot gives all the entries for such a task. With the whole job's, it would start too many threads.
func (v Variables) ForSlot(task grid.Resources) (entries []string) {
	if v.CPUs != "" {
		entries = append(entries, v.CPUs+"="+strconv.Itoa(max(task.CPUs, 1)))
	}
	if v.OfSlot != nil {
		entries = append(entries, v.OfSlot(task)...)
	}
	return entries
}
