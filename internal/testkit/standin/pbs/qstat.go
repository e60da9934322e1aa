package pbs

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/gridexec/gridexec/internal/testkit/standin"
)

const noHistory = "PBS is not configured to maintain job history"

var operandPattern = regexp.MustCompile(`^(\d+)(\[(?:(\d+)(?:-(\d+)(?::(\d+))?)?)?\])?(?:\.([\w.-]+))?(?:@([\w.-]+))?$`)

// target is what a job identifier names.
type target struct {
	family   family // nil for an unknown job
	elements family // nil for the whole job
}

// find reports its own failures, and then returns an exit code.
func find(call *standin.Call, families []family, operand string) (t target, code int) {
	m := operandPattern.FindStringSubmatch(operand)
	if m == nil {
		return t, call.Fail(1, "%s: illegally formed job identifier: %s", call.Name, operand)
	}
	for _, server := range m[6:] {
		if server != "" && server != Server {
			return t, unreachable(call, server)
		}
	}
	for _, f := range families { // the latest holder of a number wins
		if f[0].Number == number(m[1]) && (f[0].Indices != nil) == (m[2] != "") {
			t.family = f
		}
	}
	if m[3] != "" {
		first, last, step := number(m[3]), max(number(m[3]), number(m[4])), max(number(m[5]), 1)
		t.elements = slices.DeleteFunc(slices.Clone(t.family), func(j *standin.Job) bool {
			return j.Index < first || j.Index > last || (j.Index-first)%step != 0
		})
		if len(t.elements) == 0 {
			return target{}, 0
		}
	}
	return t, 0
}

func (c *Cluster) qstat(call *standin.Call) int {
	options, operands, ok := getopt(call, "BEfqQtwx", call.Args)
	flags := lastValues(options)
	switch {
	case has(flags, 'q'): // only doctor asks, and does not read the answer
		return 0
	case !ok || !has(flags, 'f'):
		return usage(call)
	case has(flags, 'B'):
		return c.printServer(call)
	case has(flags, 'Q'):
		return c.printQueues(call)
	case has(flags, 'x') && !c.options.History:
		return call.Fail(0, "qstat: %s %s", noHistory, strings.Join(operands, ","))
	}
	families := c.families(call.State)
	if len(operands) == 0 {
		for _, f := range families {
			if has(flags, 'x') || !f.finished() {
				operands = append(operands, wholeID(f[0]))
			}
		}
	}
	records, code := c.collect(call, families, operands, flags)
	printFull(call, records, has(flags, 'w'))
	return code
}

func (c *Cluster) collect(call *standin.Call, families []family, operands []string, flags map[byte]string) (records []record, code int) {
	complain := func(ids string, finished bool) int {
		if finished {
			return call.Fail(35, "qstat: %s Job has finished, use -x or -H to obtain historical job information", ids)
		}
		return call.Fail(153, "qstat: Unknown Job Id %s", ids)
	}
	var missed []string
	var finished bool
	for _, operand := range operands {
		t, failed := find(call, families, operand)
		switch {
		case failed != 0:
			code = failed
			continue
		case t.family == nil || t.family.finished() && !has(flags, 'x'):
			if missed, finished = append(missed, operand), t.family != nil; !has(flags, 'E') {
				code = complain(operand, finished)
			}
			continue
		case t.elements == nil:
			records = append(records, c.wholeRecord(t.family))
			if has(flags, 't') && t.family[0].Indices != nil {
				t.elements = t.family
			}
		}
		array := t.family.arrayStatus()
		for _, j := range t.elements {
			records = append(records, c.elementRecord(j, array))
		}
	}
	if has(flags, 'E') && records == nil && missed != nil {
		code = complain(strings.Join(missed, ","), finished)
	}
	return records, code
}

func (c *Cluster) printServer(call *standin.Call) int {
	call.Printf("Server: %s\n    server_state = Active\n    default_queue = workq\n    max_array_size = %d\n", Server, c.options.MaxArraySize)
	if c.options.History {
		call.Printf("    job_history_enable = True\n")
	}
	call.Printf("    %s\n\n", c.options.Flavour)
	return 0
}

func (c *Cluster) printQueues(call *standin.Call) int {
	call.Printf("Queue: route\n    queue_type = Route\n    route_destinations = short\n\nQueue: short\n    queue_type = Execution\n")
	call.Printf("    resources_max.walltime = 01:00:00\n    enabled = True\n")
	if most := c.options.MaxQueued; most > 0 {
		call.Printf("    max_queued = [u:PBS_GENERIC=%d]\n", most)
	}
	if most := c.options.MaxQueuedCPUs; most > 0 {
		call.Printf("    max_queued_res.ncpus = [u:PBS_GENERIC=%d]\n", most)
	}
	if size := c.options.QueueArraySize; size > 0 {
		call.Printf("    max_array_size = %d\n", size)
	}
	call.Printf("\n")
	return 0
}

func printFull(call *standin.Call, records []record, wide bool) {
	for _, r := range records {
		call.Printf("Job Id: %s\n", r.id)
		for _, a := range r.attributes {
			line := "    " + a[0] + " = " + a[1]
			if wide {
				line = strings.ReplaceAll(line, "\n", `\n`)
			}
			for width := 79; len(line) > width && !wide; width = 71 {
				call.Printf("%s\n\t", line[:width])
				line = line[width:]
			}
			call.Printf("%s\n", line)
		}
		call.Printf("\n")
	}
}

func (c *Cluster) qselect(call *standin.Call) int {
	options, operands, ok := getopt(call, "N:q:u:x", call.Args)
	flags := lastValues(options)
	queue, server, _ := strings.Cut(flags['q'], "@")
	switch {
	case !ok || len(operands) > 0:
		return usage(call)
	case server != "" && server != Server:
		return unreachable(call, server)
	case has(flags, 'x') && !c.options.History:
		return call.Fail(0, "qselect: %s", noHistory)
	}
	for _, f := range c.families(call.State) {
		switch j := f[0]; {
		case f.finished() && !has(flags, 'x'), has(flags, 'u') && flags['u'] != c.user,
			has(flags, 'N') && flags['N'] != j.Name, queue != "" && queue != requestOf(j).queue:
		default:
			call.Printf("%s\n", wholeID(j))
		}
	}
	return 0
}

func (c *Cluster) qdel(call *standin.Call) (code int) {
	_, operands, ok := getopt(call, "", call.Args)
	if !ok || len(operands) == 0 {
		return usage(call)
	}
	families := c.families(call.State)
	for _, operand := range operands {
		t, failed := find(call, families, operand)
		doomed := t.elements
		if doomed == nil {
			doomed = t.family
		}
		switch {
		case failed != 0:
			code = failed
		case t.family == nil:
			code = call.Fail(153, "qdel: Unknown Job Id %s", operand)
		case t.family.finished():
			code = call.Fail(35, "qdel: Job has finished %s", operand)
		case len(doomed) == 1 && doomed.finished():
			code = call.Fail(55, "qdel: Request invalid for finished array subjob %s", operand)
		}
		c.deleters[operand] = cmp.Or(call.Getenv(Caller), c.user)
		for _, j := range doomed {
			call.Cancel(j)
		}
	}
	return code
}
