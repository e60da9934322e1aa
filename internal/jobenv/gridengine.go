package jobenv

import "slices"

// GridEngine returns shell patterns for the variables that Grid Engine sets in a job. Like Slurm's, they also match settings.
func GridEngine() []string {
	i := slices.IndexFunc(schedulers, func(s scheduler) bool { return s.inside[0] == "JOB_ID" })
	return slices.Concat(schedulers[i].perJob, devices)
}
