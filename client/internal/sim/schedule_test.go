package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

const storm = 3 * time.Second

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
	foul := w.weather
	w.weather = weather{calm: w.calm}
	for _, m := range w.machines[:first] {
		w.start(m)
	}
	w.runFor(350 * ms)
	w.weather = foul
	for range pick(w, 2, 4) {
		w.after(w.upTo(storm), nil, w.plan)
	}
	for range pick(w, 0, 2, 4) {
		if !w.calm {
			w.after(w.upTo(storm), nil, w.strike)
		}
	}
	for range 8 {
		w.after(w.upTo(storm), nil, w.traffic)
	}
	w.stormy = true
	w.runFor(storm)
	w.stormy, w.weather = false, weather{}
	w.heal()
}

func (w *world) traffic() {
	if w.stormy {
		pick(w, w.callers...).operate(pick(w, w.keys...), pick(w, guard.Read, guard.Write, guard.Write), func(error) {})
	}
}

// plan makes a change that an operator might.
func (w *world) plan() {
	c, m, nodes := w.coordinator, pick(w, w.machines...), w.ring().Nodes()
	if len(nodes) == 0 {
		return
	}
	member, joining := pick(w, nodes...).ID, change.Member{ID: m.id, Fields: change.Fields{Addr: m.addr}}
	_, isMember := w.ring().Node(m.id)
	var batch change.Batch
	switch choice := w.IntN(10); {
	case !isMember && m.process == nil && choice < 6:
		w.start(m) // it joins by itself
		return
	case !isMember:
		m.awaitJoin = true
		if w.start(m); choice%2 == 0 {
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
	c.submit(batch, "operator")
}

type fault string

var faults = []fault{"crash", "close", "close", "pause", "cut", "cut", "wipe", "twin", "outage", "stale caller", "abort", "force", "revoke"}

// strike is a fault, or an operator's answer to one.
func (w *world) strike() {
	c, m := w.coordinator, pick(w, w.machines...)
	if moving := c.state.Index.Moving(); len(moving) > 0 {
		id := pick(w, pick(w, moving...).Writers(ring.Stable)...)
		m = w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return m.id == id })]
	}
	p, lasts := m.process, w.upTo(pick(w, 20*ms, ttl, 3*ttl))
	if !w.stormy || p == nil || p.dead {
		return
	}
	restart := func() { w.after(lasts, nil, func() { w.start(m) }) }
	switch pick(w, w.favourite, pick(w, faults...)) {
	case "crash":
		p.kill()
		restart()
	case "close":
		w.log("%s is closed", p.addr)
		p.closing = true
		w.after(0, p, func() { p.core.Stop(); p.step() })
	case "pause":
		w.log("%s is paused for %s", p.addr, lasts)
		p.pausedUntil = max(p.pausedUntil, w.now+lasts)
		w.removeWhenDown(m)
	case "cut":
		lasts = ttl/2 + w.upTo(2*ttl)
		w.log("%s is cut off for %s", p.addr, lasts)
		if p.cutUntil = w.now + lasts; w.chance(700) {
			p.blindUntil = p.cutUntil + w.upTo(ttl)
		}
		w.mayRevoke(m)
		w.removeWhenDown(m)
	case "wipe":
		w.log("%s loses its disk", p.addr)
		p.kill()
		m.disk.destroyed, m.disk = true, w.newDisk()
		restart()
	case "twin":
		w.log("%s is started elsewhere while it still runs", m.id)
		p.cutUntil, p.blindUntil = w.now+pick(w, 0, ttl+ttl/4, 3*ttl), w.now+pick(w, 0, 3*ttl)
		w.after(2*ttl+lasts, nil, func() { p.kill(); p.disk.destroyed = true })
		m.process, m.addr, m.disk = nil, m.addr+"'", w.newDisk()
		w.start(m)
		w.mayRevoke(m)
	case "revoke":
		for _, other := range w.machines {
			if other == m || w.chance(500) {
				c.revoke(other.id)
			}
		}
	case "outage":
		c.outage(lasts, w.chance(500))
	case "stale caller":
		pick(w, w.callers...).blindUntil = w.now + lasts
	case "abort":
		if len(c.state.Open) > 0 {
			c.abort(w.IntN(len(c.state.Open)))
			w.after(w.upTo(200*ms), nil, w.plan)
		}
	case "force":
		w.remove(m.id, true)
	}
}

