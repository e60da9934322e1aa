// Package pbs runs jobs on OpenPBS and PBS Professional through their commands, with job history
// on or off. It refuses Torque, whose commands have the same names and other meanings.
package pbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"sync"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/internal/command"
	"github.com/gridexec/gridexec/internal/jobenv"
	"github.com/gridexec/gridexec/internal/lazy"
)

// A cluster is the server in a destination such as "queue@server", and "" for the default one.
type scheduler struct {
	runner              command.Runner
	memoryMode          grid.MemoryMode
	submitEnv, queryEnv []string
	user                string
	wide                bool // qstat -f takes -w
	unknown             backend.UnknownStates

	mu        sync.Mutex
	sites     map[string]site              // by cluster
	live      map[string]liveJobs          // by cluster, since our last submit
	jobWide   map[string]bool              // by cluster: it has refused select for a default of its own
	noHistory map[string]bool              // by cluster
	maxCount  map[string]int               // the largest array, by destination
	tokens    map[string]map[string]string // of the user's live jobs, by cluster and number
}

// New returns the back end for the PBS that this machine's commands talk to. When they are not
// installed, the error wraps exec.ErrNotFound, and for Torque, or a PBS that lacks some of them,
// it wraps errors.ErrUnsupported. It does not need the server to answer.
func New(ctx context.Context, o grid.Options) (grid.Scheduler, error) {
	o, err := backend.WithDefaults(o)
	if err != nil {
		return nil, err
	}
	s := &scheduler{
		runner:     command.Runner{Logger: o.Logger, Timeout: o.CommandTimeout},
		memoryMode: o.MemoryMode,
		submitEnv:  append(command.Environ("PBS_DPREFIX"), jobenv.Passed),
		queryEnv:   command.QueryEnviron(),
		unknown:    backend.UnknownStates{Logger: o.Logger},
		sites:      map[string]site{},
		live:       map[string]liveJobs{},
		jobWide:    map[string]bool{},
		noHistory:  map[string]bool{},
		maxCount:   map[string]int{},
		tokens:     map[string]map[string]string{},
	}
	if err := installed("qsub"); err != nil {
		return nil, err
	}
	if err := s.checkVersion(ctx); err != nil {
		return nil, err
	}
	if err := installed("qstat", "qselect", "qdel"); err != nil {
		return nil, fmt.Errorf("the qsub here is that of PBS, but %w (%w)", err, errors.ErrUnsupported)
	}
	if err := s.probeServer(ctx); err != nil {
		return nil, err
	}
	if s.user, err = s.userName(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

func installed(names ...string) error {
	return command.Installed("PBS", "put them on PATH", names...)
}

var (
	pbsVersion    = lazy.Regexp(`(?m)^pbs_version = \D*(\d+)\S*`)
	torqueVersion = lazy.Regexp(`(?m)^[Vv]ersion: *(\d[\w.-]*)`)
	outage        = lazy.Regexp(`cannot connect to server \S+ \(errno=15\d\d\d\)`)
	// The second is the name in the pbs.conf of a client package that nobody has set up.
	unconfigured = lazy.Regexp(`pbsconf error|CHANGE_THIS_TO_PBS|No default server`)
)

// oldestVersion is the first with qstat -E. Those before 13 also refuse a name as long as a token.
const oldestVersion = 14

// firstWideVersion is known to have qstat -f -w. That escapes the newlines in a job's environment,
// which could otherwise pass for another job's record.
const firstWideVersion = 20

// checkVersion asks for what needs no server. Grid Engine's qsub and Slurm's reject the flag.
func (s *scheduler) checkVersion(ctx context.Context) error {
	result, err := s.run(ctx, "qsub", "--version")
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("cannot tell which scheduler is here; try again or choose one: %w (%w)", err, errors.ErrUnsupported)
	}
	if err != nil {
		return fmt.Errorf("the qsub here does not work; repair it or choose another scheduler: %w", err)
	}
	said := result.Stdout + "\n" + result.Stderr
	if m := pbsVersion().FindStringSubmatch(said); m != nil {
		major, _ := strconv.Atoi(m[1])
		s.wide = major >= firstWideVersion
		if major < oldestVersion {
			return fmt.Errorf("this PBS is too old (%.60q); use version %d or later: %w", m[0], oldestVersion, errors.ErrUnsupported)
		}
		return nil
	}
	if m := torqueVersion().FindStringSubmatch(said); m != nil {
		return fmt.Errorf("the qsub here is that of Torque %.40s, whose flags and exit statuses differ from those of "+
			"OpenPBS and PBS Professional; use another cluster, or the local scheduler inside a job: %w", m[1], errors.ErrUnsupported)
	}
	if outage().MatchString(said) { // a site's front for qsub may need the server
		return nil
	}
	return fmt.Errorf("the qsub here is not that of PBS, but perhaps Grid Engine's or Slurm's; put PBS first on PATH "+
		"or choose another scheduler: for its version it printed %.200q", strings.TrimSpace(said))
}

var (
	historyOn    = lazy.Regexp(`(?m)^ +job_history_enable = True`)
	serverStatus = lazy.Regexp(`(?m)^ +server_state = `)
)

// probeServer saves later calls from finding out whether history is on. Silence says nothing.
func (s *scheduler) probeServer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, backend.ProbeTimeout(s.runner.Timeout))
	defer cancel()
	result, err := s.run(ctx, "qstat", "-B", "-f")
	if result.Code != 0 && unconfigured().MatchString(result.Stderr) {
		return fmt.Errorf("the commands of PBS are installed but name no server; run on a login node, "+
			"set PBS_CONF_FILE to the cluster's pbs.conf or choose another scheduler: %s", result.Complaint())
	}
	if err == nil && serverStatus().MatchString(result.Stdout) {
		s.noHistory[""] = !historyOn().MatchString(result.Stdout)
	}
	return nil
}

