package defaults

import "time"

// The back ends.
const (
	// LocalKill leaves the wrapper one KillGrace to end its command and another to write the marker.
	LocalKill = 2 * KillGrace
	// LocalKeepEnded shows an ended job that nobody expects for a few polls, in case its submit has only just returned.
	LocalKeepEnded = 5 * time.Second
	// LocalMaxEnded bounds the memory spent on ended jobs when nobody lists them.
	LocalMaxEnded = 1 << 15
	// LocalExecWait lets a new process on a loaded machine show its command line, which takes microseconds of CPU.
	LocalExecWait = time.Second
	// PipeWait is how long a command's output may stay open, in a child of it, after the command has ended.
	PipeWait = 2 * time.Second
	// ProbeTimeout bounds a command that needs no server, and takes milliseconds unless it looks for one.
	ProbeTimeout = 2 * time.Second
	// MaxCommandOutput holds a listing of a million jobs.
	MaxCommandOutput = 128 << 20
	// MaxCommandMessage is more than anyone reads of a command's complaints.
	MaxCommandMessage = 64 << 10
	// MaxArgumentBytes is half of what Linux allows one argument, and holds thousands of job IDs.
	MaxArgumentBytes = 64 << 10
	// MaxArrayIndex is the highest that Slurm can be set to allow.
	MaxArrayIndex = 4_000_000
	// UnnamedLimitPatience is how long a limit that has no name may be blamed on the user's other jobs.
	UnnamedLimitPatience = 5 * time.Minute
	// HistoryDays is how far back a job is sought by name: longer than most sites let one run.
	HistoryDays = 30
)
