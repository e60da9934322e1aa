package defaults

import "time"

// The wrapper.
const (
	// LeftoverWait lets a process that ends just after the command, as in "> >(gzip)", finish its
	// file, and leaves most of a scheduler's grace for the marker.
	LeftoverWait = time.Second
	// SignalWait is how far a scheduler's signal to the wrapper may trail the one that ended the command.
	SignalWait = 200 * time.Millisecond
	// NoticeWait is how long a job stays for a notice that blocks: as long as any file call of the owner.
	NoticeWait = FileDeadline
	// MaxInlineScriptBytes is below the 128 KiB that Linux allows one argument.
	MaxInlineScriptBytes = 120 << 10
)
