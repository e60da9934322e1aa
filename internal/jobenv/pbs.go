package jobenv

import "slices"

// PBS returns shell patterns for the variables that PBS sets in a job. Like Slurm's, they also match settings.
func PBS() []string {
	i := slices.IndexFunc(schedulers, func(s scheduler) bool { return s.inside[0] == "PBS_JOBID" })
	return slices.Concat(schedulers[i].perJob, devices)
}
