package sim

import (
	"slices"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

// absence is what the checker knows of why a node is no member.
type absence struct {
	// mayReturn says that Ringward removed the node, and that no operator has asked for that.
	mayReturn bool
	// These are set once an operator's removal is done: its epoch, and what must stay out.
	removedIn uint64
	storage   string
	process   *process
}

// upkeepStats counts what a ring has done by itself.
type upkeepStats struct {
	failovers, handovers, evictions, returns, keptOut int
	cordons                                           cordonStats
}

func (s *upkeepStats) add(other upkeepStats) {
	s.failovers += other.failovers
	s.handovers += other.handovers
	s.evictions += other.evictions
	s.returns += other.returns
	s.keptOut += other.keptOut
	s.cordons.add(other.cordons)
}

func isOperators(c transition.Change) bool { return c.By == "operator" }

// checkUpkeep follows who comes and goes in a step, and checks what an eviction moves.
func (w *world) checkUpkeep(before *transition.State, step *transition.Step) {
	for _, m := range w.machines {
		was, wasMember := before.Ring.Node(m.id)
		_, isMember := step.Ring.Node(m.id)
		switch {
		case isMember && !wasMember:
			if m.absence.mayReturn {
				w.stats.upkeep.returns++
			}
			m.absence = absence{}
		case wasMember && !isMember:
			w.noteRemoval(m, was, before, step)
		}
	}
	onlyRingwardAsked := !slices.ContainsFunc(before.Open, func(c transition.Change) bool { return c.By != transition.Coordinator })
	begins := before.Ring.Phase() == ring.Stable && step.Ring.Phase() == ring.Announce
	takesBack := slices.ContainsFunc(before.Begun, func(b transition.Begun) bool { return b.TakingBack != nil })
	if !w.stateless && onlyRingwardAsked && begins && !takesBack {
		for rg := range step.Ring.All() {
			if rg.Moving && len(rg.Next) < min(len(rg.Owners), step.Ring.Settings().Replicas) {
				w.fail("too few copies: Ringward by itself moves a range from %v to %v", rg.Owners, rg.Next)
			}
		}
	}
}

func (w *world) noteRemoval(m *machine, was ring.Node, before *transition.State, step *transition.Step) {
	var removals []transition.Change
	for _, c := range before.Open {
		if slices.Contains(c.Batch.Removals(), m.id) && !c.Batch.Rebuilds(m.id) {
			removals = append(removals, c)
		}
	}
	isDone := func(c transition.Change) bool {
		return slices.ContainsFunc(step.Ended, func(s change.Status) bool { return s.ID == c.ID && s.State == change.Done })
	}
	i := slices.IndexFunc(removals, isDone)
	switch {
	case i < 0:
	case isOperators(removals[i]):
		m.absence = absence{removedIn: step.Ring.Epoch(), storage: was.Storage}
		if m.process != nil && m.process.core.Claim().FirstEpoch != 0 {
			m.absence.process = m.process
		}
	case removals[i].Batch.Stopping != "":
		w.stats.upkeep.handovers++
	case w.stateless:
		w.stats.upkeep.failovers++
	default:
		w.stats.upkeep.evictions++
	}
	if i >= 0 && !slices.ContainsFunc(removals, isOperators) {
		m.absence.mayReturn = true
	}
}

// noteRequest notes that an operator has had a say about some nodes.
func (w *world) noteRequest(batch change.Batch, by string) {
	for _, m := range w.machines {
		if by == "operator" && slices.Contains(batch.Nodes(), m.id) {
			m.absence.mayReturn = false
		}
	}
}

// checkStanding checks that a node which an operator removed is not invited back.
func (p *process) checkStanding(reply *wire.Lease) {
	a := p.machine.absence
	isTheRemovedOne := a.process == p || !p.stateless && a.storage == p.disk.storage
	if a.removedIn == 0 || reply.Epoch < a.removedIn || !isTheRemovedOne {
		return
	}
	p.stats.upkeep.keptOut++
	if reply.Standing == lease.Unknown || reply.Standing == lease.Waiting {
		p.fail("unasked return: %s was removed by an operator, and is told that it is %s", p.addr, reply.Standing)
	}
}

// handOver has a stateless node that is being closed ask to leave. It does not wait for the outcome.
func (p *process) handOver() {
	if _, l := p.core.Call(); l != nil {
		p.ask(func(c *coordinator) { c.submit(change.Batch{Leave: []string{p.machine.id}, Stopping: l.ID}, p.addr) })
	}
}

// loseWorkers kills some of a stateless ring's members, and requires that every key is
// served again while they stay away, with no operator's help.
func (w *world) loseWorkers() {
	members := slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool {
		_, isMember := w.ring().Node(m.id)
		return !isMember || m.process.dead
	})
	if len(members) < 2 {
		return
	}
	w.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	victims := members[:1+w.IntN(len(members)-1)]
	for _, m := range victims {
		m.process.kill()
	}
	survivors, killedAt := w.processes, w.now
	wasDisturbed := func(p *process) bool {
		// A late renewal may have prolonged the lease of the process before it.
		call, _ := p.core.Call()
		return p.dead || call == handoff.Grant || max(p.cutUntil, p.noEpochsUntil, p.pausedUntil) > killedAt
	}
	var busyUntil time.Duration
	for _, p := range survivors {
		busyUntil = max(busyUntil, p.busyUntil)
	}
	// The leases end, and then the ranges must move at once. A leader that is new waits a lease first.
	c := w.coordinator
	leases := c.state.Leases // a victim may be started again by an earlier fault's restart
	holdsLease := func(m *machine) bool { return leases[m.id].ID != 0 && c.state.Leases[m.id].ID == leases[m.id].ID }
	for limit := w.now + 10*ttl; w.now < limit && (slices.ContainsFunc(victims, holdsLease) || w.now < c.leadsSince+ttl); {
		w.runFor(ttl / 10)
	}
	// An heir cannot clear a range while a slow call from before is at work there. It is tried again after a pause.
	if busyUntil > killedAt+ttl/2 {
		w.runFor(max(0, busyUntil+ttl-w.now))
	}
	w.runFor(ttl)
	// An earlier fault may yet have ended a survivor, cut it off or removed it, and failover then waits for one.
	anyIsUp := len(c.state.DownNodes()) < w.ring().NumNodes()
	if anyIsUp && !slices.ContainsFunc(survivors, wasDisturbed) {
		for _, m := range victims {
			if n, isMember := w.ring().Node(m.id); isMember && !n.Up {
				w.fail("no failover: %s is still a member", m.id)
			}
		}
		w.readEveryKey()
	}
	for _, m := range members {
		w.start(m)
	}
	w.runUntilAtRest()
}

