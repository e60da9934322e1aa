package engine

import (
	"sync"

	"github.com/gridexec/gridexec/internal/defaults"
)

// crew does jobs of one kind in order, on a bounded number of goroutines. The end of many
// packs, or a resume after many have ended, asks for tens of thousands of file calls at once.
type crew struct {
	mu      sync.Mutex
	working int
	backlog []func()
}

func (c *crew) do(job func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.working == defaults.Workers {
		c.backlog = append(c.backlog, job)
		return
	}
	c.working++
	go func() {
		for ; job != nil; job = c.next() {
			job()
		}
	}()
}

func (c *crew) next() (job func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.backlog) == 0 {
		c.working, c.backlog = c.working-1, nil
		return nil
	}
	job, c.backlog = c.backlog[0], c.backlog[1:]
	return job
}
