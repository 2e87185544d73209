package workload

import (
	"maps"
	"slices"
)

// ledger knows which writes to one key a read may see. A write stops being one
// of them once another is acknowledged that began after its own acknowledgement.
// So a write that failed stays, since it may take effect at any time.
type ledger struct {
	// Writes are numbered from 1 as they begin. These are the newest of their kinds.
	begun, deleted, acknowledged int
	visible                      map[int]write
}

type write struct{ deletes, acknowledged bool }

func newLedger() *ledger { return &ledger{visible: map[int]write{}} }

// begin numbers a write, and lists those that it hides once it is acknowledged.
func (l *ledger) begin(deletes bool) (serial int, replaces []int) {
	for serial, w := range l.visible {
		if w.acknowledged {
			replaces = append(replaces, serial)
		}
	}
	if l.begun++; deletes {
		l.deleted = l.begun
	}
	l.visible[l.begun] = write{deletes: deletes}
	return l.begun, replaces
}

func (l *ledger) acknowledge(serial int, replaces []int) {
	l.acknowledged = max(l.acknowledged, serial)
	l.visible[serial] = write{deletes: l.visible[serial].deletes, acknowledged: true}
	for _, old := range replaces {
		delete(l.visible, old)
	}
}

func (l *ledger) snapshot() ledger {
	then := *l
	then.visible = maps.Clone(l.visible)
	return then
}

// mayHold reports whether a read that began at a snapshot may see a write.
func (l *ledger) mayHold(before ledger, serial int) bool {
	w, visible := before.visible[serial]
	return visible && !w.deletes || before.begun < serial && serial <= l.begun
}

// mayLack reports whether a read that began at a snapshot may find nothing.
func (l *ledger) mayLack(before ledger) bool {
	return l.deleted > before.begun || slices.ContainsFunc(slices.Collect(maps.Values(before.visible)), func(w write) bool { return w.deletes })
}
