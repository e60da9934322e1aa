package pbs

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gridexec/gridexec/internal/testkit/standin"
)

const qsubOptions = "a:A:c:C:e:fhIj:J:k:l:m:M:N:o:p:P:q:r:R:S:u:v:VW:"

// request is what PBS keeps of a submit.
type request struct {
	queue, output, umask string
	rerunnable           bool
	resources            map[string]string
	ncpus, threads       int
	memoryKB             int64
	variables            []string
}

func requestOf(j *standin.Job) *request { return j.Data.(*request) }

// refusal is an answer of the server.
type refusal struct {
	code int
	text string
}

var (
	badValue      = &refusal{166, "Illegal attribute or resource value"}
	noDestination = &refusal{191, "Job rejected by all possible destinations"}

	legalValues = map[byte]*regexp.Regexp{
		'N': regexp.MustCompile(`^[\w+.-]{1,230}$`),
		'J': regexp.MustCompile(`^(\d+)-(\d+)(?::([1-9]\d*))?(%\d+)?$`),
		'j': regexp.MustCompile(`^(oe|eo|n)$`),
		'r': regexp.MustCompile(`^[yn]$`),
		'm': regexp.MustCompile(`^(n|[abej]+)$`),
		'l': regexp.MustCompile(`^\w+=`),
		'W': regexp.MustCompile(`^\w+=`),
	}
	sizeValue     = regexp.MustCompile(`^(\d+)([kmgt]?)b?$`)
	durationValue = regexp.MustCompile(`^(\d+:){0,2}\d+$`)
)

func (c *Cluster) qsub(call *standin.Call) int {
	flags, operands, ok := getopt(call, qsubOptions, call.Args)
	isCommand := slices.Contains(call.Args, "--")
	if !ok || len(operands) > 0 && !isCommand {
		return usage(call)
	}
	script := call.Stdin
	if isCommand {
		script = []byte("#!/bin/sh\n" + strings.Join(operands, " ") + "\n")
	}
	prefix, given := lastValues(flags)['C']
	if !given {
		prefix = cmp.Or(call.Getenv("PBS_DPREFIX"), "#PBS")
	}
	directed, _, ok := getopt(call, qsubOptions, directives(string(script), prefix))
	if !ok {
		return call.Fail(1, "qsub: directive error")
	}
	defaults, _, _ := getopt(call, qsubOptions, strings.Fields(c.options.DefaultArguments))
	flags = slices.Concat(defaults, directed, flags)
	values := lastValues(flags)
	indices := arrayIndices(values['J'])
	for _, o := range flags {
		if legal := legalValues[o.letter]; legal != nil && !legal.MatchString(o.value) || o.letter == 'J' && indices == nil {
			call.Fail(0, "qsub: illegal -%c value", o.letter)
			return usage(call)
		}
	}
	if indices != nil && values['r'] == "n" {
		return call.Fail(2, "qsub:  cannot submit non-rerunable Array Job")
	}
	queue, server, _ := strings.Cut(values['q'], "@")
	if server != "" && server != Server {
		return unreachable(call, server)
	}

	r := c.newRequest(call, flags, cmp.Or(queue, "workq"))
	no := cmp.Or(r.checkResources(), c.admit(call.State, r, max(len(indices), 1)))
	if no == noDestination && !isCommand { // after a script, qsub does not report it
		call.Printf("%s\n", wholeID(&standin.Job{Submission: &standin.Submission{Indices: indices}}))
		return 0
	}
	if no != nil {
		return call.Fail(no.code, "qsub: %s", no.text)
	}
	name := cmp.Or(values['N'], "STDIN")
	_, err := call.Submit(standin.Submission{
		Name: name, Indices: indices, Script: script, Limit: seconds(r.resources["walltime"]), Args: call.Args, Env: call.Env, Data: r,
	})
	if err != nil {
		return call.Fail(162, "qsub: System error: %v", err)
	}
	all := call.All()
	for _, j := range all[len(all)-max(len(indices), 1):] {
		if has(values, 'h') {
			j.Shown = "H"
		} else if r.queue == "route" {
			j.Shown = "Q"
		}
	}
	call.Printf("%s\n", wholeID(all[len(all)-1]))
	return 0
}

// directives returns the words of those that come before the script's first command.
func directives(script, prefix string) (words []string) {
	for line := range strings.Lines(script) {
		line = strings.TrimSpace(line)
		if rest, ok := strings.CutPrefix(line, prefix); ok && prefix != "" {
			words = append(words, strings.Fields(rest)...)
		} else if line != "" && line[0] != '#' {
			break
		}
	}
	return words
}

// arrayIndices is nil unless the range runs upwards.
func arrayIndices(spec string) (indices []int) {
	m := legalValues['J'].FindStringSubmatch(spec)
	if m == nil || number(m[1]) >= number(m[2]) {
		return nil
	}
	for i := number(m[1]); i <= number(m[2]); i += max(number(m[3]), 1) {
		indices = append(indices, i)
	}
	return indices
}

func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func seconds(clock string) (d time.Duration) {
	for part := range strings.SplitSeq(clock, ":") {
		d = 60*d + time.Duration(number(part))*time.Second
	}
	return d
}