// loseAReplica kills a member that keeps data. It must be evicted, or the ring must say why
// not. Then it comes back with its old disk, and no write may be lost either way.
func (w *world) loseAReplica() {
	m, c := pick(w, w.machines...), w.coordinator
	if _, isMember := w.ring().Node(m.id); !isMember || m.process.dead {
		return
	}
	if w.chance(200) {
		c.submit(change.Batch{Cordoning: change.Cordoning{Cordon: []string{m.id}}}, "operator")
	}
	m.process.kill()
	isSettled := func() bool {
		_, isMember := w.ring().Node(m.id)
		isHeldBack := slices.ContainsFunc(c.state.HeldBack, func(held change.HeldBack) bool { return slices.Contains(held.Nodes, m.id) })
		return !isMember || isHeldBack || w.removalSaysWhyItWaits(m.id) || !m.process.dead
	}
	for limit := w.now + 30*ttl; !isSettled(); w.runFor(ttl / 4) {
		if w.now > limit {
			w.fail("no eviction: %s is still a member, and no reason is given", m.id)
		}
	}
	if c.cordoned[m.id] {
		w.stats.upkeep.cordons.spared++
	}
	for _, k := range w.keys {
		w.callers[0].operate(k, guard.Write, func(error) {}) // so that its disk is out of date
	}
	w.runFor(ttl / 4)
	for _, m := range w.machines {
		if m.process != nil {
			w.start(m)
		}
	}
	w.runUntilAtRest()
	w.readEveryKey()
}

// removalSaysWhyItWaits reports whether an operator's removal of a node, which takes the place
// of its eviction, shows what it waits for.
func (w *world) removalSaysWhyItWaits(id string) bool {
	s := w.coordinator.state
	for i, status := range s.StatusesWith(s.Holdups()) {
		c := s.Open[i]
		if isOperators(c) && !s.Runs(c.ID) && slices.Contains(c.Batch.Removals(), id) && len(status.WaitingOn) > 0 {
			return true
		}
	}
	return false
}

// whoHasNotReturned names a node that runs, may come back by itself, and has not.
func (w *world) whoHasNotReturned() string {
	for _, m := range w.machines {
		if m.absence.mayReturn && !m.process.dead {
			return "no return: node " + m.id + " stays out"
		}
	}
	return ""
}
