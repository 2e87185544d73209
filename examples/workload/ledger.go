package workload

import "maps"

// ledger knows which writes to one key a read may see.
//
// A read may see any write that is not hidden. Write B hides write A once B is
// acknowledged, if A was acknowledged before B began. So writes that overlap do
// not hide each other, and a write that failed is never hidden: it may take
// effect at any time.
//
// Writes are numbered from 1 as they begin.
type ledger struct {
	lastBegun        int
	lastDelete       int
	lastAcknowledged int
	// visible are the writes that are not hidden, by their numbers.
	visible map[int]write
}

type write struct {
	serial       int
	isDelete     bool
	acknowledged bool
}

// pendingWrite is a write that has begun, and those that it will hide.
type pendingWrite struct {
	write
	hides []int
}

func newLedger() *ledger { return &ledger{visible: map[int]write{}} }

func (l *ledger) begin(op operation) pendingWrite {
	l.lastBegun++
	pending := pendingWrite{write: write{serial: l.lastBegun, isDelete: op == opDelete}}
	for _, earlier := range l.visible {
		if earlier.acknowledged {
			pending.hides = append(pending.hides, earlier.serial)
		}
	}
	if pending.isDelete {
		l.lastDelete = pending.serial
	}
	l.visible[pending.serial] = pending.write
	return pending
}

func (l *ledger) acknowledge(pending pendingWrite) {
	pending.acknowledged = true
	l.visible[pending.serial] = pending.write
	l.lastAcknowledged = max(l.lastAcknowledged, pending.serial)
	for _, serial := range pending.hides {
		delete(l.visible, serial)
	}
}

// snapshot returns a copy that later writes leave alone.
func (l *ledger) snapshot() ledger {
	copied := *l
	copied.visible = maps.Clone(l.visible)
	return copied
}

// mayHold reports whether a read may return the value of a write. before is the
// snapshot from when the read began.
func (l *ledger) mayHold(before ledger, serial int) bool {
	w, wasVisible := before.visible[serial]
	beganDuringRead := before.lastBegun < serial && serial <= l.lastBegun
	return (wasVisible && !w.isDelete) || beganDuringRead
}

// mayLack reports whether a read may find nothing. before is the snapshot from
// when the read began.
func (l *ledger) mayLack(before ledger) bool {
	for _, w := range before.visible {
		if w.isDelete {
			return true
		}
	}
	deleteBeganDuringRead := l.lastDelete > before.lastBegun
	return deleteBeganDuringRead
}
