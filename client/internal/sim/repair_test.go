package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/internal/repair"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// repairWorld is what a schedule has for repair.
type repairWorld struct {
	// released are the ids of the nodes that take no part in repair.
	released []string
	// memory is how many writes a node remembers, and recordSize what a record counts
	// for in a digest. Large ones make comparisons split their spans.
	memory, recordSize int
	lastRepair         change.Repair
}

type repairStats struct {
	// merged counts the records that a Repair brought, and spared the copies that
	// compared first. orders are the requested repairs that were done.
	merged, spared, caughtUp, orders int
}

func (s *repairStats) add(other repairStats) {
	s.merged += other.merged
	s.spared += other.spared
	s.caughtUp += other.caughtUp
	s.orders += other.orders
}

// planRepair must be called before any node starts.
func (w *world) planRepair() {
	if w.exclusive() {
		return
	}
	w.memory = pick(w, 2, 64, 64)
	w.recordSize = pick(w, 100, 100, 400)
	if w.chance(100) {
		w.released = pick(w, []string{"a"}, []string{"d"}, []string{"a", "b"}, []string{"b", "c", "d"})
	}
	pace := ring.Pace{RepairEvery: ring.Duration(pick(w, 0, 0, 0, 3*time.Second))}
	w.coordinator.state.Paced.Set = &pace
	if w.chance(150) {
		w.after(w.upTo(disturbedFor), nil, w.coordinator.startRepair)
	}
}

// repairConfig takes away what the last process saved, as a node does with its file.
func (w *world) repairConfig(m *machine) *handoff.RepairConfig {
	if w.exclusive() || slices.Contains(w.released, m.id) {
		return nil
	}
	saved := m.disk.saved
	m.disk.saved = nil
	return &handoff.RepairConfig{Memory: w.memory, Random: w.Uint64(), Started: origin.Add(w.now), Saved: saved}
}

func (c *coordinator) startRepair() {
	c.lastRepair, _ = c.state.AdmitRepair(c.lastRepair, nil, "operator", origin)
	c.log("repair %d", c.lastRepair.ID)
	c.revision++
}

// callPeer tries serve at a job's source until it admits the call. The node then runs what
// serve gives to answer, or else failed, and only the first that arrives.
func (p *process) callPeer(j *handoff.Job, serve func(source *process, ticket *guard.Ticket, answer func(func())) (handoff.Verdict, bool), failed func(error)) {
	answered := false
	once := func(then func()) {
		if !answered {
			answered = true
			j.StopAwaitingSource()
			then()
		}
	}
	answer := func(then func()) { p.send(p, func() { once(then) }) }
	j.AwaitSource(p.clock())
	source := p.processAt(j.Source.Addr)
	p.whenSilent(j, source, func() { once(func() { failed(errBroken) }) })
	switch {
	case source == nil:
		answer(func() { failed(errBroken) })
	case !source.core.Repairs():
		answer(func() { failed(handoff.ErrNoRepair) })
	default:
		ticket := guard.Ticket{UID: "uid", Node: j.Source.ID, Version: j.Version}
		p.sendAndMayRepeat(source, func() {
			source.hold(func() (handoff.Verdict, bool) { return serve(source, &ticket, answer) }, func(err error) { answer(func() { failed(err) }) })
		})
	}
}

func (p *process) poll(j *handoff.Job) {
	p.callPeer(j, func(source *process, ticket *guard.Ticket, answer func(func())) (handoff.Verdict, bool) {
		offer, verdict, ok := source.core.AnswerPoll(ticket, j.Poll)
		if ok {
			answer(func() {
				offer.Writes = slices.Clone(offer.Writes) // as the wire does
				j.Offer = offer
				p.finish(j, nil)
			})
		}
		return verdict, ok
	}, func(err error) { p.finish(j, err) })
}

// finishCopy asks the source of a complete copy for its debts.
func (p *process) finishCopy(j *handoff.Job, err error) {
	if err != nil || !p.core.Repairs() {
		p.finish(j, err)
		return
	}
	p.callPeer(j, func(source *process, ticket *guard.Ticket, answer func(func())) (handoff.Verdict, bool) {
		debts, verdict, ok := source.core.Debts(ticket, j.Spans)
		if ok {
			answer(func() {
				j.Debts = debts
				p.finish(j, nil)
			})
		}
		return verdict, ok
	}, func(err error) {
		j.DebtsUnknown = !errors.Is(err, handoff.ErrNoRepair)
		p.finish(j, nil)
	})
}

