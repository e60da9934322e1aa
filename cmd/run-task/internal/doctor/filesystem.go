package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/gridexec/gridexec/fsync"
)

func (e *Exam) describeFilesystem(ctx context.Context) {
	dir := e.Config.Dir
	e.print("work directory", dir)
	kind := fsync.Detect(dir)
	lines := []string{kind.Name + ", which is local to this machine unless it is exported"}
	if kind.Shared {
		lines[0] = kind.Name + ", which is shared"
	}
	more, err := fsync.Call(ctx, fsync.New(fsync.Options{}), dir, func() ([]string, error) { return describeMount(dir) })
	if err != nil {
		more = append(more, "no more is known: "+err.Error())
	}
	e.print("filesystem", append(lines, more...)...)
}

// describeMount goes by the nearest directory that exists.
func describeMount(dir string) (lines []string, err error) {
	path, err := filepath.EvalSymlinks(dir)
	for errors.Is(err, fs.ErrNotExist) && dir != "/" {
		dir = filepath.Dir(dir)
		path, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, err
	}
	var holder *mountinfo.Info
	for _, m := range mounts { // a later mount covers an earlier one
		if strings.HasPrefix(path+"/", strings.TrimSuffix(m.Mountpoint, "/")+"/") && (holder == nil || len(m.Mountpoint) >= len(holder.Mountpoint)) {
			holder = m
		}
	}
	if holder != nil {
		lines = append(lines, fmt.Sprintf("%s on %s type %s", holder.Source, holder.Mountpoint, holder.FSType), "options: "+mountOptions(holder))
	}
	var space unix.Statfs_t
	if err := unix.Statfs(path, &space); err != nil {
		return lines, err
	}
	free := fmt.Sprintf("free, whatever the quota: %.1f GiB", float64(space.Bavail)*float64(space.Bsize)/(1<<30))
	if space.Files > 0 {
		free += fmt.Sprintf(", %d inodes", space.Ffree)
	}
	return append(lines, free), nil
}