func (c *Cluster) newRequest(call *standin.Call, flags []option, queue string) *request {
	r := &request{queue: queue, umask: "077", rerunnable: true, resources: map[string]string{}, variables: submitVariables(call)}
	for _, o := range flags {
		switch o.letter {
		case 'o':
			r.output = o.value
		case 'r':
			r.rerunnable = o.value == "y"
		case 'V':
			r.variables = append(r.variables, call.Env...)
		case 'v':
			r.variables = append(r.variables, strings.Split(o.value, ",")...)
		case 'W':
			if mask, ok := strings.CutPrefix(o.value, "umask="); ok {
				r.umask = fmt.Sprint(number(mask))
			}
		case 'l':
			for item := range strings.SplitSeq(o.value, ",") {
				name, value, _ := strings.Cut(item, "=")
				r.resources[name] = value
			}
		}
	}
	if c.options.Variable != "" {
		r.variables = append(r.variables, c.options.Variable)
	}
	return r
}

var chunkResources = []string{"ncpus", "mem", "vmem", "ngpus", "mpiprocs", "ompthreads", "host", "arch"}

// checkResources also adds up the CPUs and the memory.
func (r *request) checkResources() *refusal {
	spec, selects := r.resources["select"]
	for name, value := range r.resources {
		switch inChunk := slices.Contains(chunkResources, name); {
		case (inChunk || name == "nodes") && (selects || r.resources["place"] != ""):
			return &refusal{5, `"-lresource=" cannot be used with "select" or "place", resource is: ` + name}
		case inChunk:
			if no := r.add(1, name, value); no != nil {
				return no
			}
		case name == "walltime" || name == "cput":
			if !durationValue.MatchString(value) {
				return badValue
			}
		case name != "select" && name != "place" && name != "nodes":
			return &refusal{187, "Unknown resource Resource_List." + name}
		}
	}
	if selects {
		for chunk := range strings.SplitSeq(spec, "+") {
			if no := r.addChunk(strings.Split(chunk, ":")); no != nil {
				return no
			}
		}
	}
	r.ncpus = max(r.ncpus, 1)
	return nil
}

func (r *request) addChunk(items []string) *refusal {
	count := 1
	if !strings.Contains(items[0], "=") {
		if count, items = number(items[0]), items[1:]; count < 1 {
			return badValue
		}
	}
	for _, item := range items {
		name, value, _ := strings.Cut(item, "=")
		if no := r.add(count, name, value); no != nil {
			return no
		}
	}
	return nil
}

func (r *request) add(count int, name, value string) *refusal {
	switch name {
	case "mem", "vmem":
		m := sizeValue.FindStringSubmatch(strings.ToLower(value))
		if m == nil {
			return badValue
		}
		if name == "mem" {
			r.memoryKB += int64(count*number(m[1])) << (10 * strings.Index(" kmgt", m[2])) >> 10
		}
	case "ncpus", "ngpus", "mpiprocs", "ompthreads":
		if strconv.Itoa(number(value)) != value {
			return badValue
		}
		if name == "ncpus" {
			r.ncpus += count * number(value)
		}
		if name == "ompthreads" {
			r.threads = cmp.Or(r.threads, number(value))
		}
	case "host", "arch":
	default:
		return &refusal{187, "Unknown resource: " + name}
	}
	return nil
}

// admit passes a job on from the routing queue. One for which there is no room stays there, and is not tried again.
func (c *Cluster) admit(s *standin.State, r *request, count int) *refusal {
	if r.queue != "route" {
		return c.checkLimits(s, r, count)
	}
	r.queue = "short"
	switch no := c.checkLimits(s, r, count); {
	case no == nil:
	case strings.HasPrefix(no.text, "would exceed"):
		r.queue = "route"
	default:
		return noDestination
	}
	return nil
}

func (c *Cluster) checkLimits(s *standin.State, r *request, count int) *refusal {
	jobs, ncpus := count, count*r.ncpus
	for _, j := range s.All() {
		if j.Phase != standin.Ended && requestOf(j).queue == r.queue {
			jobs, ncpus = jobs+1, ncpus+requestOf(j).ncpus
		}
	}
	over := func(n, limit int) bool { return limit > 0 && n > limit }
	switch o, short := c.options, r.queue == "short"; {
	case r.queue != "workq" && r.queue != "idle" && !short:
		return &refusal{170, "Unknown queue"}
	case short && seconds(r.resources["walltime"]) > time.Hour:
		return &refusal{188, "Job violates queue and/or server resource limits"}
	case count > 1 && (over(count, o.MaxArraySize) || short && over(count, o.QueueArraySize)):
		return &refusal{3, "Array job exceeds server or queue size limit"}
	case over(jobs, o.MaxQueued):
		return &refusal{38, fmt.Sprintf("would exceed queue %s's per-user limit", r.queue)}
	case over(ncpus, o.MaxQueuedCPUs):
		return &refusal{39, "would exceed per-user limit on resource ncpus in queue " + r.queue}
	}
	return nil
}
