package executor

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/lazy"
)

// lastAmount ends a submit argument such as "-c2", "--gres=gpu:a100:2" or "-pe smp 2-8". Of a range it takes the least.
var lastAmount = lazy.Regexp(`(?:^-\w|[ =:])(\d+)(?:-\d*)?(?:,|$)`)

// checkSlots refuses a submit argument that leaves a pack too few CPUs or GPUs for its slots.
// Such an argument is sent as it is, where a task's own resources are multiplied.
func checkSlots(scheduler grid.Scheduler, task grid.Resources, slots int) error {
	r, knows := scheduler.(replacer)
	if !knows || slots <= 1 || task.Nodes > 1 || task.Tasks > 1 { // the last two get one slot
		return nil
	}
	check := func(what string, each grid.Resources) error {
		each.SubmitArgs = task.SubmitArgs
		argument, given, needed := r.Replacing(each), 1, slots*(each.CPUs+each.GPUs)
		if m := lastAmount().FindStringSubmatch(argument); m != nil {
			given, _ = strconv.Atoi(m[1])
		}
		growsWithGPUs := task.GPUs > 0 && strings.Contains(argument, "-per-gpu")
		if argument == "" || given >= needed || growsWithGPUs {
			return nil
		}
		return fmt.Errorf("a pack's %d slots need %d %s, but the submit argument %q sets fewer for the whole job; "+
			"remove it or raise it, or ask for one slot or automatic ones", slots, needed, what, argument)
	}
	if err := check("CPUs", grid.Resources{CPUs: max(task.CPUs, 1)}); err != nil {
		return err
	}
	return check("GPUs", grid.Resources{GPUs: max(task.GPUs, 1)})
}
