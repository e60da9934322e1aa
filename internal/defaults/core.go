package defaults

import "time"

// The owner's decisions.
const (
	// PackReturns is how often in a row packs may leave a task unstarted before it gets a job of its own.
	// It is more than a few slow tasks or preemptions cause, and keeps attempts from growing with the square of a pack.
	PackReturns = 5
	// TickShare is the least pause between two ticks for each attempt that a tick looks at: about a hundred times its cost.
	TickShare = 10 * time.Microsecond
)
