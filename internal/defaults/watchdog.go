package defaults

import "time"

// The watchdog.
const (
	// WatchdogChecks is how many ticks a limit is cut into, so that a kill is a twentieth late or so.
	WatchdogChecks = 20
	// WatchdogMaxTick keeps the watchdog under a thousandth of a core on a busy node.
	WatchdogMaxTick = 30 * time.Second
	// WatchdogMinTick bounds the cost of a small limit.
	WatchdogMinTick = time.Second
	// WatchdogStepTick replaces WatchdogMinTick as an attempt begins, to time a first step of a second.
	WatchdogStepTick = 100 * time.Millisecond
	// WatchdogAgeShare lets that tick grow to a fiftieth of the attempt's age, which is the error of a first step.
	WatchdogAgeShare = 50
	// WatchdogNap cuts a wait into parts, since a suspension shows only as one that ends late. Each
	// costs about half a millisecond.
	WatchdogNap = 5 * time.Second
	// WatchdogLate is how late a nap may end on a node that is only busy.
	WatchdogLate = 500 * time.Millisecond
	// WatchdogBeatTicks makes a heartbeat one write in two minutes at the longest tick.
	WatchdogBeatTicks = 4
	// WatchdogSearchTicks spaces the searches for a silent task's new processes at the longest tick.
	// They are dear on a node where its user starts many others.
	WatchdogSearchTicks = 5
	// WatchdogIdleShare calls a two-hundredth of a core no use of the CPU. A loop that starts
	// sleep once a second takes about a thousandth.
	WatchdogIdleShare = 200
	// WatchdogBytesPerMS counts reading and writing as CPU time, so that a transfer of over 64 kB/s is work.
	WatchdogBytesPerMS = 12_800
	// WatchdogFewBytes is about where grep, with the programs around it, gets cheaper than bash.
	WatchdogFewBytes = 4096
	// WatchdogChunkBytes bounds grep's memory, which is the job's, on a file without newlines.
	WatchdogChunkBytes = 8 << 20
	// WatchdogLineBytes is as much of an unfinished line as is read again.
	WatchdogLineBytes = 64 << 10
)
