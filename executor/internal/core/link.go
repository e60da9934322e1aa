package core

import "github.com/gridexec/gridexec/executor/internal/ledger"

// linkChoice is which of two names of the work directory the scheduler is given for a job's log.
//
// A user who works below a symbolic link has two names for it, and the compute nodes may have only one.
// The wrapper tries both, but Slurm and Grid Engine open the log first, and fail a job if they cannot.
// So the name without the link is tried first, and the two take turns until a job has started.
type linkChoice struct {
	// inUse says that the next jobs get the name with the link, and failed that such a job has failed to start.
	inUse, failed bool
}

// hasOtherName reports whether a submitter's jobs can be given either of two names for their log.
func (c *Core) hasOtherName(s *ledger.Submitter) bool {
	return !c.cfg.Traits.NoQueue && s != nil && s.Link.Through(c.cfg.Dir) != c.cfg.Dir
}

// blamesName reports whether the name of its log is the likely reason why an attempt never started, which then costs its task nothing.
// The scheduler reports jobs in any order, so the failure may be seen only after the other name has worked.
func (c *Core) blamesName(a *attempt) bool {
	switch {
	case !c.hasOtherName(c.ledger.Submitters[a.Settings.Submitter]):
		return false
	case c.stopping.workdirSeen:
		return a.Submit.ByLink != c.link.inUse
	}
	return !a.Submit.ByLink && !c.link.failed
}

// tryOtherName follows an attempt that never started.
func (c *Core) tryOtherName(a *attempt) {
	if !c.stopping.workdirSeen && c.hasOtherName(c.ledger.Submitters[a.Settings.Submitter]) {
		c.link = linkChoice{inUse: !a.Submit.ByLink, failed: c.link.failed || a.Submit.ByLink}
	}
}

// noteStart takes a submit of which a job has reached the work directory, by a name that therefore works.
func (c *Core) noteStart(s *ledger.Submit) {
	c.stopping.workdirSeen, c.link.inUse = true, s.ByLink
}
