package defaults

import "time"

// GridEngineClockSlack is how much shorter than its limit a job that was killed for time may look:
// the limit counts from before the script starts, and the record holds whole seconds.
const GridEngineClockSlack = 2 * time.Second
