// Package defaults holds every duration and limit of the product, each with its reason.
package defaults

import "time"

// What users can set.
const (
	// QueueSize is below the submit limit of most sites, and fills a large share of one.
	QueueSize = 500
	// Poll is rare enough for administrators. Markers, not polls, end most tasks.
	Poll = 15 * time.Second
	// LocalPoll replaces Poll on local, where a listing costs nothing.
	LocalPoll = time.Second
	// CommandTimeout outlasts the 120 s for which sbatch retries by itself.
	CommandTimeout = 3 * time.Minute
	// MarkerTimeout is three times the longest default attribute cache of NFS.
	MarkerTimeout = 3 * time.Minute
	// FaultRetries gets a task past a few bad nodes, and stops at a fault that is really its own.
	FaultRetries = 3
)

// The owner's pace.
const (
	// InboxPoll costs two filesystem requests, and bounds the delay of a verdict.
	InboxPoll = time.Second
	// LoneInboxPoll is reached as a lone task ages, since nobody counts seconds on a task of hours.
	LoneInboxPoll = 10 * time.Second
	// RequestPoll is how long a cancel from another process may go unseen.
	RequestPoll = 2 * time.Second
	// Gather lets tasks that arrive one by one share an array.
	Gather = time.Second
	// Refill is how long free slots, if under a tenth of the queue, wait for others.
	Refill = 5 * time.Second
	// MaxBackOff bounds the wait between submits that are refused for now.
	MaxBackOff = 2 * time.Minute
	// RecordGrace lets a late marker, which knows more, overtake the scheduler's record.
	RecordGrace = 10 * time.Second
	// Sweep spaces the reads that find a marker whose notice is missing and whose job never ends.
	Sweep = 30 * time.Second
	// StuckSweep replaces Sweep while the inbox cannot be listed.
	StuckSweep = 200 * time.Millisecond
	// CancelTimeout covers Slurm's default KillWait of 30 s and the listings that confirm the end.
	CancelTimeout = time.Minute
	// CloseTimeout bounds the wait for a stuck journal or command when a run is closed.
	CloseTimeout = 10 * time.Second
	// FollowPoll is how often a reader looks for more of a journal or a log.
	FollowPoll = 250 * time.Millisecond
)

// The baton.
const (
	// BatonBeat costs one rename, and shows that the owner lives.
	BatonBeat = 10 * time.Second
	// BatonStill is six missed beats, after which a successor takes over.
	BatonStill = time.Minute
)

// The filesystem.
const (
	// FileDeadline is twice the 5 s tick for which a healthy CephFS can hold a read.
	FileDeadline = 10 * time.Second
	// MaxStuckCalls bounds the threads lost to a frozen mount, well below the process limit of a login node.
	MaxStuckCalls = 64
	// RefreshEntries bounds the names read by one refresh.
	RefreshEntries = 4096
	// RefreshListings bounds the listings that refreshes make in a second.
	RefreshListings = 10
	// VisibilityWait is how long a job waits to see the run's files: twice the longest default cache of NFS.
	VisibilityWait = 2 * time.Minute
	// KillGrace is the time between SIGTERM and SIGKILL where we, not a scheduler, end a command.
	KillGrace = 5 * time.Second
)

// Sizes.
const (
	// ShardSize keeps a directory of attempts within one refresh.
	ShardSize = 1000
	// MaxArray is within the default array limit of Slurm and of LSF.
	MaxArray = 1000
	// MaxTableBytes splits an array whose script, which goes to every element, would be large.
	MaxTableBytes = 256 << 10
	// MaxTaskBytes keeps one task, quoted at four bytes for one, under Slurm's script limit of 4 MB.
	MaxTaskBytes = 900 << 10
	// MaxWordBytes is what Linux allows for one argument or variable.
	MaxWordBytes = 128<<10 - 1
	// MaxMarkerBytes is more than the marker of a task that is all outputs.
	MaxMarkerBytes = 16 << 20
	// CommandBytes is as much of a command as a status shows.
	CommandBytes = 200
	// MaxNameBytes leaves room for a path as a task's name.
	MaxNameBytes = 4096
)
