package node

import (
	"sync"
	"sync/atomic"
)

// admission is what all copies of one Request share, so that it ends exactly
// once. Its cell is reused, which spares the guard an allocation. Each use of a
// cell has a number, so a copy that outlives its request cannot touch the next.
type admission struct {
	// cell holds the number of its present use above the bits of that use's faults.
	cell *atomic.Uint64
	use  uint64
}

// fault is a reason why a write must not be acknowledged.
type fault uint64

const (
	// uncommitted says that the last Commit failed.
	uncommitted fault = 1 << iota
	// unstamped says that Stamp was called, and had no stamp to give.
	unstamped

	faultBits = iota
)

var cells = sync.Pool{New: func() any { return new(atomic.Uint64) }}

func newAdmission() admission {
	cell := cells.Get().(*atomic.Uint64)
	return admission{cell: cell, use: cell.Load() >> faultBits}
}

// faults returns the request's faults, and whether it has yet to end.
func (a admission) faults() (_ fault, running bool) {
	if a.cell == nil {
		return 0, false
	}
	state := a.cell.Load()
	if state>>faultBits != a.use {
		return 0, false
	}
	return fault(state & (1<<faultBits - 1)), true
}

func (a admission) state(faults fault) uint64 { return a.use<<faultBits | uint64(faults) }

// note sets or clears a fault, unless the request has ended.
func (a admission) note(f fault, present bool) {
	for {
		faults, running := a.faults()
		next := faults &^ f
		if present {
			next |= f
		}
		if !running || a.cell.CompareAndSwap(a.state(faults), a.state(next)) {
			return
		}
	}
}

// end returns the request's faults, and true, to the one call that ends it.
func (a admission) end() (_ fault, first bool) {
	for {
		faults, running := a.faults()
		if !running {
			return 0, false
		}
		if a.cell.CompareAndSwap(a.state(faults), (a.use+1)<<faultBits) {
			cells.Put(a.cell)
			return faults, true
		}
	}
}