// compare takes the next step of a job's comparison.
func (p *process) compare(j *handoff.Job) {
	step := j.Comparison.Next()
	groups := repair.Groups(step.Ask)
	spans := step.Merge.Union(slices.Concat(groups...))
	switch {
	case len(spans) == 0 && j.Kind == handoff.Copy:
		p.stats.repair.spared++
		p.finishCopy(j, nil)
	case len(spans) == 0:
		p.finish(j, nil)
	case slices.Contains(p.cancelled, j):
		p.finish(j, errBroken)
	default:
		p.lookAtSource(j, spans, func(theirs [maxKeys]record) {
			j.Progress.Add(1)
			if len(groups) > 0 {
				j.Comparison.Answer(p.digests(p.disk.records, groups), p.digests(theirs, groups))
			}
			for _, k := range p.keysIn(step.Merge) {
				if j.Kind == handoff.Repair && theirs[k.index].stamp.After(p.disk.records[k.index].stamp) {
					p.log("%s gets write %d of key %s from %s", p.addr, theirs[k.index].value, k, j.Source.ID)
					p.stats.repair.merged++
				}
				p.disk.merge(k, theirs[k.index])
			}
			p.compare(j)
		})
	}
}

// lookAtSource calls use with the source's records, once the node's own store gets to it.
// That happens even if the job has been cancelled by then.
func (p *process) lookAtSource(j *handoff.Job, spans ring.Spans, use func([maxKeys]record)) {
	failed := func(err error) {
		if j.Kind == handoff.Copy && errors.Is(err, handoff.ErrNoRepair) {
			p.copy(j)
		} else {
			p.finish(j, err)
		}
	}
	p.callPeer(j, func(source *process, ticket *guard.Ticket, answer func(func())) (handoff.Verdict, bool) {
		share, verdict := source.core.Share(ticket, spans)
		if share == nil {
			return verdict, false
		}
		p.after(source.hangTime()+p.workTime(), source, func() {
			records := source.disk.records
			if slices.Contains(source.cancelled, share) {
				answer(func() { failed(errBroken) })
			} else {
				answer(func() { p.after(p.hangTime()+p.workTime(), p, func() { use(records) }) })
			}
			for _, k := range p.keysIn(spans) {
				if j.Kind == handoff.Copy {
					source.exported[k.index] = max(source.exported[k.index], j.Version)
				}
			}
			source.finish(share, nil)
		})
		return verdict, true
	}, failed)
}

func (w *world) digests(records [maxKeys]record, groups []ring.Spans) []repair.Digest {
	digests := make([]repair.Digest, len(groups))
	for i, spans := range groups {
		for _, k := range w.keysIn(spans) {
			if value := records[k.index].value; value != 0 {
				digests[i].AddSpan(ring.Span{First: k.hash, Last: k.hash}, uint64(value), uint64(w.recordSize))
			}
		}
	}
	return digests
}

// checkCatchUp checks a node as it begins to say that it has caught up: it must have
// every write that was acknowledged before it asked for its lease.
func (p *process) checkCatchUp(call handoff.Call, report lease.Report) {
	if call == handoff.Grant {
		for _, k := range p.keys {
			p.floorsAtGrant[k.index] = k.floor
		}
	}
	if call != handoff.Renew || !report.CaughtUp || p.reported.CaughtUp || p.released != nil {
		return
	}
	p.stats.repair.caughtUp++
	r := p.core.Ring()
	self, member := p.core.Claim().Member(r, p.machine.id)
	for _, k := range p.keys {
		floor := p.floorsAtGrant[k.index]
		serves := member && lease.RoleOf(r, self, r.RangeOf(k.hash)).Read
		if serves && !k.exempt && floor.stamp.After(p.recordOn(p.disk, k).stamp) {
			p.fail("false catch-up: %s says that it has caught up, and lacks write %d of key %s", p.addr, floor.value, k)
		}
	}
}

// whyNotRepaired says what the replicas have yet to mend by themselves. No key has been read.
func (w *world) whyNotRepaired() string {
	s := w.coordinator.state
	for _, m := range w.machines {
		if _, member := s.Ring.Node(m.id); member && s.Leases[m.id].Behind() {
			return "stays behind: node " + m.id
		}
	}
	if w.released != nil {
		return ""
	}
	why := w.whyNotPurged()
	if why != "" || w.exclusive() {
		return why
	}
	for _, k := range w.keys {
		for _, m := range w.ownersOf(k) {
			if !k.exempt && k.floor.stamp.After(w.recordOn(m.disk, k).stamp) {
				return fmt.Sprintf("missed write: %s never gets write %d of key %s", m.id, k.floor.value, k)
			}
		}
	}
	if s.Pace().RepairEvery != 0 {
		return w.whyUnequal()
	}
	return ""
}

