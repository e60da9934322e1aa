package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// Damage is one place where the journal is not as it was written.
type Damage struct {
	Segment uint64 // its epoch; 0 if no segment is left to name
	Offset  int64  // the byte at which the damage starts
	Missing uint64 // the records known to be lost there, which may be none
}

func (d Damage) String() string {
	where := "the journal's first segments are gone"
	if d.Segment != 0 {
		where = fmt.Sprintf("journal segment %s is damaged at byte %d", segmentName(d.Segment), d.Offset)
	}
	switch d.Missing {
	case 0:
		return where + ": no record is known to be missing"
	case 1:
		return where + ": 1 record is missing"
	}
	return fmt.Sprintf("%s: %d records are missing", where, d.Missing)
}

// Damage is all that was found up to the last Read, in the journal's order. An entry for the very
// end goes away if a later Read finds the bytes whole.
func (r *Reader) Damage() []Damage {
	damage := slices.Clone(r.damage)
	switch sure := r.sure(); {
	case !r.caughtUp:
	case sure > r.seq:
		damage = append(damage, Damage{r.at.epoch, r.at.offset, sure - r.seq})
	case r.tailFlaw.epoch != 0 && !r.tailFlaw.nuls && !r.told:
		// Only the baton's count could show that nobody was told of this group.
		damage = append(damage, Damage{r.tailFlaw.epoch, r.tailFlaw.offset, 0})
	}
	return damage
}

// skipTo gives up the records up to seq, and notes damage even if there are none.
func (r *Reader) skipTo(seq uint64, where place) {
	if n := len(r.damage) - 1; n >= 0 && r.damage[n].Segment == where.epoch && r.damage[n].Offset == where.offset {
		r.damage[n].Missing += seq - r.seq
	} else {
		r.damage = append(r.damage, Damage{where.epoch, where.offset, seq - r.seq})
	}
	r.seq = seq
}

// checkHealed gives ErrRewound if NULs that were taken for damage have turned into a line.
func (r *Reader) checkHealed() error {
	for _, where := range r.nuls {
		healed := false
		_, err := scanLines(r.dir, where, func(l line) bool {
			healed = l.flaw.epoch == 0
			return false
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if healed {
			return ErrRewound
		}
	}
	return nil
}