// userName asks id about a user of a directory service, whom a static program cannot look up.
func (s *scheduler) userName(ctx context.Context) (string, error) {
	if u, err := user.LookupId(strconv.Itoa(os.Getuid())); err == nil {
		return u.Username, nil
	}
	result, err := s.run(ctx, "id", "-un")
	if err = cmp.Or(err, failure("id", result)); err != nil {
		return "", fmt.Errorf("PBS lists jobs by user name, and this user has none: %w", err)
	}
	return strings.TrimSpace(result.Stdout), nil
}

func (s *scheduler) Traits() grid.Traits {
	return grid.Traits{
		Name:         schedulerName,
		EnforcesTime: true,
		JobVariables: variables.OfAJob(),
		DirVariables: []string{"PBS_O_WORKDIR"},
		JobCgroup:    "*/pbs*/jobid/*", // made by the cgroup hook
	}
}

func (s *scheduler) run(ctx context.Context, argv ...string) (command.Result, error) {
	return s.runner.Run(ctx, command.Call{Argv: argv, Env: s.queryEnv})
}

// alreadyGone is what qstat and qdel say of a job that has ended, or is in the state E.
var alreadyGone = lazy.Regexp(`Unknown Job Id|Job has finished|Request invalid for (finished array subjob|state of job)`)

// failure is nil when a command complained of nothing but jobs that have ended. The exit code
// is only that of the last complaint, and is 0 for some.
func failure(name string, result command.Result) error {
	excused, failed := false, false
	for line := range strings.Lines(result.Stderr) {
		if alreadyGone().MatchString(line) {
			excused = true
		} else if strings.HasPrefix(line, name+":") || strings.Contains(line, "connect to") {
			failed = true
		}
	}
	// These are the numbers of the four complaints, modulo 256.
	if code := result.Code; !failed && (code == 0 || excused && (code == 153 || code == 35 || code == 55 || code == 168)) {
		return nil
	}
	return result.Failure(name)
}

// query runs a command that asks about jobs or deletes them.
func (s *scheduler) query(ctx context.Context, argv ...string) (string, error) {
	result, err := s.run(ctx, argv...)
	switch {
	case err != nil:
		return "", err
	case strings.Contains(result.Stderr, "not configured to maintain job history"):
		return "", grid.ErrNoHistory
	case argv[0] == "qstat" && result.Code == 0 && result.Stdout == "":
		return "", fmt.Errorf("qstat printed neither a job nor a reason: %q", result.Complaint())
	}
	return result.Stdout, failure(argv[0], result)
}
