package defaults

import "time"

// The run-task command.
const (
	// MaxTaskFileBytes holds a million tasks, and stops an endless input before memory runs out.
	MaxTaskFileBytes = 256 << 20
	// MaxChangedSuccesses lets a few edited lines run again, and stops an edit that would repeat a whole batch.
	MaxChangedSuccesses = 10
	// FirstProgress keeps a short run quiet. The gap between progress lines doubles from here.
	FirstProgress = 5 * time.Second
	// SlowestProgress bounds that gap, since each line costs a pass over the tasks.
	SlowestProgress = time.Minute
	// Patience is how long a user is left to wait without being told why.
	Patience = 3 * time.Second
	// CancelHeadStart gets a cancel under way although Ctrl-C was pressed twice at once.
	CancelHeadStart = time.Second
	// LastOutput is how long what is still unprinted may delay the exit after a signal.
	LastOutput = 5 * time.Second
	// SummaryAlike is enough failures of one kind to show a pattern.
	SummaryAlike = 20
	// SummaryEntries keeps a summary within a terminal's scrollback.
	SummaryEntries = 100
	// SummaryLines usually reaches from an error message back to its context.
	SummaryLines = 5
	// SummaryTailBytes holds that many lines, in one read.
	SummaryTailBytes = 4096
	// SummaryReaders lets healthy reads get past a few stuck ones.
	SummaryReaders = 16
	// SummaryTimeout bounds all the reads of a summary together, since any of them may be stuck.
	SummaryTimeout = 10 * time.Second
	// RemoveTimeout bounds the removal of a run, which a frozen client can block.
	RemoveTimeout = 5 * time.Second
)
