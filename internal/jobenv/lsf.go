package jobenv

import "slices"

// LSF returns shell patterns for the variables that LSF sets in a job. Like Slurm's, they also match settings.
func LSF() []string {
	i := slices.IndexFunc(schedulers, func(s scheduler) bool { return s.inside[0] == "LSB_JOBID" })
	return slices.Concat(schedulers[i].perJob, devices)
}
