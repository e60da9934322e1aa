package defaults

import "time"

// Progress, the summary, explain and the report.
const (
	// BarRefresh is as often as anything on the bar changes visibly.
	BarRefresh = time.Second
	// QuietProgress is how often a log repeats that nothing has changed, which shows that its writer lives.
	QuietProgress = 10 * time.Minute
	// RateSpan is the least time that a rate looks back over, since tasks end in bursts.
	RateSpan = time.Minute
	// RateResults is the least number of results that it looks back over, when there are that many.
	RateResults = 20
	// AskAfter is how long jobs must have run for a slip of the finger to be costly.
	AskAfter = time.Minute
	// AskFor is how long the question stands, so that a Ctrl-C an hour later is not taken for its answer.
	AskFor = 30 * time.Second
	// OwnerCheck is how often a reader that follows a run looks whether anyone still records it.
	OwnerCheck = 2 * time.Second
	// OwnerSilence is far more than BatonStill, since it compares two machines' clocks.
	OwnerSilence = 5 * time.Minute
	// SummaryReads is about as many error outputs as a slow filesystem gives within SummaryTimeout.
	SummaryReads = 3000
	// SummaryNames is enough of a group's tasks to show a pattern.
	SummaryNames = 8
	// SummaryRequests is how many different requests are compared one by one.
	SummaryRequests = 3
	// UsageWorthTelling is how long a task that asked for nothing must take to be worth a request.
	UsageWorthTelling = time.Minute
	// MemoryMargin and TimeMargin are added to the most that a task used. Time varies more from node to node.
	MemoryMargin, TimeMargin = 1.2, 1.5
	// ExplainLines is as much of a file as fits on a screen beside the rest.
	ExplainLines = 15
	// ExplainAttempts is how many of the latest attempts have their files read.
	ExplainAttempts = 10
)
