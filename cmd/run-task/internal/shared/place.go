// Package shared lets many short-lived callers share one owner, which they start on demand and
// reach through the plugin's service on a private Unix socket.
//
// The baton alone decides who owns the run. The socket, the card and the start lock only lead
// callers to that owner, so whatever a dead one leaves of them does no harm.
package shared

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gridexec/gridexec/fsync"
	"github.com/gridexec/gridexec/internal/defaults"
)

const (
	// socketsVariable moves the sockets. TMPDIR would not do: callers of one owner differ in it.
	socketsVariable = "GRIDEXEC_SOCKET_DIR"
	// maxSocketPath is what macOS allows, which is less than Linux.
	maxSocketPath = 103
	cardFile      = "serve.json"
)

// place is where the owner of one work directory is found.
type place struct {
	dir string
	// stem, on local disk, begins the paths of the socket, the start lock and the log.
	stem  string
	host  string
	files *fsync.FS
}

// locate makes no call on the work directory's filesystem.
func locate(dir string) (*place, error) {
	if !filepath.IsAbs(dir) {
		cwd, err := syscall.Getwd()
		if err != nil {
			return nil, fmt.Errorf("cannot find the work directory %q: %w", dir, err)
		}
		dir = filepath.Join(cwd, dir)
	}
	p := &place{dir: filepath.Clean(dir), files: fsync.New(fsync.Options{})}
	p.host, _ = os.Hostname() // without a name, the baton still tells hosts apart
	sockets := cmp.Or(os.Getenv(socketsVariable), "/tmp/run-task-"+strconv.Itoa(os.Getuid()))
	sum := sha256.Sum256([]byte(p.host + "\x00" + p.dir))
	p.stem = fmt.Sprintf("%s/%x", sockets, sum[:10])
	return p, p.prepare()
}

// prepare makes or checks the sockets' directory. A caller that waits for days repeats it, since
// a cleaner of /tmp may remove the directory, and anyone may then make it.
func (p *place) prepare() error {
	sockets := p.stem[:strings.LastIndexByte(p.stem, '/')]
	err := errors.New("it must be an absolute path, and a short one")
	if filepath.IsAbs(sockets) && len(p.socket()) <= maxSocketPath {
		if err = checkPrivate(sockets); errors.Is(err, fs.ErrNotExist) {
			if err = os.Mkdir(sockets, 0o700); err == nil || errors.Is(err, fs.ErrExist) {
				err = checkPrivate(sockets)
			}
		}
	}
	if err != nil {
		return fmt.Errorf("cannot keep the owner's socket in %s: %w; name another directory, on local disk, in %s", sockets, err, socketsVariable)
	}
	return nil
}

func (p *place) socket() string   { return p.stem + ".sock" }
func (p *place) lockFile() string { return p.stem + ".lock" }
func (p *place) logFile() string  { return p.stem + ".log" }

// checkPrivate guards both ways: whoever reaches a socket runs commands as us, and whoever
// could put one there would be sent our environment.
func checkPrivate(dir string) error {
	info, err := os.Lstat(dir)
	switch {
	case err != nil:
		return err
	case !info.IsDir():
		return errors.New("it is not a directory")
	case int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid():
		return errors.New("it belongs to another user")
	case info.Mode().Perm()&0o077 != 0:
		return fmt.Errorf("its mode is %04o, and must be 0700", info.Mode().Perm())
	}
	return nil
}

// card is what the work directory records of its shared owner.
type card struct {
	Host   string `json:"host"`
	PID    int    `json:"pid"`
	Dir    string `json:"dir"`
	Socket string `json:"socket"`
	Log    string `json:"log,omitempty"`
	// Flags are the run's, for the owner that takes over if this one is killed.
	Flags []string `json:"flags,omitempty"`
	Left  bool     `json:"left,omitempty"`
}

// readCard takes a card that is being written for none.
func (p *place) readCard(ctx context.Context) (c card, err error) {
	text, err := p.files.ReadFile(ctx, filepath.Join(p.dir, cardFile), defaults.MaxCardBytes, fsync.Cheap)
	if err == nil && json.Unmarshal(text, &c) != nil {
		c = card{}
	}
	return c, err
}

// writeCard is for the holder of the baton. It writes in place, since on CephFS the first read of a renamed file is slow.
func (p *place) writeCard(c card) error {
	text, err := json.Marshal(c)
	if err == nil {
		_, err = fsync.Call(context.Background(), p.files, p.dir, func() (struct{}, error) {
			return struct{}{}, os.WriteFile(filepath.Join(p.dir, cardFile), append(text, '\n'), 0o644)
		})
	}
	return err
}

// elsewhere reports whether the card's owner was last known to be serving on another host.
func (p *place) elsewhere(c card) bool { return c.Host != "" && c.Host != p.host && !c.Left }

// dial returns nil if no owner listens. The card leads to one that knows the directory by another path.
func (p *place) dial(ctx context.Context) net.Conn {
	if conn := dialSocket(ctx, p.socket(), os.Geteuid()); conn != nil {
		return conn
	}
	c, _ := p.readCard(ctx)
	if c.Host != p.host || c.Left || c.Socket == p.socket() || checkPrivate(filepath.Dir(c.Socket)) != nil {
		return nil
	}
	// A copy of a run has the original's card.
	ours, err := p.files.Stat(ctx, p.dir, fsync.Plain)
	if err != nil {
		return nil
	}
	if theirs, err := p.files.Stat(ctx, c.Dir, fsync.Plain); err != nil || !os.SameFile(ours, theirs) {
		return nil
	}
	return dialSocket(ctx, c.Socket, os.Geteuid())
}

// dialSocket asks the kernel who listens, since a path can be led elsewhere by whoever may write in a directory above it.
func dialSocket(ctx context.Context, path string, uid int) net.Conn {
	for {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: path})
		if err == nil && peerIs(conn, uid) {
			return conn
		} else if err == nil {
			conn.Close()
			return nil
		}
		// With a full backlog, someone listens.
		if !errors.Is(err, syscall.EAGAIN) || !pause(ctx, defaults.SharedPause) {
			return nil
		}
	}
}

func peerIs(conn *net.UnixConn, uid int) (is bool) {
	raw, err := conn.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			peer, err := peerUID(int(fd))
			is = err == nil && peer == uid
		})
	}
	return err == nil && is
}

// pause reports whether ctx has outlasted it.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
