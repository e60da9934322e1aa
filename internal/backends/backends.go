// Package backends is the table of schedulers. Each package under grid/ registers its own row, and
// executor/backends.go names the packages. No other code needs to know which schedulers there are.
package backends

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gridexec/gridexec/grid"
)

const (
	// Auto stands for the first scheduler that this machine has.
	Auto = "auto"
	// Local runs jobs on this machine. It is always there.
	Local = "local"
)

// Backend is what can be known of a scheduler without opening it.
type Backend struct {
	// Name is the value of --scheduler. Title, if set, explains a name that is an abbreviation.
	Name, Title string
	// Rank orders the back ends for Auto, lowest first.
	Rank int
	New  func(context.Context, grid.Options) (grid.Scheduler, error)
	// HasQOS says that it takes Resources.QOS and Resources.Constraint.
	HasQOS bool
	// TakesSbatchOptions says that its Resources.SubmitArgs are those of package sbatch.
	TakesSbatchOptions bool
	// SuspendsOnlyGroup says that it stops only the process group of a job's script.
	SuspendsOnlyGroup bool
	// LimitsAddressSpace says that Resources.Memory bounds virtual memory, of which each Go process reserves about 1 GB.
	LimitsAddressSpace bool
	Variables          Variables
	// After, if set, gives the submit arguments that hold a job until the one with this ID and number has ended, in whatever way.
	After func(id, number string) []string
	// Questions and History are what the doctor asks on behalf of a user.
	Questions func(user string) []Question
	History   func(user string) History
}

// Question is a command whose answer is shown in the scheduler's own words, which its administrators know.
type Question struct {
	Label string
	Argv  []string
	// Keep, if set, is a regular expression that selects the lines to show.
	Keep string
	// Optional says that many sites do not answer it.
	Optional bool
}

// History is how to learn whether the scheduler remembers jobs that have ended. By default it does if the command succeeds.
type History struct {
	Argv []string
	// Keep, if set, selects lines of the answer to show, and Enabled must then be one of them.
	Keep, Enabled string
	// Empty, if set, is in a complaint that only means "no such job".
	Empty string
	// Off, if set, is asked too. A line that it keeps shows that no new job is recorded, whatever older ones there are.
	Off Question
	// Forgets says when the scheduler forgets a job without a history, and AlsoCosts what else follows from that.
	Forgets, AlsoCosts string
}

var table []Backend

// Register adds a back end. It is called from that package's init function.
func Register(b Backend) {
	table = append(table, b)
	slices.SortFunc(table, func(a, b Backend) int { return cmp.Compare(a.Rank, b.Rank) })
}

// All lists the back ends in the order in which Auto tries them.
func All() []Backend { return table }

// Named returns the zero Backend for an unknown name.
func Named(name string) Backend {
	if i := slices.IndexFunc(table, func(b Backend) bool { return b.Name == name }); i >= 0 {
		return table[i]
	}
	return Backend{}
}

// Names lists what --scheduler takes.
func Names() []string {
	names := []string{Auto}
	for _, b := range table {
		names = append(names, b.Name)
	}
	return names
}

// Choices is Names for a user to read.
func Choices() string {
	names := []string{Auto}
	for _, b := range table {
		if b.Title == "" {
			names = append(names, b.Name)
		} else {
			names = append(names, b.Name+" ("+b.Title+")")
		}
	}
	return strings.Join(names, ", ")
}

// CheckName accepts Auto and the name of any back end.
func CheckName(name string) error {
	if !slices.Contains(Names(), name) {
		return fmt.Errorf("there is no scheduler %q; use one of %s", name, Choices())
	}
	return nil
}

// Measurer is a back end that knows a job's peak memory, in bytes, as soon as the job ends. It gives 0 for one that it does not know.
type Measurer interface {
	PeakOf(grid.JobID) int64
}
