package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

// key is what the checker knows of one key.
type key struct {
	name  string
	index int
	hash  uint64
	// floor is the newest write that every read must see from now on.
	floor record
	// exempt says that an operator has accepted the loss of the key's data.
	exempt bool

	// fence is that of the last acquisition, which owner has not yet released.
	fence guard.Fence
	owner *process
	lease *handoff.Lease
	// retry says that the last acquisition failed, so its fence was never used.
	retry bool
}

func (k *key) String() string { return k.name }

func (w *world) keysIn(spans ring.Spans) (keys []*key) {
	for _, k := range w.keys {
		if spans.Contains(k.hash) {
			keys = append(keys, k)
		}
	}
	return keys
}

func (w *world) describe(r *ring.Ring) string {
	var parts []string
	for _, k := range w.keys {
		rg := r.RangeOf(k.hash)
		parts = append(parts, fmt.Sprintf("%s@%d%v>%v", k, rg.Version, rg.Owners, rg.Next))
	}
	return strings.Join(parts, " ")
}

// stamped checks that a write has one stamp, and a stamp one write.
func (w *world) stamped(r record) {
	if have := &w.stamps[r.value-1]; have.IsZero() {
		*have = r.stamp
	} else if *have != r.stamp {
		w.fail("repeated write: write %d was sent with two stamps", r.value)
	}
}

// answered checks an operation against what was known when it began.
func (w *world) answered(k *key, op guard.Op, floor, r record) {
	if op == guard.Read {
		w.stats.reads++
	} else {
		w.stats.writes++
	}
	switch {
	case k.exempt || w.stateless:
		return
	case op == guard.Read && floor.stamp.After(r.stamp):
		w.fail("stale read: key %s gave write %d after write %d", k, r.value, floor.value)
	case op == guard.Write && !r.stamp.After(floor.stamp):
		w.fail("lost write: write %d to key %s is outranked by the earlier write %d", r.value, k, floor.value)
	case r.value != 0 && w.stamps[r.value-1] != r.stamp || r.value != k.floor.value && r.stamp == k.floor.stamp:
		w.fail("wrong stamp: write %d of key %s", r.value, k)
	}
	// On an exclusive ring, what has been read stays too.
	if (op == guard.Write || w.exclusive()) && r.stamp.After(k.floor.stamp) {
		k.floor = r
		w.checkReplicas()
	}
}

// checkReplicas looks for a majority that could answer a read with too little,
// without waiting for a read to happen to ask it.
func (w *world) checkReplicas() {
	r := w.ring()
	for _, k := range w.keys {
		if k.exempt || k.floor.value == 0 {
			continue
		}
		rg := r.RangeOf(k.hash)
		readers, lacking := rg.Readers(r.Phase()), 0
		for _, id := range readers {
			member, _ := r.Node(id)
			if lease.RoleOf(r, member, rg).Read && slices.ContainsFunc(w.disks, func(d *disk) bool {
				return d.storage == member.Storage && !d.destroyed && k.floor.stamp.After(d.records[k.index].stamp)
			}) {
				lacking++
			}
		}
		if lacking >= lease.Majority(len(readers)) {
			w.fail("lost write: a majority of %v lacks write %d of key %s", readers, k.floor.value, k)
		}
	}
}

// committed exempts the keys that a forced step puts at risk as its plan said,
// and checks the rest.
func (w *world) committed(before *transition.State, step *transition.Step) {
	w.stats.epochs++
	if step.Entry.Aborted != "" {
		w.stats.aborts++
	} else if before.Ring.Phase() == ring.Cutover && step.Ring.Phase() == ring.Stable {
		w.stats.moves++
	}
	if slices.ContainsFunc(before.Open, func(c transition.Change) bool { return c.Batch.Force }) {
		w.stats.forced++
		for _, k := range w.keys {
			if !k.exempt && w.inAPlan(before, k) && (atRisk(step.Ring, k) || atRisk(before.Ring, k)) {
				w.log("key %s is at risk", k)
				k.exempt = true
				w.stats.exempt++
			}
		}
	}
	w.checkReplicas()
}

