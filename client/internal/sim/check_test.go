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
	// purged is the newest delete that some node has purged.
	purged record
	// exempt says that an operator has accepted the loss of the key's data.
	exempt bool

	// fence and lease are those of the last acquisition. owner is nil once it has
	// released the key.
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

// checkStamp checks that a write has one stamp, and a stamp one write.
func (w *world) checkStamp(r record) {
	have := &w.stamps[r.value-1]
	if have.IsZero() {
		*have = r.stamp
	} else if *have != r.stamp {
		w.fail("repeated write: write %d was sent with two stamps", r.value)
	}
}

// checkAnswer checks an operation against what was known when it began.
func (w *world) checkAnswer(k *key, op guard.Op, floor, r record) {
	if op == guard.Read {
		w.stats.reads++
		r = w.meaning(k, r)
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
	case w.hasWrongStamp(k, r):
		w.fail("wrong stamp: write %d of key %s", r.value, k)
	}
	// On an exclusive ring, what has been read stays too.
	if (op == guard.Write || w.exclusive()) && r.stamp.After(k.floor.stamp) {
		k.floor = r
		w.checkReplicas()
	}
}

// hasWrongStamp reports whether a record has a stamp that its write was not sent
// with, or that of another write.
func (w *world) hasWrongStamp(k *key, r record) bool {
	notItsOwn := r.value != 0 && w.stamps[r.value-1] != r.stamp
	anothers := r.value != k.floor.value && r.stamp == k.floor.stamp
	return notItsOwn || anothers
}

// lacksFloor reports whether a disk still exists, and is without a key's floor.
func (w *world) lacksFloor(storage string, k *key) bool {
	return slices.ContainsFunc(w.disks, func(d *disk) bool {
		return d.storage == storage && !d.destroyed && k.floor.stamp.After(w.recordOn(d, k).stamp)
	})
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
		readers := rg.Readers(r.Phase())
		lacking := 0
		for _, id := range readers {
			member, _ := r.Node(id)
			if lease.RoleOf(r, member, rg).Read && w.lacksFloor(member.Storage, k) {
				lacking++
			}
		}
		if lacking >= lease.Majority(len(readers)) {
			w.fail("lost write: a majority of %v lacks write %d of key %s", readers, k.floor.value, k)
		}
	}
}

// checkCommit exempts the keys that a forced step puts at risk as its plan said,
// and checks the rest.
func (w *world) checkCommit(before *transition.State, step *transition.Step) {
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
	if !rg.Moving {
		return false
	}
	oldUp, newUp := 0, 0
	for _, id := range rg.Owners {
		if n, _ := r.Node(id); n.Up && !n.Waived && lease.Holds(n, rg) {
			oldUp++
		}
	}
	for _, id := range rg.Next {
		if n, _ := r.Node(id); n.Up && !n.Waived {
			newUp++
		}
	}
	tooFewOld := oldUp < lease.FewestWithAllWrites(len(rg.Owners))
	replicasChange := len(rg.Next) != len(rg.Owners)
	tooFewNew := replicasChange && newUp < lease.Majority(len(rg.Next))
	return tooFewOld || tooFewNew
}

// checkReport checks that what a barrier will count is true of the lease's holder.
func (w *world) checkReport(id string, l lease.Lease) {
	if slices.ContainsFunc(w.disks, func(d *disk) bool { return d.storage == l.Claim.Storage && d.acknowledged < l.Report.Ack }) {
		w.fail("false acknowledgement: epoch %d counts for %s on %s, which has not reached it", l.Report.Ack, id, l.Claim.Storage)
	}
}

// checkJobStart checks a job as the core hands it out.
func (p *process) checkJobStart(j *handoff.Job) {
	r := p.core.Ring()
	for _, k := range p.keysIn(j.Spans) {
		rg := r.RangeOf(k.hash)
		switch j.Kind {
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
			moveIsKnown := !rg.Moving && aware >= lease.Majority(len(rg.Owners))
			if p.disk.holds(k) && !moveIsKnown {
				p.fail("early drop: %s drops key %s before a majority of %v knows that it has it", p.addr, k, rg.Final())
			}
		}
	}
}

// checkAcquire checks that a key has no other owner, and that its fence rises.
func (p *process) checkAcquire(k *key, fence guard.Fence) {
	p.stats.acquired++
	if other := k.owner; other != nil && !other.dead {
		// Once its lease has expired, an owner may be slow to release, and if it is
		// paused it may not even know.
		leased := p.now < p.coordinator.expiries[leaseNumber(k.lease)]
		paused := other.pausedUntil+ms >= p.now
		owns := other.core.Owns(handoff.Ownership{Span: ring.Span{First: k.hash, Last: k.hash}, Fence: k.fence})
		stillServes := owns && !paused
		if other == p || leased || stillServes {
			p.fail("two owners: %s acquires key %s, which %s has not released", p.addr, k, other.addr)
		}
	}
	rose := fence.Compare(k.fence) > 0
	retried := fence.Compare(k.fence) == 0 && k.retry
	if !rose && !retried {
		p.fail("fence did not rise: %s acquires key %s with %s after %s", p.addr, k, fence, k.fence)
	}
	_, k.lease = p.core.Call()
	k.fence = fence
	k.owner = p
	k.retry = false
}

// checkServing checks an exclusive owner as it admits or answers a request.
func (p *process) checkServing(k *key, fence guard.Fence) {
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
			if p.disk.holds(k) && !slices.Contains(w.ring().RangeOf(k.hash).Owners, p.machine.id) {
				return fmt.Sprintf("leftover: %s still holds key %s", p.addr, k)
			}
		}
	}
	return ""
}
