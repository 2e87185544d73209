package sim

import (
	"slices"
	"time"

	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/ring"
)

// runCallbacks makes the calls of an Acquire or a Release job, one after another.
func (p *process) runCallbacks(j *handoff.Job) {
	owned := j.Callback()
	if owned == nil {
		p.finish(j, nil)
		return
	}
	var keys []*key
	for _, o := range owned {
		for _, k := range p.keysIn(ring.Spans{o.Span}) {
			keys = append(keys, k)
			if j.Kind == handoff.Acquire {
				p.checkAcquire(k, o.Fence)
			}
		}
	}
	p.after(p.callbackTime(keys), p, func() {
		var err error
		if j.Kind == handoff.Acquire && (p.chance(p.failedWork) || p.cannotAcquire(keys)) {
			err = errBroken
		}
		if p.trace != nil && (len(keys) > 0 || err != nil) {
			p.log("%s returns from %s %v: %v", p.addr, j, keys, err)
		}
		if err != nil || j.Kind == handoff.Release {
			p.noteOwnerless(keys, err != nil)
		}
		j.CallbackReturned(err)
		p.runCallbacks(j)
	})
}

// callbackTime is short for a partition without keys. For one with keys a call may hang,
// whatever its context says, and for longer than a lease.
func (p *process) callbackTime(keys []*key) time.Duration {
	if len(keys) == 0 {
		return p.upTo(ms)
	}
	if p.chance(p.hangingStore / 2) {
		return p.upTo(4 * ttl)
	}
	return p.workTime()
}

// noteOwnerless notes that a Release, or an Acquire that failed, has left keys without an owner.
func (p *process) noteOwnerless(keys []*key, failedToAcquire bool) {
	for _, k := range keys {
		if k.owner == p {
			k.owner = nil
			k.retry = failedToAcquire
		}
	}
}

// badKey is a key whose Acquire fails every time, on one node or on all.
type badKey struct {
	*key
	// on is the node's id, or empty for all.
	on string
}

func (p *process) cannotAcquire(keys []*key) bool {
	return p.bad != nil && slices.Contains(keys, p.bad.key) && (p.bad.on == "" || p.bad.on == p.machine.id)
}

// maySpoilAKey chooses a bad key in some schedules.
func (w *world) maySpoilAKey() {
	if !w.exclusive() || w.plannedOnly || !w.chance(300) {
		return
	}
	w.bad = &badKey{key: pick(w, w.keys...), on: pick(w, "", "a", "a", "b")}
	w.log("key %s cannot be acquired on %q", w.bad.key, w.bad.on)
}

// checkBadKey checks, on a ring at rest, that a bad key keeps no other partition from being
// served, and that it is reported unless another node has taken it. It then mends the key.
func (w *world) checkBadKey() {
	bad := w.bad
	defer func() { w.bad = nil }()
	if bad == nil || w.ring().NumNodes() == 0 {
		return
	}
	w.readKeys(w.keys, w.isAcquiredWithBadKey)

	// An earlier fault may yet cost the member that it could move to.
	canMove := func() bool {
		s := w.coordinator.state
		return w.stateless && bad.on != "" && s.Ring.NumNodes() > 1 && len(s.CordonsInForce()) == 0
	}
	if canMove() {
		w.readKeys(w.keys, func(k *key) bool { return w.isAcquiredWithBadKey(k) && !canMove() })
		if len(w.coordinator.state.Failures) > 0 {
			w.stats.relocated++
		}
		return
	}
	for began := w.now; !w.isServedOrReported(bad.key); w.runFor(50 * ms) {
		if w.now-began > 10*time.Second {
			w.fail("stuck: key %s is neither served nor reported", bad.key)
		}
		w.acceptLosses() // an earlier fault may yet cost a disk
	}
	if bad.owner == nil {
		w.stats.unacquired++
	}
}

// isAcquiredWithBadKey reports whether a key has the bad one's partition or, on a ring without
// partitions, its range. Ranges may yet be joined, if an earlier fault costs a member.
func (w *world) isAcquiredWithBadKey(k *key) bool {
	shared, err := w.ring().SpanOfPartition(ring.Partition(w.bad.hash, w.ring().NumPartitions()))
	if err != nil {
		shared = w.ring().RangeOf(w.bad.hash).Span
	}
	return shared.Contains(k.hash)
}

func (w *world) isServedOrReported(k *key) bool {
	s := w.coordinator.state
	owner, hasOwner := s.Ring.Owner(k.name)
	if !hasOwner {
		return true // the last member has been forced out meanwhile
	}
	span := ring.Span{First: k.hash, Last: k.hash}
	if s.Leases[owner.ID].Report.Unserved.MayInclude(span) {
		return true
	}
	hasKey := func(o handoff.Ownership) bool { return o.Contains(k.hash) }
	return k.owner != nil && slices.ContainsFunc(k.owner.core.Owned(), hasKey)
}
