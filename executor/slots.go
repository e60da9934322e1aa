package executor

import (
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/lazy"
)

// lastAmount ends a submit argument such as "-c2", "--gres=gpu:a100:2" or "-pe smp 2-8". Of a range it takes the least.
var lastAmount = lazy.Regexp(`(?:^-\w|[ =:])(\d+)(?:-\d*)?(?:,|$)`)

// slotCheck warns a run, once, of a submit argument that leaves a pack too few CPUs or GPUs for its slots.
// Such an argument is sent as it is, where a task's own resources are multiplied. It is no error, since small tasks may share a GPU.
type slotCheck struct {
	count  int
	log    hclog.Logger
	warned sync.Once
}

func (c *slotCheck) warnIfStarved(scheduler grid.Scheduler, task grid.Resources) {
	r, knows := scheduler.(replacer)
	if !knows || c.count <= 1 || task.Nodes > 1 || task.Tasks > 1 { // the last two get one slot
		return
	}
	check := func(what string, each grid.Resources) {
		each.SubmitArgs = task.SubmitArgs
		argument, given, needed := r.Replacing(each), 1, c.count*(each.CPUs+each.GPUs)
		if m := lastAmount().FindStringSubmatch(argument); m != nil {
			given, _ = strconv.Atoi(m[1])
		}
		growsWithGPUs := task.GPUs > 0 && strings.Contains(argument, "-per-gpu")
		if argument == "" || given >= needed || growsWithGPUs {
			return
		}
		c.warned.Do(func() {
			c.log.Warn(fmt.Sprintf("a pack's %d slots need %d %s, but the submit argument %q sets fewer for the whole job, so its tasks share them; "+
				"raise it, or ask for one slot", c.count, needed, what, argument))
		})
	}
	check("CPUs", grid.Resources{CPUs: max(task.CPUs, 1)})
	check("GPUs", grid.Resources{GPUs: max(task.GPUs, 1)})
}
