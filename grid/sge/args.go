package sge

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/internal/lazy"
)

const (
	findsJobs  = "jobs are found by their name and index"
	keepsLog   = "the job's own input and output are set for it, and a task's output is kept in the work directory"
	needsReply = "qsub must submit the job's script and print its ID at once"
	needsBash  = "the job's script must be run as it is, by bash"
	hasOwnDir  = "a task has a directory of its own"
)

// forbidden gives the reason for each option of qsub that a user may not set.
var forbidden = map[string]string{
	"-N": findsJobs, "-t": findsJobs,
	"-o": keepsLog, "-e": keepsLog, "-i": keepsLog, "-j": keepsLog,
	"-sync": needsReply, "-now": needsReply, "-verify": needsReply, "-help": needsReply, "-terse": needsReply,
	"-S": needsBash, "-b": needsBash, "-C": needsBash, "-shell": needsBash,
	"-cwd": hasOwnDir, "-wd": hasOwnDir,
	"-V":     "a task gets the whole environment already, and -V would cut long values",
	"-clear": "it would drop the options by which jobs are found",
	"-@":     "the options in a file cannot be checked",
}

// valueCounts is the most values that an option takes, where that is not one.
var valueCounts = map[string]int{
	"-h": 0, "-hard": 0, "-soft": 0, "-notify": 0, "-pe": 2, "-binding": 2, "-mods": 3, "-adds": 3, "-clears": 2,
}

// memoryResources are those by which sites hand out memory. A user's request for one replaces ours.
var memoryResources = []string{"h_vmem", "s_vmem", "mem_free", "mf", "m_mem_free", "virtual_free", "vf", "h_data", "h_rss", "mem"}

// extras are a user's submit arguments.
type extras struct {
	words []string // all but -pe
	// given has the options and the hard resources that replace ours.
	given     map[string]bool
	pe, slots string
	// queues and gpus are the hard requests for those, such as "all.q" and "gpu=1".
	queues []string
	gpus   string
}

var (
	optionName = lazy.Regexp(`^-[A-Za-z@][A-Za-z_]*$`)
	slotRange  = lazy.Regexp(`^(?:([1-9]\d{0,8})(?:-\d*)?|-[1-9]\d*)$`)
	// gpuCount guesses at a site's name for GPUs, such as gpu, ngpus or gpu_card.
	gpuCount = lazy.Regexp(`^(?i:\w*gpus?(_?cards?)?)=[1-9]\d*$`)
)

// splitWords takes "-l h_rt=5" in one argument as two.
func splitWords(args []string) (words []string) {
	for _, arg := range args {
		if strings.HasPrefix(arg, "-") {
			words = append(words, strings.Fields(arg)...)
		} else {
			words = append(words, arg)
		}
	}
	return words
}

func parseExtras(args []string) (extras, error) {
	e, soft := extras{given: map[string]bool{}}, false
	for words := splitWords(args); len(words) > 0; {
		name := words[0]
		if !optionName().MatchString(name) {
			return e, fmt.Errorf("the submit argument %q is not an option of qsub or the value of one; write each as in \"-l name=value\"", name)
		}
		if why := forbidden[name]; why != "" {
			return e, fmt.Errorf("the submit argument %q cannot be used, since %s; remove it", name, why)
		}
		most, listed := valueCounts[name]
		if !listed {
			most = 1
		}
		n := 1
		for n <= most && n < len(words) && !optionName().MatchString(words[n]) {
			n++
		}
		option, values := words[:n], words[1:n]
		words = words[n:]
		switch {
		case name == "-pe":
			if n == 1 || n == 3 && !slotRange().MatchString(values[1]) {
				return e, fmt.Errorf("the submit argument %q needs a parallel environment, and may have a number of slots, as in \"-pe smp 4\"",
					strings.Join(option, " "))
			}
			e.pe, e.slots = values[0], strings.Join(values[1:], "")
			continue
		case name == "-w" && n == 2 && (values[0] == "v" || values[0] == "p"): // these only check the request
			return e, fmt.Errorf("the submit argument %q cannot be used, since %s; remove it", strings.Join(option, " "), needsReply)
		case name == "-soft" || name == "-hard":
			soft = name == "-soft"
		case soft && (name == "-l" || name == "-q"): // a wish replaces no demand
		case name == "-l":
			for request := range strings.SplitSeq(strings.Join(values, ""), ",") {
				resource, _, _ := strings.Cut(request, "=")
				e.given[resource] = true
				if gpuCount().MatchString(request) {
					e.gpus = request
				}
			}
		case name == "-q":
			e.given[name], e.queues = true, append(e.queues, strings.Split(strings.Join(values, ""), ",")...)
		default:
			e.given[name] = true
		}
		e.words = append(e.words, option...)
	}
	return e, nil
}

