package pbs

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/internal/lazy"
)

// The options of qsub that a user may give.
const (
	bareOptions  = "fhV"
	valueOptions = "aAclmMpPqrvW"
)

const needsReply = "qsub must submit the job's script and print its ID at once"

// forbidden says why not, for each group of options.
var forbidden = map[string]string{
	"NJ":    "a job's name and index are set for it",
	"oejkR": "the job's own output is set for it, and a task's output is kept in the work directory",
	"IXGz":  needsReply,
	"SC":    "the job's script needs bash, and holds no directives",
	"u":     "another user's jobs cannot be followed",
}

// forbiddenAttribute is one that -W could set in place of a forbidden option.
var forbiddenAttribute = lazy.Regexp(`(?i)(?:^|,)\s*(block|interactive|Job_Name|array_indices_submitted|` +
	`Output_Path|Error_Path|Join_Path|Keep_Files|Remove_Files|Shell_Path_List|User_List)\s*=`)

// listItem is one of the items between commas, which may hold quoted commas.
var listItem = lazy.Regexp(`(?:"[^"]*"|'[^']*'|[^,])+`)

// submitArgs is a user's arguments to qsub.
type submitArgs struct {
	words       []string          // all of them but select, which is merged with ours, and the throttle
	options     map[byte]string   // the last value of each
	resources   map[string]string // of -l
	throttle    string            // max_run_subjobs=N
	umask       bool
	siteJobWide bool // the site adds a resource for the whole job, so PBS refuses select
}

func parseSubmitArgs(args []string) (submitArgs, error) {
	given := submitArgs{options: map[byte]string{}, resources: map[string]string{}}
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if len(arg) < 2 || arg[0] != '-' || arg[1] == '-' {
			return given, fmt.Errorf("the submit argument %q is not an option of qsub; write each as -xVALUE, such as -lplace=excl", arg)
		}
		rest := strings.TrimLeft(arg[1:], bareOptions)
		for _, letter := range arg[1 : len(arg)-len(rest)] {
			given.words = append(given.words, "-"+string(letter))
		}
		if rest == "" {
			continue
		}
		letter, value := rest[0], strings.TrimSpace(rest[1:])
		if err := checkOption(arg, letter); err != nil {
			return given, err
		}
		if len(rest) == 1 && i+1 < len(args) {
			i++
			value = args[i]
		}
		if err := given.add(letter, value); err != nil {
			return given, fmt.Errorf("the submit argument %q %w", arg, err)
		}
	}
	return given, nil
}

func checkOption(arg string, letter byte) error {
	for letters, why := range forbidden {
		if strings.IndexByte(letters, letter) >= 0 {
			return fmt.Errorf("the submit argument %q sets -%c, but %s; remove it", arg, letter, why)
		}
	}
	if strings.IndexByte(valueOptions, letter) < 0 {
		return fmt.Errorf("the submit argument %q has an option that the qsub of PBS lacks; remove it", arg)
	}
	return nil
}

func (a *submitArgs) add(letter byte, value string) error {
	if value == "" {
		return errors.New("lacks its value; give one")
	}
	switch letter {
	case 'W':
		if m := forbiddenAttribute().FindStringSubmatch(value); m != nil {
			return fmt.Errorf("sets %s, but a job's name, array, output and waiting are set for it; remove it", m[1])
		}
		a.umask = a.umask || strings.Contains(value, "umask=")
		value = without(value, func(name, amount string) bool {
			if name == "max_run_subjobs" {
				a.throttle = name + "=" + amount
			}
			return name == "max_run_subjobs"
		})
	case 'l':
		value = without(value, func(name, amount string) bool {
			a.resources[name] = amount
			return name == "select"
		})
	}
	if value == "" {
		return nil
	}
	a.options[letter] = value
	a.words = append(a.words, "-"+string(letter), value)
	return nil
}

// without shows each item of a list such as "a=1,b=2" to take, and returns the list of those that it did not take.
func without(list string, take func(name, amount string) bool) string {
	return strings.Join(slices.DeleteFunc(listItem().FindAllString(list, -1), func(item string) bool {
		name, amount, _ := strings.Cut(item, "=")
		return take(strings.ToLower(strings.TrimSpace(name)), amount)
	}), ",")
}

func (a submitArgs) asks(resources ...string) bool {
	return slices.ContainsFunc(resources, func(name string) bool {
		_, given := a.resources[name]
		return given
	})
}

// destination is "queue", "queue@server", "@server" or empty.
func (a submitArgs) destination(r grid.Resources) string {
	if queue, given := a.options['q']; given {
		return queue
	}
	return r.Queue
}

var destinationPattern = lazy.Regexp(`^[^@\s]*(@[A-Za-z0-9][\w.:-]*)?$`)

func (s *scheduler) Check(r grid.Resources) error {
	if err := backend.CheckWithoutQOS(r, "PBS", "a submit argument such as -lselect=1:model=rome"); err != nil {
		return err
	}
	given, err := parseSubmitArgs(r.SubmitArgs)
	switch {
	case err != nil:
		return err
	case r.GPUType != "":
		return fmt.Errorf("PBS has no common name for a GPU's type, such as %q; give only a number, and the site's "+
			"own resource as a submit argument, such as -lselect=1:gpu_model=a100", r.GPUType)
	case r.Memory > 0 && s.memoryMode == grid.MemoryPerCPU:
		return errors.New("PBS cannot be asked for memory for each CPU; use the memory mode job or none")
	case r.Tasks > 0 && r.Tasks < r.Nodes:
		return fmt.Errorf("%d parallel processes cannot fill %d nodes; ask for more of them or fewer nodes", r.Tasks, r.Nodes)
	case !destinationPattern().MatchString(given.destination(r)):
		return fmt.Errorf("the queue %q is not one name; write QUEUE or QUEUE@SERVER", given.destination(r))
	}
	_, err = s.hardware(r, given)
	return err
}

// qsubArgs puts everything on the command line, where text needs no quoting and outranks the site's defaults.
func (s *scheduler) qsubArgs(r grid.Request, given submitArgs) []string {
	// Without -f, a background process could submit after qsub was killed. The script opens the
	// log itself: PBS would misread a colon in its path, and copy each element's output over it.
	// With any other host, or none, the node would copy the empty output there by scp.
	// "-k n" is the default of qsub, but a site may set another, which leaves a file in $HOME for each job.
	args := []string{"-f", "-N", backend.StrictJobName(r), "-S", "/bin/bash", "-j", "oe", "-o", "localhost:/dev/null", "-k", "n"}
	args = append(args, tokenArgs(r.Token)...)
	send := func(letter byte, value string) {
		if _, replaced := given.options[letter]; value != "" && !replaced {
			args = append(args, "-"+string(letter), value)
		}
	}
	if r.Count > 1 {
		args = append(args, "-J", fmt.Sprintf("0-%d", r.Count-1))
		send('r', "y") // an array must be rerunnable, whatever the site's default
	} else {
		send('r', "n")
	}
	want := r.Resources
	send('m', "n")
	send('q', want.Queue)
	send('A', want.Account)
	resources, _ := s.hardware(want, given) // checked before
	if want.Time > 0 && !given.asks("walltime", "min_walltime", "max_walltime") {
		seconds := backend.DivideUp(int64(want.Time), int64(time.Second))
		resources = append(resources, fmt.Sprintf("walltime=%02d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60))
	}
	for _, resource := range resources {
		args = append(args, "-l", resource)
	}
	args = append(args, given.words...)
	if r.Count > 1 && given.throttle != "" { // PBS refuses it for a single job
		args = append(args, "-W", given.throttle)
	}
	return args
}
