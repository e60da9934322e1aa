package defaults

import "time"

// Following symbolic links on a filesystem that may be stale or frozen.
const (
	// DetectDeadline is short, since the mount table gives a fair answer without following links.
	DetectDeadline = 2 * time.Second
	// MaxSymlinks is where Linux, too, takes a chain of links for a loop.
	MaxSymlinks = 40
)
