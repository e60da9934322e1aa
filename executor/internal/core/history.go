package core

import (
	"errors"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/internal/defaults"
)

// askHistory asks, in one call, about the ends that neither a marker nor a listing has explained.
func (c *Core) askHistory() {
	p := &c.poller
	if p.noHistory || p.asking != nil {
		return
	}
	var ids []grid.JobID
	for _, j := range c.jobs {
		if j.live > 0 && j.wantsHistory && j.over() && j.record == nil {
			p.asking, ids = append(p.asking, j), append(ids, j.id())
		}
	}
	if ids != nil {
		c.act(AskHistory{Jobs: ids})
	}
}

func (in HistoryRead) deliver(c *Core) {
	p := &c.poller
	asked := p.asking
	p.asking, p.noHistory = nil, errors.Is(in.Err, grid.ErrNoHistory)
	rows := index(in.Jobs)
	for _, j := range asked {
		if !j.over() {
			continue
		}
		row := rows[keyOf(j.id())]
		j.disputed = in.Err != nil && !p.noHistory || row != nil && row.Phase != grid.Ended
		if in.Err == nil && row != nil && row.Phase == grid.Ended {
			j.keep(row)
		}
	}
	c.advanceAll()
}

// awaitRecord reports whether a job that is over has its record, or has been waited for long enough.
func (c *Core) awaitRecord(j *job) bool {
	if j.record != nil || c.poller.noHistory {
		return true
	}
	j.wantsHistory = true
	c.hurry(j, c.hurriedPoll())
	patience := c.cfg.MarkerTimeout
	if j.disputed {
		patience *= defaults.OutagePatience // accounting can be closed to users, or wrong for good
	}
	return c.poller.clock-j.overClock >= patience
}
