// Package pbs is a stand-in for the commands of OpenPBS and PBS Professional, and for as much
// of Torque as it takes to recognise it. It follows the recordings in testdata/pbs, and knows only
// the forms of qstat, qselect and qdel that the back end uses.
package pbs

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/internal/jobenv"
	"github.com/gridexec/gridexec/internal/testkit/standin"
)

// Flavour is what the commands print for --version.
type Flavour string

// The flavours.
const (
	OpenPBS      Flavour = "pbs_version = 23.06.06"
	OpenPBS20    Flavour = "pbs_version = 20.0.1" // has no exit statuses for limits
	Professional Flavour = "pbs_version = 2022.1.3.20230614134139"
	Torque       Flavour = "Version: 6.1.3\nCommit: 0123456789abcdef"
)

// Server is the name of the only server, whose queues are workq, short, idle, which is not started, and route,
// which leads to short. Its nodes are node01 and node02, which is offline.
const Server = "head1"

// Options shapes a cluster.
type Options struct {
	standin.Options
	// Flavour defaults to OpenPBS.
	Flavour Flavour
	// History is job_history_enable.
	History bool
	// MaxArraySize is the server's, and defaults to 10000. QueueArraySize is that of the queue short.
	MaxArraySize, QueueArraySize int
	// MaxQueued and MaxQueuedCPUs limit the user's jobs that have not ended, unless they are zero.
	MaxQueued, MaxQueuedCPUs int
	// DefaultArguments is default_qsub_arguments.
	DefaultArguments string
	// Profile is what the user's login shell runs before each job.
	Profile string
	// ServerHost says that the commands run where the server's log is.
	ServerHost bool
	// Unconfigured leaves the commands without a pbs.conf.
	Unconfigured bool
	// Variable is added to every job's Variable_List, as a site's hook might.
	Variable string
}

// Cluster is a running stand-in.
type Cluster struct {
	*standin.Cluster
	options Options
	user    string
	// deleters is the server's log of who deleted what, by the ID that they gave.
	deleters map[string]string
}

// Start starts a cluster that ends when the test does.
func Start(t testing.TB, o Options) *Cluster {
	t.Helper()
	o.Flavour, o.MaxArraySize, o.Minute = cmp.Or(o.Flavour, OpenPBS), cmp.Or(o.MaxArraySize, 10000), cmp.Or(o.Minute, time.Minute)
	me, err := user.Current()
	require.NoError(t, err)
	c := &Cluster{options: o, user: me.Username, deleters: map[string]string{}}
	commands := map[string]func(*standin.Call) int{
		"qsub": c.qsub, "qstat": c.qstat, "qselect": c.qselect, "qdel": c.qdel, "tracejob": c.tracejob, "pbsnodes": pbsnodes,
	}
	for name, command := range commands {
		commands[name] = func(call *standin.Call) int {
			if code := c.offline(call); code != standin.Proceed {
				return code
			}
			return command(call)
		}
	}
	kill := []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL}
	c.Cluster = standin.Start(t, standin.Dialect{
		Commands: commands, Down: c.down, Place: place, Launch: c.launch, OnCancel: kill, OnTimeLimit: kill,
	}, o.Options)
	return c
}

// offline answers what a command answers before it looks for the server.
func (c *Cluster) offline(call *standin.Call) int {
	switch {
	case slices.Equal(call.Args, []string{"--version"}) && c.options.Flavour == Torque:
		return call.Fail(0, "%s", Torque)
	case slices.Equal(call.Args, []string{"--version"}):
		call.Printf("%s\n", c.options.Flavour)
		return 0
	case c.options.Flavour == Torque:
		return call.Fail(70, "%s: the stand-in for Torque only prints its version", call.Name)
	case c.options.Unconfigured:
		return call.Fail(255, "pbsconf error: pbs conf variables not found: PBS_HOME PBS_EXEC PBS_SERVER\n"+
			"%s: cannot connect to server  (errno=0)", call.Name)
	}
	return standin.Proceed
}

func (c *Cluster) down(call *standin.Call) int {
	if code := c.offline(call); code != standin.Proceed {
		return code
	}
	return unreachable(call, Server)
}

func unreachable(call *standin.Call, server string) int {
	code := 162
	if call.Name == "qstat" {
		code = 255
	}
	return call.Fail(code, "Connection refused\n%s: cannot connect to server %s (errno=15010)", call.Name, server)
}

// launch starts a job in the home directory, with PBS's umask and none of the submitter's environment.
// Its output is thrown away, as the back end asks.
func (c *Cluster) launch(j *standin.Job) standin.Launch {
	r := requestOf(j)
	threads := cmp.Or(r.threads, r.ncpus)
	scratch := filepath.Join(c.Dir, "pbs."+idOf(j))
	_ = os.Mkdir(scratch, 0o700) // a job that runs again has one
	env := []string{
		"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=" + c.Dir, "USER=" + c.user, "LOGNAME=" + c.user, "TMPDIR=" + scratch,
		"ENVIRONMENT=BATCH", "PBS_ENVIRONMENT=PBS_BATCH", "PBS_JOBID=" + idOf(j), "PBS_JOBNAME=" + j.Name, "PBS_QUEUE=" + r.queue,
		fmt.Sprint("NCPUS=", threads), fmt.Sprint("OMP_NUM_THREADS=", threads),
	}
	if j.Indices != nil {
		env = append(env, fmt.Sprint("PBS_ARRAY_INDEX=", j.Index), "PBS_ARRAY_ID="+wholeID(j))
	}
	return standin.Launch{
		Argv: []string{"/bin/bash", "-c", "umask " + r.umask + "\n" + c.options.Profile + "\n" + `exec "$0"`, j.ScriptPath},
		Env:  slices.Concat(r.variables, env), Dir: c.Dir,
	}
}

func submitVariables(call *standin.Call) []string {
	variables := []string{"PBS_O_WORKDIR=" + call.Dir}
	for _, name := range []string{"HOME", "LANG", "LOGNAME", "PATH", "SHELL"} {
		variables = append(variables, "PBS_O_"+name+"="+jobenv.Get(call.Env, name))
	}
	return variables
}

// option is a flag and its value.
type option struct {
	letter byte
	value  string
}

// getopt parses as its namesake does.
func getopt(call *standin.Call, spec string, args []string) (options []option, operands []string, ok bool) {
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' {
		word := args[0][1:]
		if args = args[1:]; word == "-" {
			break
		}
		for word != "" {
			o := option{letter: word[0]}
			word = word[1:]
			switch {
			case o.letter == ':' || !strings.Contains(spec, string(o.letter)):
				call.Fail(0, "%s: invalid option -- '%c'", call.Name, o.letter)
				return nil, nil, false
			case !strings.Contains(spec, string(o.letter)+":"):
			case word != "":
				o.value, word = word, ""
			case len(args) > 0:
				o.value, args = args[0], args[1:]
			default:
				call.Fail(0, "%s: option requires an argument -- '%c'", call.Name, o.letter)
				return nil, nil, false
			}
			options = append(options, o)
		}
	}
	return options, args, true
}

// lastValues is the value of each flag, where it does not matter that one was repeated.
func lastValues(options []option) map[byte]string {
	values := map[byte]string{}
	for _, o := range options {
		values[o.letter] = o.value
	}
	return values
}

func has(values map[byte]string, letter byte) bool {
	_, ok := values[letter]
	return ok
}

func usage(call *standin.Call) int {
	return call.Fail(2, "usage: %s [options] [operands]\n       %[1]s --version", call.Name)
}
