package journal

import (
	"math"
	"slices"
)

// unbounded is how much of the highest segment counts.
const unbounded = math.MaxUint64

// findChain looks for a new highest segment, and follows its chain from the last record delivered.
func (r *Reader) findChain() error {
	names, err := r.dir.Names()
	if err != nil {
		return err
	}
	r.listed = r.listed[:0]
	for _, name := range names {
		if epoch, ok := parseSegmentName(name); ok {
			r.listed = append(r.listed, epoch)
		}
	}
	slices.Sort(r.listed)
	if len(r.listed) == 0 || r.listed[len(r.listed)-1] <= r.top.epoch {
		return nil
	}
	top, err := r.highestHeader(r.listed)
	if err != nil || top.epoch <= r.top.epoch {
		return err
	}
	if r.seq > 0 {
		counts := func(l link) bool { return l.epoch == r.delivered.epoch && l.through >= r.seq }
		// Records that were given up for missing may count in the new chain.
		if r.seq > r.deliveredSeq || !slices.ContainsFunc(top.chain, counts) {
			return ErrRewound
		}
	}
	r.top, r.topThrough = top, 0
	r.moveTo(r.delivered)
	return nil
}

// highestHeader is the header of the last of these segments to have an intact line, or zero.
func (r *Reader) highestHeader(epochs []uint64) (header, error) {
	for i, epoch := range slices.Backward(epochs) {
		var (
			h        header
			first    uint64
			parseErr error
		)
		_, err := scanLines(r.dir, place{epoch: epoch}, func(l line) bool {
			if isHeader(l.text()) {
				h, parseErr = parseHeader(l.text(), epoch)
				return false
			}
			rec, ok := parseRecord(l.text())
			first = rec.first
			return !ok
		})
		switch {
		case err != nil:
			return header{}, err
		case parseErr != nil || h.epoch != 0:
			return h, parseErr
		case first != 0:
			return r.guessHeader(epoch, first, epochs[:i])
		}
	}
	return header{}, nil
}

// guessHeader stands in for the damaged header of a segment whose earliest known group starts at first.
func (r *Reader) guessHeader(epoch, first uint64, lower []uint64) (header, error) {
	previous, err := r.highestHeader(lower)
	if err != nil {
		return header{}, err
	}
	return header{epoch: epoch, sure: first - 1, chain: previous.extended(first-1, first-1)}, nil
}

// extended is h's chain and then h's own segment up to through, with nothing after limit counting.
func (h header) extended(through, limit uint64) []link {
	chain := append(make([]link, 0, len(h.chain)+1), h.chain...)
	if h.epoch != 0 && through != 0 {
		chain = append(chain, link{epoch: h.epoch, through: through})
	}
	for i, l := range chain {
		if l.through > limit {
			chain[i] = link{epoch: l.epoch, through: limit}
		}
	}
	return chain
}