// mayRevoke has etcd drop a lease while its holder is least likely to hear of it.
func (w *world) mayRevoke(m *machine) {
	if w.chance(400) {
		w.after(w.upTo(ttl/2), nil, func() { w.coordinator.revoke(m.id) })
	}
}

func (w *world) removeWhenDown(m *machine) {
	if w.chance(600) {
		w.after(ttl+w.upTo(ttl/4), nil, func() {
			w.remove(m.id, w.chance(600))
		})
	}
}

// heal runs without new faults until the ring is at rest, and reads every key.
func (w *world) heal() {
	w.log("HEAL")
	for _, m := range w.machines {
		if m.process != nil {
			w.start(m)
		}
	}
	for began := w.now; ; w.runFor(250 * ms) {
		unrest := w.unrest()
		if unrest == "" {
			break
		}
		if waited := w.now - began; waited > 60*time.Second {
			w.fail("%s", unrest)
		} else if waited >= 4*time.Second && waited%(2*time.Second) == 0 {
			w.acceptLosses()
		}
	}
	reading := 0
	for _, k := range w.keys {
		if c := w.callers[0]; w.ring().NumNodes() > 0 {
			c.ring = w.ring()
			var read func(error)
			read = func(err error) {
				if err == nil || w.ring().NumNodes() == 0 {
					reading--
				} else {
					w.after(50*ms, nil, func() { c.ring = w.ring(); c.operate(k, guard.Read, read) })
				}
			}
			reading++
			c.operate(k, guard.Read, read)
		}
	}
	for began := w.now; reading > 0; w.runFor(20 * ms) {
		if w.now-began > 30*time.Second {
			w.fail("stuck: a key cannot be read from a ring at rest")
		}
		w.acceptLosses()
	}
}

// unrest says what keeps the ring from being at rest.
func (w *world) unrest() string {
	s := w.coordinator.state
	if len(s.Open) > 0 {
		return fmt.Sprintf("stuck: change %d (%s) has not ended, in phase %s", s.Open[0].ID, s.Open[0].Summary, s.Ring.Phase())
	}
	for _, n := range s.Ring.Nodes() {
		if !n.Up {
			return "stuck: node " + n.ID + " stays down"
		}
	}
	if s.Ring.NumNodes() == 0 {
		return ""
	}
	return w.leftovers()
}

// acceptLosses does what only an operator may: it forces out the nodes whose
// disks are gone, if some range has too few others.
func (w *world) acceptLosses() {
	s := w.coordinator.state
	var lost []string
	for _, m := range w.machines {
		if member, ok := s.Ring.Node(m.id); ok && !w.stateless && (member.Storage != m.disk.storage || member.State == ring.Joining && s.Ring.Phase() == ring.Cutover) {
			lost = append(lost, m.id)
		}
	}
	if !slices.ContainsFunc(s.Ring.Ranges(), func(rg ring.Range) bool {
		kept := slices.DeleteFunc(slices.Clone(rg.Owners), func(id string) bool { return slices.Contains(lost, id) })
		return len(kept) < lease.FewestWithAllWrites(len(rg.Owners))
	}) {
		return
	}
	// They go in one change: removed one by one, each would wait for the others.
	for i, c := range s.Open {
		if c.Batch.Force && !s.Runs(c.ID) && !slices.Equal(c.Batch.Leave, lost) {
			w.coordinator.abort(i)
		}
	}
	w.force(change.Batch{Leave: lost})
}
