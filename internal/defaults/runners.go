package defaults

import "time"

// The shared owner and its callers.
const (
	// SharedIdle outlasts Snakemake's 10 s between sweeps, and a sweep of thousands of jobs.
	SharedIdle = 30 * time.Second
	// SharedHandover lets an owner that is leaving close its run before the next one gives up.
	SharedHandover = CloseTimeout + PluginHandover
	// SharedStarts bounds the owners that one call may lose in a row, as when that call crashes each.
	SharedStarts = 20
	// SharedPause spaces the tries to reach an owner that has gone.
	SharedPause = 50 * time.Millisecond
	// SharedRestart spaces the tries of a caller whose task is in a run that no owner can open.
	SharedRestart = 10 * time.Second
	// SlowSubmit is longer than a start or a cancel usually takes. Its caller then says that it waits.
	SlowSubmit = 15 * time.Second
	// FirstRelay is the pause between a waiting caller's looks at output. It doubles while there is none.
	FirstRelay = time.Second
	// SlowestRelay bounds that pause, and so what hundreds of silent tasks cost the filesystem.
	SlowestRelay = 10 * time.Second
	// MaxLabelBytes keeps an id readable in a table.
	MaxLabelBytes = 40
	// MaxCardBytes is far more than a host, a socket and a run's flags.
	MaxCardBytes = 64 << 10
)

// Snakemake.
const (
	// SnakemakeStatus is how long a status waits for an owner before it answers "running".
	SnakemakeStatus = 10 * time.Second
	// SnakemakeCancel is half the 2 s after which Snakemake kills its cancel command.
	SnakemakeCancel = time.Second
	// SnakemakeLatency lets a job's inputs outlast the longest default cache of NFS on its node.
	SnakemakeLatency = time.Minute
	// SnakemakeChecks is more status calls than fit in a second, so that Snakemake does not pace them.
	SnakemakeChecks = 1000
	// MaxJobscriptBytes holds the properties of a job with half a million inputs.
	MaxJobscriptBytes = 64 << 20
)
