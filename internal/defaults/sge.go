package defaults

import "time"

// Grid Engine.
const (
	// GridEngineClockSlack is how much shorter than its limit a job that was killed for time may look:
	// the limit counts from before the script starts, and the record holds whole seconds.
	GridEngineClockSlack = 2 * time.Second
	// GridEngineSyncWait is ample for a submit, after which a qsub that waits for its job's end is killed.
	GridEngineSyncWait = 5 * time.Second
)