func (w *world) ownersOf(k *key) []*machine {
	owners := w.ring().RangeOf(k.hash).Owners
	return slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return !slices.Contains(owners, m.id) })
}

// whyUnequal also looks at the writes that were never acknowledged.
func (w *world) whyUnequal() string {
	for _, k := range w.keys {
		owners := w.ownersOf(k)
		for _, m := range owners {
			if w.recordOn(m.disk, k) != w.recordOn(owners[0].disk, k) {
				return fmt.Sprintf("unequal replicas: %s and %s differ in key %s", owners[0].id, m.id, k)
			}
		}
	}
	return ""
}

// repairDamage empties a replica of a ring at rest behind its node's back, and asks for
// a repair unless one comes by itself. That must end, and may be done only if the replicas are equal.
func (w *world) repairDamage() {
	if w.exclusive() || w.ring().NumNodes() == 0 || !w.chance(250) {
		return
	}
	if !w.plannedOnly && w.chance(500) {
		w.missWritesAndCrash()
		return
	}
	for _, p := range w.processes {
		w.runFor(max(0, max(p.hangsUntil, p.pausedUntil, p.cutUntil, p.noEpochsUntil)-w.now))
	}
	// A write that is still on its way would make the replicas differ, and a store may
	// be slow with a call after it has hung.
	w.runFor(longestDelay)
	w.awaitRepair() // an earlier one may have passed the damage by
	if slices.ContainsFunc(w.machines, w.lostItsData) {
		return // the member is a process that was started elsewhere too, and has yet to end
	}
	for _, k := range w.keys {
		k.exempt = true // the replica may have been the only one
	}
	pick(w, w.machines...).disk.records = [maxKeys]record{}
	if w.coordinator.state.Pace().RepairEvery != 0 {
		w.runUntilAtRest() // nobody need ask
		return
	}
	before := w.ring()
	w.coordinator.startRepair()
	w.awaitRepair()
	why := w.whyUnequal()
	// An earlier fault may yet lead to a change, and what moves leaves a repair incomplete.
	ranBesideAMove := before.Phase() != ring.Stable || w.ring().Epoch() != before.Epoch()
	switch {
	case w.lastRepair.State == change.RepairDone && why != "":
		w.fail("%s, after a repair that is done", why)
	case w.lastRepair.State == change.RepairDone:
		w.checkAllPurged()
		w.stats.repair.orders++
	case w.released == nil && !ranBesideAMove && !w.anyWasDownSince(before.Epoch()) && w.whyNotAtRest() == "":
		w.log("%+v", w.lastRepair)
		w.fail("stuck: a repair without faults is incomplete")
	}
}

// anyWasDownSince reports whether an epoch from the given one on shows a member as down. A ring
// looks at rest while the lease of a node that an earlier fault has ended still lasts.
func (w *world) anyWasDownSince(epoch uint64) bool {
	isDown := func(n ring.Node) bool { return !n.Up }
	return slices.ContainsFunc(w.coordinator.history, func(r *ring.Ring) bool {
		return r.Epoch() >= epoch && slices.ContainsFunc(r.Nodes(), isDown)
	})
}

// missWritesAndCrash has one node miss a write to each key, and all that remember that crash.
func (w *world) missWritesAndCrash() {
	running := w.processes
	pick(w, running...).kill()
	caller := w.callers[0]
	caller.ring = w.ring()
	for _, k := range w.keys {
		caller.operate(k, guard.Write, func(error) {})
	}
	w.runFor(50 * ms)
	for _, p := range running {
		p.kill()
		w.start(p.machine)
	}
	w.runFor(ttl + ttl/2) // the old leases look well until they end
	w.runUntilAtRest()
}

func (w *world) awaitRepair() {
	for began := w.now; w.lastRepair.State == change.RepairRunning; w.runFor(100 * ms) {
		if w.now-began > 30*time.Second {
			w.fail("stuck: repair %d does not end", w.lastRepair.ID)
		}
		w.lastRepair, _ = w.coordinator.state.EndOfRepair(w.lastRepair, origin)
		w.coordinator.revision++
	}
}