// atRisk reports whether a key moves while too few of its owners are up.
func atRisk(r *ring.Ring, k *key) bool {
	rg := r.RangeOf(k.hash)
	up := func(ids []string, old bool) (count int) {
		for _, id := range ids {
			if n, _ := r.Node(id); n.Up && !n.Waived && (!old || lease.Holds(n, rg)) {
				count++
			}
		}
		return count
	}
	return rg.Moving && (up(rg.Owners, true) < lease.FewestWithAllWrites(len(rg.Owners)) ||
		len(rg.Next) != len(rg.Owners) && up(rg.Next, false) < lease.Majority(len(rg.Next)))
}

// checkReport checks that what a barrier will count is true of the lease's holder.
func (w *world) checkReport(id string, l lease.Lease) {
	if slices.ContainsFunc(w.disks, func(d *disk) bool { return d.storage == l.Claim.Storage && d.acknowledged < l.Report.Ack }) {
		w.fail("false acknowledgement: epoch %d counts for %s on %s, which has not reached it", l.Report.Ack, id, l.Claim.Storage)
	}
}

// starting checks a job as the core hands it out.
func (p *process) starting(j *handoff.Job) {
	r := p.core.Ring()
	for _, k := range p.keysIn(j.Spans) {
		switch rg := r.RangeOf(k.hash); j.Kind {
		case handoff.Acquire:
			p.acquiring(k, j.Owned[slices.IndexFunc(j.Owned, func(o handoff.Ownership) bool { return o.Contains(k.hash) })].Fence)
		case handoff.Clear, handoff.Copy:
			if !p.stateless && p.disk.Epoch < rg.Version {
				p.fail("unrecorded move: %s starts a %s under version %d, and its disk says %d", p.addr, j.Kind, rg.Version, p.disk.Epoch)
			}
		case handoff.Drop:
			aware := 0
			for _, m := range p.machines {
				if m.enforced >= rg.Version && slices.Contains(rg.Owners, m.id) {
					aware++
				}
			}
			if p.disk.records[k.index].value != 0 && (rg.Moving || aware < lease.Majority(len(rg.Owners))) {
				p.fail("early drop: %s drops key %s before a majority of %v knows that it has it", p.addr, k, rg.Final())
			}
		}
	}
}

func (p *process) acquiring(k *key, fence guard.Fence) {
	p.stats.acquired++
	if other := k.owner; other != nil && !other.dead {
		// Once its lease has expired, an owner may be slow to release, and if it is
		// paused it may not even know.
		leased, paused := p.now < p.coordinator.expiries[number(k.lease)], other.pausedUntil+ms >= p.now
		owns := other.core.Owns(handoff.Ownership{Span: ring.Span{First: k.hash, Last: k.hash}, Fence: k.fence})
		if other == p || leased || owns && !paused {
			p.fail("two owners: %s acquires key %s, which %s has not released", p.addr, k, other.addr)
		}
	}
	if order := fence.Compare(k.fence); order < 0 || order == 0 && !k.retry {
		p.fail("fence did not rise: %s acquires key %s with %s after %s", p.addr, k, fence, k.fence)
	}
	_, k.lease = p.core.Call()
	k.fence, k.owner, k.retry = fence, p, false
}

func (p *process) ending(j *handoff.Job, err error) {
	if failed := j.Kind == handoff.Acquire && err != nil; failed || j.Kind == handoff.Release {
		for _, k := range p.keysIn(j.Spans) {
			if k.owner == p {
				k.owner, k.retry = nil, failed
			}
		}
	}
}

// serving checks an exclusive owner as it admits or answers a request.
func (p *process) serving(k *key, fence guard.Fence) {
	if k.owner != p || k.fence != fence {
		p.fail("two owners: %s serves key %s with fence %s, after an acquisition with %s", p.addr, k, fence, k.fence)
	}
}

// leftovers says what a node still holds and does not own.
func (w *world) leftovers() string {
	for _, p := range w.processes {
		if _, drops := w.coordinator.state.Standing(p.machine.id, p.core.Claim()); !drops || w.stateless {
			continue
		}
		for _, k := range w.keys {
			if p.disk.records[k.index].value != 0 && !slices.Contains(w.ring().RangeOf(k.hash).Owners, p.machine.id) {
				return fmt.Sprintf("leftover: %s still holds key %s", p.addr, k)
			}
		}
	}
	return ""
}
