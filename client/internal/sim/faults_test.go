package sim

import (
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

type fault string

// faults lists some twice, to make them more likely.
var faults = []fault{"crash", "close", "close", "pause", "cut", "cut", "wipe", "twin", "outage", "stale caller", "abort", "force", "revoke"}

// causeFault causes a fault, or an operator's answer to one. It prefers a node whose ranges are moving.
func (w *world) causeFault() {
	c := w.coordinator
	m := pick(w, w.machines...)
	if moving := c.state.Index.Moving(); len(moving) > 0 {
		id := pick(w, pick(w, moving...).Writers(ring.Stable)...)
		m = w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return m.id == id })]
	}
	p := m.process
	lasts := w.upTo(pick(w, 20*ms, ttl, 3*ttl))
	if !w.disturbing || p == nil || p.dead {
		return
	}
	restart := func() { w.after(lasts, nil, func() { w.start(m) }) }
	switch pick(w, w.commonest, pick(w, faults...)) {
	case "crash":
		p.kill()
		restart()
	case "close":
		w.log("%s is closed", p.addr)
		p.closing = true
		var grace time.Duration
		if w.stateless && w.chance(700) {
			p.handOver()
			grace = w.upTo(pick(w, 20*ms, ttl/2))
		}
		w.after(grace, p, func() {
			p.core.Stop()
			p.step()
		})
	case "pause":
		w.log("%s is paused for %s", p.addr, lasts)
		p.pausedUntil = max(p.pausedUntil, w.now+lasts)
		w.removeWhenDown(m)
	case "cut":
		lasts = ttl/2 + w.upTo(2*ttl)
		w.log("%s is cut off for %s", p.addr, lasts)
		p.cutUntil = w.now + lasts
		if w.chance(700) {
			p.noEpochsUntil = p.cutUntil + w.upTo(ttl)
		}
		w.mayRevoke(m)
		w.removeWhenDown(m)
	case "wipe":
		w.log("%s loses its disk", p.addr)
		p.kill()
		m.disk.destroyed = true
		m.disk = w.newDisk()
		restart()
	case "twin":
		w.log("%s is started elsewhere while it still runs", m.id)
		p.cutUntil = w.now + pick(w, 0, ttl+ttl/4, 3*ttl)
		p.noEpochsUntil = w.now + pick(w, 0, 3*ttl)
		w.after(2*ttl+lasts, nil, func() {
			p.kill()
			p.disk.destroyed = true
		})
		m.process = nil
		m.addr += "'"
		m.disk = w.newDisk()
		w.start(m)
		w.mayRevoke(m)
	case "revoke":
		for _, other := range w.machines {
			if other == m || w.chance(500) {
				c.revoke(other.id)
			}
		}
	case "outage":
		if w.chance(500) {
			c.outageWithEtcd(lasts)
		} else {
			c.outage(lasts)
		}
	case "stale caller":
		pick(w, w.callers...).noEpochsUntil = w.now + lasts
	case "abort":
		if len(c.state.Open) > 0 {
			c.abort(w.IntN(len(c.state.Open)))
			w.after(w.upTo(200*ms), nil, w.makeChange)
		}
	case "force":
		w.force(change.Batch{Leave: []string{m.id}})
	}
}

// mayRevoke has etcd drop a lease while its holder is least likely to hear of it.
func (w *world) mayRevoke(m *machine) {
	if w.chance(400) {
		w.after(w.upTo(ttl/2), nil, func() { w.coordinator.revoke(m.id) })
	}
}

// removeWhenDown may have an operator remove a node once its lease has run out.
func (w *world) removeWhenDown(m *machine) {
	if !w.chance(600) {
		return
	}
	w.after(ttl+w.upTo(ttl/4), nil, func() {
		batch := change.Batch{Leave: []string{m.id}}
		if w.chance(600) {
			w.force(batch)
		} else {
			w.coordinator.submit(batch, "operator")
		}
	})
}
