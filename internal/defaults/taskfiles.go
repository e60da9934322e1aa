package defaults

// Task files.
const (
	// MaxLineBytes holds the largest task there can be, even with most of it escaped for JSON.
	MaxLineBytes = 4 << 20
	// MaxLines leaves room for a comment and a blank line beside each task, and stops an endless input of them.
	MaxLines = 4 * MaxTasks
	// HeaderLines is how far down a sheet's header is sought: well past the preamble that an instrument writes.
	HeaderLines = 200
	// ListedColumns is as many of a sheet's columns as anyone reads in an error.
	ListedColumns = 50
	// ListedSkips is enough skipped tasks to recognise which they are.
	ListedSkips = 3
)
