package defaults

import "time"

// A pack.
const (
	// FirstCancelLook is the age at which an attempt first looks for a cancel, so that a short one never does.
	FirstCancelLook = 2 * time.Second
	// SlowestCancelLook bounds the gap between those looks, each of which is a request or two.
	SlowestCancelLook = 9 * time.Second
	// FirstDirsAhead is how many directories a lane's first mkdir makes: few, since its tasks may be long.
	FirstDirsAhead = 16
	// MostDirsAhead makes mkdir's cost for each task negligible, and bounds what a killed lane leaves empty.
	MostDirsAhead = 64
)
