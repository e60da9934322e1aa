package plugin

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/gridexec/gridexec/internal/defaults"
)

// child is go-plugin's runner for a plugin. Unlike the stock one, it keeps the host's
// standard input to the host, and can let go of a process that cannot die.
type child struct {
	cmd            *exec.Cmd
	stdout, stderr *os.File
	// exited is closed after exitErr is set, and abandoned when that is no longer waited for.
	exited, abandoned chan struct{}
	exitErr           error
	killOnce          sync.Once
}

func newChild(path string) *child {
	cmd := exec.Command(path)
	// It must not hold the host's directory, or get the signals of the host's terminal.
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	return &child{cmd: cmd, exited: make(chan struct{}), abandoned: make(chan struct{})}
}

func (c *child) Start(context.Context) error {
	stdout, childOut, err := os.Pipe()
	if err != nil {
		return err
	}
	defer childOut.Close()
	stderr, childErr, err := os.Pipe()
	if err == nil {
		defer childErr.Close()
		c.cmd.Stdout, c.cmd.Stderr = childOut, childErr
		err = c.cmd.Start()
	}
	if err != nil {
		stdout.Close()
		stderr.Close()
		return err
	}
	c.stdout, c.stderr = stdout, stderr
	go func() {
		c.exitErr = c.cmd.Wait()
		close(c.exited)
	}()
	return nil
}

// Wait is called once both pipes have been read to their end.
func (c *child) Wait(context.Context) error {
	defer c.stdout.Close()
	defer c.stderr.Close()
	select {
	case <-c.exited:
		return c.exitErr
	case <-c.abandoned:
		return errors.New("it was killed, but cannot exit until a stuck file call returns")
	}
}

// Kill returns within a bound, after which the pipes come to an end even if something holds them open.
func (c *child) Kill(context.Context) error {
	c.killOnce.Do(func() {
		if c.cmd.Process == nil {
			return
		}
		_ = c.cmd.Process.Kill() // it may have exited already
		deadline := time.Now().Add(defaults.PluginGrace)
		_ = errors.Join(c.stdout.SetReadDeadline(deadline), c.stderr.SetReadDeadline(deadline)) // or been read to the end
		select {
		case <-c.exited:
		case <-time.After(time.Until(deadline)):
			close(c.abandoned)
		}
	})
	return nil
}

func (c *child) ID() string {
	if c.cmd.Process == nil {
		return ""
	}
	return strconv.Itoa(c.cmd.Process.Pid)
}

func (c *child) Stdout() io.ReadCloser { return c.stdout }
func (c *child) Stderr() io.ReadCloser { return c.stderr }
func (c *child) Name() string          { return c.cmd.Path }

func (*child) Diagnose(context.Context) string {
	return "Check that it is gridexec-plugin, built for this machine."
}

func (*child) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (*child) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
