package workdir

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/gridexec/gridexec/cmd/run-task/internal/display"
	"github.com/gridexec/gridexec/executor"
	"github.com/gridexec/gridexec/fsync"
	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/internal/lazy"
)

// loneName is task-DATE-TIME-RANDOM-COMMAND, where the last is equal for equal commands.
var loneName = lazy.Regexp(`^task-\d+-\d+-[a-z0-9]+(-[0-9a-f]+)$`)

// ForTask is a work directory for one task, which no run has had.
func ForTask(t executor.Task) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q", t.Name, t.Script, t.Argv, t.Outputs, t.OptionalOutputs))
	return filepath.Join(Root, fmt.Sprintf("task-%s-%s-%x", time.Now().Format("20060102-150405"), strings.ToLower(rand.Text()[:8]), sum[:6]))
}

// IsForTask reports whether ForTask named the directory.
func IsForTask(dir string) bool { return loneName.MatchString(filepath.Base(dir)) }

// Twin is another unfinished run of the same command. The zero one is none.
type Twin struct {
	Dir string
	// Owner is empty if it has no live one.
	Owner string
}

// FindTwin looks for a twin of the run that ForTask named, while that does not exist.
func FindTwin(ctx context.Context, mine string) Twin { return findTwin(ctx, mine, false) }

// GiveWay is FindTwin for the owner of a run that has submitted nothing. Of several that
// start at once, all but one find a twin, which may itself be giving way.
func GiveWay(ctx context.Context, mine string) Twin { return findTwin(ctx, mine, true) }

func findTwin(ctx context.Context, mine string, opened bool) Twin {
	// A directory that cannot be read must not keep every command from running.
	names, _ := fsync.New(fsync.Options{}).List(ctx, Root, 0)
	command := loneName.FindStringSubmatch(filepath.Base(mine))[1]
	ctx, cancel := context.WithTimeout(ctx, defaults.TwinWait)
	defer cancel()
	var starting []string
	for _, name := range names {
		if other := filepath.Join(Root, name); other != mine && IsForTask(name) && strings.HasSuffix(name, command) {
			starting = append(starting, other)
		}
	}
	for len(starting) > 0 && ctx.Err() == nil {
		others := starting
		starting = nil
		for _, other := range others {
			switch info, err := Info(ctx, other); {
			case err != nil: // it is being removed, or it is not yet a run and will see mine
			case display.Unfinished(info.Counts) > 0:
				return Twin{other, info.Owner}
			case len(info.Counts) > 0, info.Owner == "":
			case opened && other < mine:
				return Twin{other, info.Owner}
			default: // it is about to submit, or to give way
				starting = append(starting, other)
			}
		}
		if len(starting) > 0 {
			pause(ctx, defaults.FollowPoll)
		}
	}
	return Twin{}
}

// Info describes the run in dir.
func Info(ctx context.Context, dir string) (executor.Info, error) {
	run, err := executor.Attach(ctx, dir)
	if err != nil {
		return executor.Info{}, err
	}
	defer run.Close()
	return run.Info(ctx)
}

// pause reports whether ctx has lasted.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