// Qmaster answers a name with other bytes as if the connection had failed.
var objectName = lazy.Regexp(`^[!-~]*$`)

func (s *scheduler) Check(r grid.Resources) error {
	if err := backend.CheckWithoutQOS(r, "Grid Engine", `a submit argument such as "-l arch=lx-amd64"`); err != nil {
		return err
	}
	e, err := parseExtras(r.SubmitArgs)
	switch {
	case err != nil:
		return err
	case r.GPUs > 0:
		return errors.New("each Grid Engine site has its own name for GPUs; find it with qconf -sc, " +
			"and ask with a submit argument such as \"-l gpu=1\" instead")
	case r.Nodes > 1 && e.slots == "":
		return errors.New("a number of nodes cannot be asked of Grid Engine; give a parallel environment that spreads slots " +
			"as you need, with a submit argument such as \"-pe mpi 32\"")
	case !objectName().MatchString(r.Queue + r.Account):
		return fmt.Errorf("the queue %q or the account %q holds a space or a character outside ASCII, which Grid Engine does not allow; remove it",
			r.Queue, r.Account)
	}
	return nil
}

// Replacing returns the submit argument that fixes the job's CPUs or its GPUs, if those are asked for.
func (s *scheduler) Replacing(r grid.Resources) string {
	switch e, _ := parseExtras(r.SubmitArgs); { // Check has passed them
	case r.CPUs > 0 && e.slots != "":
		return "-pe " + e.pe + " " + e.slots
	case r.GPUs > 0 && e.gpus != "":
		return "-l " + e.gpus
	}
	return ""
}

// slotCount is the least number that the job gets.
func (e extras) slotCount(r grid.Resources) int64 {
	if m := slotRange().FindStringSubmatch(e.slots); m != nil {
		n, _ := strconv.ParseInt(m[1], 10, 64) // a range with no start begins at 1
		return max(n, 1)
	}
	return int64(max(r.CPUs, 1)) * int64(max(r.Tasks, 1))
}

// plainPath is a path that qsub takes as it is. It reads ":" and "," as separators, and expands "$".
var plainPath = lazy.Regexp(`^[A-Za-z0-9_./%+= -]+$`)

// qsubArgs states even what is qsub's default, since a default request file may say otherwise.
// For the same reason a lone job is an array of one.
func qsubArgs(r grid.Request, e extras, mode grid.MemoryMode) []string {
	log := r.Log
	if !plainPath().MatchString(log) {
		log = "/dev/null" // the prologue opens it
	}
	args := []string{
		"-terse", "-N", backend.StrictJobName(r), "-v", tokenVariable + "=" + r.Token, "-t", "1-" + strconv.Itoa(r.Count),
		"-S", "/bin/bash", "-b", "n", "-C", "", "-now", "n", "-wd", "/", "-i", "/dev/null", "-o", log, "-j", "y", "-hard",
	}
	send := func(wanted bool, words ...string) {
		if wanted {
			args = append(args, words...)
		}
	}
	want, slots := r.Resources, e.slotCount(r.Resources)
	memory := want.Memory
	if mode == grid.MemoryPerCPU {
		memory = backend.DivideUp(memory, slots)
	}
	ownMemory := slices.ContainsFunc(memoryResources, func(name string) bool { return e.given[name] })
	send(!e.given["-r"], "-r", "n")
	send(!e.given["-m"], "-m", "n")
	send(e.pe != "" && e.slots == "", "-pe", e.pe, strconv.FormatInt(slots, 10))
	send(e.slots != "", "-pe", e.pe, e.slots)
	send(memory > 0 && mode != grid.MemoryUnsent && !ownMemory, "-l", fmt.Sprintf("h_vmem=%dM", backend.Megabytes(memory)))
	send(want.Time > 0 && !e.given["h_rt"], "-l", fmt.Sprintf("h_rt=%d", backend.DivideUp(int64(want.Time), int64(time.Second))))
	send(want.Queue != "" && !e.given["-q"], "-q", want.Queue)
	send(want.Account != "" && !e.given["-A"], "-A", want.Account)
	// With -w e, a job that no other host could run is refused, where it would wait for ever.
	avoid := backend.PlainHosts(r.Avoid)
	send(len(avoid) > 0 && !e.given["h"] && !e.given["hostname"] && !e.given["-w"], "-l", "h=!"+strings.Join(avoid, "&!"), "-w", "e")
	return append(args, e.words...)
}
