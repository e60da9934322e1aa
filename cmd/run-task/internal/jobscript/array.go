package jobscript

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/internal/lazy"
)

// Array is the value of sbatch's --array.
type Array struct {
	// Line is where the script asks for it, or 0 if a variable or an argument does.
	Line int
	// Indexes are in order, and each is there once.
	Indexes []int
	// AtOnce is how many may run together, or 0 for any number.
	AtOnce int
}

var (
	arrayForm = lazy.Regexp(`^\[?([^%\[\]]+)\]?(?:%(\d{1,9}))?$`)
	indexes   = lazy.Regexp(`^(\d{1,9})(?:-(\d{1,9})(?::(\d{1,9}))?)?$`)
)

func parseArray(line int, text string) (*Array, error) {
	errForm := errors.New("write the indexes like 1-100, 1,5,7 or 0-90:10, with %4 at the end for four at a time")
	number := func(digits string, otherwise int) int {
		if n, err := strconv.Atoi(digits); err == nil {
			return n
		}
		return otherwise
	}
	whole := arrayForm().FindStringSubmatch(text)
	if whole == nil {
		return nil, errForm
	}
	a := &Array{Line: line, AtOnce: number(whole[2], 0)}
	for part := range strings.SplitSeq(whole[1], ",") {
		m := indexes().FindStringSubmatch(part)
		if m == nil {
			return nil, errForm
		}
		first := number(m[1], 0)
		last, step := number(m[2], first), number(m[3], 1)
		if last < first || step == 0 {
			return nil, errForm
		}
		if len(a.Indexes)+(last-first)/step >= defaults.MaxTasks {
			return nil, fmt.Errorf("that is more than %d tasks, which is the limit; split the array", defaults.MaxTasks)
		}
		for i := first; i <= last; i += step {
			a.Indexes = append(a.Indexes, i)
		}
	}
	slices.Sort(a.Indexes)
	a.Indexes = slices.Compact(a.Indexes)
	return a, nil
}
