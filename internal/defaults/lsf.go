package defaults

// LSF.
const (
	// LSFMaxArray is LSF's own default, for a site that does not show its MAX_JOB_ARRAY_SIZE.
	LSFMaxArray = 1000
	// LSFRecentLogs is how many event logs bhist reads first: the previous one too, in case they have just been switched.
	LSFRecentLogs = 2
	// LSFDenials is how often in a row "User permission denied" is put down to a busy cluster, which says so too.
	LSFDenials = 3
)
