package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gridexec/gridexec/executor/internal/core"
	"github.com/gridexec/gridexec/executor/internal/ledger"
	"github.com/gridexec/gridexec/fsync"
	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/backends"
	"github.com/gridexec/gridexec/internal/compact"
	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/internal/errkind"
	"github.com/gridexec/gridexec/internal/fscall"
	"github.com/gridexec/gridexec/internal/paths"
	"github.com/gridexec/gridexec/internal/rundir"
	"github.com/gridexec/gridexec/internal/submitter"
)

// setupVariables decide which programs a task finds, so a resume warns when one has changed.
var setupVariables = []string{"PATH", "CONDA_PREFIX", "LOADEDMODULES", "VIRTUAL_ENV"}

var errTooMany = fmt.Errorf("a run holds at most %d tasks; put the rest in another work directory", defaults.MaxTasks)

// batch is what one call asks for.
type batch struct {
	core.Add
	envFile []byte
	cwd     string
	cwdErr  error
	// slots is nil unless the tasks are being submitted.
	slots *slotCheck

	// nameOf gives the name of a task that was read, and named says whether its caller gave it that.
	nameOf func(i int) string
	named  []bool
	// dirs holds the directories that must exist, each once.
	dirs   []firstUse
	hasDir map[ledger.Text]bool
	exits  []newExitFile
	// images is as dirs.
	images   []firstUse
	hasImage map[string]bool

	reruns
}

func newBatch(ctx context.Context, files *fsync.FS, tasks TaskList, o SubmitOptions) (*batch, error) {
	b := &batch{hasDir: map[ledger.Text]bool{}, hasImage: map[string]bool{}, reruns: newReruns(o), Add: core.Add{
		Replace: o.Replace, RerunFailed: o.RerunFailed, RerunCancelled: o.RerunCancelled, Request: ledger.Text(o.RequestID), Alone: o.Alone,
	}}
	if len(o.RequestID) > defaults.MaxNameBytes || strings.ContainsRune(o.RequestID, 0) {
		return nil, errorf(ErrInvalid, "a request's ID has at most %d bytes, none of them NUL; use a short random text", defaults.MaxNameBytes)
	}
	if tasks.Len() > defaults.MaxTasks {
		return nil, invalidTask(defaults.MaxTasks, tasks.At(defaults.MaxTasks).Name, errTooMany)
	}
	if err := b.setEnv(o.Env); err != nil {
		return nil, errorf(ErrInvalid, "the submitter's environment: %w", err)
	}
	b.cwd, b.cwdErr = paths.Cwd()
	if err := submitter.Check(o.Submitter); err != nil {
		return nil, errorf(ErrInvalid, "the submitter: %w", err)
	}
	b.Env.Submitter = submitterOf(ctx, files, o, b.cwd)
	return b, nil
}

// read checks and names each task in turn, and hands it to take. That must keep the name, for nameOf to give.
func (b *batch) read(tasks TaskList, scheduler grid.Scheduler, take func(core.NewTask), nameOf func(i int) string) error {
	b.nameOf, b.named = nameOf, make([]bool, tasks.Len())
	submitterID := b.Env.Submitter.ID()
	settings := map[ledger.Settings]*ledger.Settings{}
	var shared *ledger.Settings
	places := compact.NewIndex(tasks.Len(), nameOf)
	repeats := map[string]int{} // by the hash of unnamed tasks that are equal
	for i := range tasks.Len() {
		t := tasks.At(i)
		invalid := func(err error) error { return invalidTask(i, t.Name, err) }
		if err := t.check(); err != nil {
			return invalid(err)
		}
		if b.cwdErr != nil && !filepath.IsAbs(t.Dir) {
			return invalid(b.cwdErr)
		}
		s := t.settings(b.Env.Hash, submitterID)
		if shared == nil || *shared != s {
			if shared = settings[s]; shared == nil {
				asked := s.Resources()
				if err := cmp.Or(t.checkSettings(asked), scheduler.Check(asked)); err != nil {
					return invalid(err)
				}
				if b.slots != nil {
					b.slots.warnIfStarved(scheduler, asked)
				}
				shared = new(s)
				settings[s] = shared
			}
		}
		definition := t.definition(b.cwd)
		if size := definition.Size(); size > defaults.MaxTaskBytes {
			return invalid(fmt.Errorf("it has %d bytes, and the limit is %d; put its text in a script file", size, defaults.MaxTaskBytes))
		}
		name := t.Name
		if b.named[i] = name != ""; !b.named[i] {
			name = definition.Hash()
		}
		first, taken := places.Find(name)
		if taken && !b.named[i] && !b.named[first] {
			repeats[name]++
			name += "-" + strconv.Itoa(repeats[name]+1)
			first, taken = places.Find(name)
		}
		if taken {
			return invalid(fmt.Errorf("task %d has the same name; give each task its own", first+1))
		}
		b.noteOrder(i, tasks.Len(), t.After)
		b.NeedsLatestFormat = b.NeedsLatestFormat || len(t.After)+len(t.Inputs) > 0 || t.Stdout+t.Container != "" || t.Scratch
		take(core.NewTask{Name: ledger.Text(name), Definition: definition, Settings: shared, Columns: ledger.ColumnsOf(t.Columns)})
		places.Add(i)
	}
	return b.resolveAsked(places.Find)
}

