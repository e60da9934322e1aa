package defaults

import "time"

// The back ends' reading of why jobs wait.
const (
	// NodeStateTimeout bounds the question about nodes, since a finished listing waits for its answer.
	NodeStateTimeout = 30 * time.Second
	// MaxHostList is more nodes than any cluster has.
	MaxHostList = 1 << 20
	// NodesNamed keeps a diagnosis to one line.
	NodesNamed = 4
	// LocalSuspensionCheck is the least time between two looks at whether a local job is stopped.
	LocalSuspensionCheck = 500 * time.Millisecond
	// SbatchRetryPause is how long sbatch sleeps before it first repeats a request that a full controller refused.
	SbatchRetryPause = time.Second
)
