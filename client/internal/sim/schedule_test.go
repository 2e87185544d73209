package sim

import (
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring/change"
)

// disturbedFor is how long a schedule makes changes, faults and traffic.
const disturbedFor = 3 * time.Second

// play runs a schedule: a ring starts, is changed and hurt under traffic, and
// must then heal by itself.
func (w *world) play() {
	first := max(pick(w, 1, 2, 3, 3), min(w.settings.Replicas, 3))
	if w.chance(100) {
		first = 1 // which may be too few to take writes
	}
	for _, id := range []string{"a", "b", "c", "d", "e"}[:first+pick(w, 1, 2)] {
		w.machines = append(w.machines, &machine{id: id, addr: id, disk: w.newDisk()})
	}
	for writer := range uint64(2) {
		w.callers = append(w.callers, &caller{world: w, ring: w.ring(), writer: writer})
	}
	w.planRepair()
	w.planPurge()
	w.maySpoilAKey()
	// The first nodes start without other faults.
	chosen := w.odds
	w.odds = odds{plannedOnly: w.plannedOnly}
	for _, m := range w.machines[:first] {
		w.start(m)
	}
	w.runFor(350 * ms)
	w.odds = chosen
	w.choosePace()
	w.planCordons()
	for range pick(w, 2, 4) {
		w.after(w.upTo(disturbedFor), nil, w.makeChange)
	}
	for range pick(w, 0, 2, 4) {
		if !w.plannedOnly {
			w.after(w.upTo(disturbedFor), nil, w.causeFault)
		}
	}
	for range 8 {
		w.after(w.upTo(disturbedFor), nil, w.traffic)
	}
	w.disturbing = true
	w.runFor(disturbedFor)
	w.disturbing = false
	w.odds = odds{}
	w.heal()
}

// traffic starts one read or write.
func (w *world) traffic() {
	if w.disturbing {
		pick(w, w.callers...).operate(pick(w, w.keys...), pick(w, guard.Read, guard.Write, guard.Write), func(error) {})
	}
}

// makeChange makes a change that an operator might.
func (w *world) makeChange() {
	m := pick(w, w.machines...)
	nodes := w.ring().Nodes()
	if len(nodes) == 0 {
		return
	}
	member := pick(w, nodes...).ID
	joining := change.Member{ID: m.id, Fields: change.Fields{Addr: m.addr}}
	_, isMember := w.ring().Node(m.id)
	var batch change.Batch
	choice := w.IntN(10)
	switch {
	case !isMember && m.process == nil && choice < 6:
		w.start(m) // it joins by itself
		return
	case !isMember:
		m.awaitJoin = true
		w.start(m)
		if choice%2 == 0 {
			batch.Join = []change.Member{joining}
		} else {
			batch.Replace = []change.Replacement{{Old: member, New: joining}}
		}
	case choice < 5 && len(nodes) > 1:
		batch.Leave = []string{m.id}
		if len(nodes) <= w.settings.Replicas {
			batch.Replicas = len(nodes) - 1 // or it would be refused
		}
	case choice < 8 && !w.exclusive():
		batch.Replicas = 1 + w.IntN(4)
	default:
		batch.Update = []change.Member{{ID: m.id, Fields: change.Fields{Weight: new(pick(w, 0.2, 1, 4))}}}
	}
	w.coordinator.submit(batch, "operator")
}