// noteOrder keeps one copy of an After that the task before has too.
func (b *batch) noteOrder(i, count int, after []string) {
	if len(after) == 0 {
		return
	}
	if b.After == nil {
		b.After = make([]ledger.List, count)
	}
	if b.After[i] = ledger.ListOf(after); i > 0 && b.After[i] == b.After[i-1] {
		b.After[i] = b.After[i-1]
	}
}

func (b *batch) setEnv(env []string) error {
	if env == nil {
		env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return checkEnv(pair) != nil })
	}
	b.Env.Setup = map[string]ledger.Text{}
	size := 0
	for _, pair := range env {
		if err := checkEnv(pair); err != nil {
			return err
		}
		if size += len(pair) + 1; size > defaults.MaxEnvBytes {
			return fmt.Errorf("it has over %d bytes, which leaves a program no room; unset the largest variables", defaults.MaxEnvBytes)
		}
		if name, value, _ := strings.Cut(pair, "="); slices.Contains(setupVariables, name) {
			b.Env.Setup[name] = ledger.Text(value)
		}
	}
	b.Env.Hash, b.envFile = rundir.EncodeEnv(backends.Scrub(env))
	return nil
}

func invalidTask(i int, name string, err error) error {
	return &TaskError{Index: i, Name: name, Err: errkind.Wrap(ErrInvalid, err)}
}

// givenName is empty for a task that was given none.
func (b *batch) givenName(i int) string {
	if !b.named[i] {
		return ""
	}
	return b.nameOf(i)
}

func (b *batch) invalid(i int, err error) error { return invalidTask(i, b.givenName(i), err) }

func (b *batch) conflict(i int) error {
	err := errorf(ErrConflict, "the run has another command, directory, environment or outputs under this name; rename the task, or ask to replace it")
	return &TaskError{Index: i, Name: b.givenName(i), Err: err}
}

// firstUse is a directory or an image, and the first task that is to run in it.
type firstUse struct {
	path string
	task int
}

// note notes what has to be looked at for the task at an index. Known is the run's task of that name, or nil.
func (b *batch) note(l *ledger.Ledger, known *ledger.Task, i int, given core.NewTask) {
	restarts := known != nil && (b.Reruns(l, known) || !known.Definition.Equal(given.Definition))
	if known == nil || restarts || known.Verdict == nil {
		b.notePaths(i, given.Definition, given.Settings)
	}
	if l.LastTask() > 0 && (known == nil || restarts) {
		b.upcoming.Add(given.Definition)
	}
	if known == nil || restarts && (b.Replace || known.Definition.Equal(given.Definition)) {
		b.noteExitFile(known, i, given.Definition)
	}
	b.noteKnown(l, known, i, given.Settings, restarts)
}

// notePaths is not for a task that is done, whose directory users may since have deleted. An earlier task may be about to make an image.
func (b *batch) notePaths(i int, d *ledger.Definition, s *ledger.Settings) {
	if !b.hasDir[d.Dir] {
		b.hasDir[d.Dir], b.dirs = true, append(b.dirs, firstUse{string(d.Dir), i})
	}
	if s.Container == "" || isURI(string(s.Container)) || b.After != nil && b.After[i] != "" {
		return
	}
	if image := d.Path(s.Container); !b.hasImage[image] {
		b.hasImage[image], b.images = true, append(b.images, firstUse{image, i})
	}
}

func (b *batch) checkPaths(ctx context.Context, files *fsync.FS) error {
	for _, use := range b.dirs {
		switch info, err := files.Stat(ctx, use.path, fsync.Listing); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, fs.ErrNotExist):
			return b.invalid(use.task, fmt.Errorf("its directory %q does not exist; create it first", use.path))
		case errors.Is(err, fsync.ErrStuck):
			return fmt.Errorf("cannot check the directory of task %d: %w", use.task+1, err)
		case err != nil:
			return b.invalid(use.task, fmt.Errorf("its directory cannot be used: %w", err))
		case !info.IsDir():
			return b.invalid(use.task, fmt.Errorf("its directory %q is a file", use.path))
		}
	}
	return cmp.Or(b.checkImages(ctx, files), b.checkExitFiles(ctx, files))
}

func (b *batch) checkImages(ctx context.Context, files *fsync.FS) error {
	for _, use := range b.images {
		switch _, err := files.Stat(ctx, use.path, fsync.Listing); {
		case errors.Is(err, fsync.ErrStuck) || ctx.Err() != nil:
			return fmt.Errorf("cannot check the image of task %d: %w", use.task+1, errors.Join(err, context.Cause(ctx)))
		case fscall.IsAbsent(err):
			return b.invalid(use.task, fmt.Errorf("its image %q does not exist; make it with 'apptainer pull', or give a URI such as docker://NAME", use.path))
		case err != nil:
			return b.invalid(use.task, fmt.Errorf("its image cannot be used: %w", err))
		}
	}
	return nil
}

// isURI reports whether an image is for the runtime to fetch.
func isURI(image string) bool {
	return strings.Contains(image, "://") || slices.ContainsFunc([]string{"docker-archive:", "docker-daemon:", "oci:", "oci-archive:"},
		func(scheme string) bool { return strings.HasPrefix(image, scheme) })
}

// absolute reads "link/.." as the kernel does, which neither filepath.Clean nor the wrapper's cd would.
func absolute(cwd, dir string) string {
	dir = paths.From(cwd, dir)
	if !strings.Contains(dir+"/", "/../") {
		return filepath.Clean(dir)
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return resolved
	}
	return dir // for checkPaths to refuse
}
