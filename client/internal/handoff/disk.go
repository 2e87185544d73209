package handoff

import (
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// Disk is what a node records beside its data, so that a ring restored from an
// older backup is found out.
type Disk struct {
	// Epoch is the highest version of any range that moved to or from the disk.
	Epoch uint64 `json:"disk_epoch"`
	// Settled and Moving are the node's spans. They show, after a restart, what
	// moved while the node was away.
	Settled ring.Spans `json:"settled"`
	Moving  ring.Spans `json:"moving"`
}

// after returns what must be on record before the node acts on an epoch, and
// whether that differs from d.
func (d Disk) after(r *ring.Ring, duties *lease.Duties) (next Disk, differs bool) {
	if r.Held() != 0 {
		return d, false // a restore raises every version, and moves nothing
	}
	next.Epoch = d.Epoch
	for _, s := range duties.Serve {
		if r.RangeOf(s.First).Moving {
			next.Moving = next.Moving.Add(s.Span)
			next.Epoch = max(next.Epoch, s.Version)
		} else {
			next.Settled = next.Settled.Add(s.Span)
		}
	}
	if slices.Equal(d.Settled, next.Settled) && slices.Equal(d.Moving, next.Moving) {
		return next, next.Epoch != d.Epoch
	}
	// The node may have missed the epochs in which these moved. Their versions now
	// are no lower than they were then.
	lost := d.Settled.Without(next.Settled)
	gained := next.Settled.Without(d.Settled)
	for _, s := range slices.Concat(d.Moving, lost, gained) {
		for rg := range r.Within(s) {
			next.Epoch = max(next.Epoch, rg.Version)
		}
	}
	return next, true
}
