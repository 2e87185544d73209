package transition

import (
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// A node that hangs keeps its lease, and nothing says when it is well again. So a wave
// that it holds up is given up only if something else can move meanwhile. The node is
// then left out of the waves for a while, or until there is nothing else to do.

// LeftOut is a node that has cost a wave, and whose ranges stay out of the next ones.
type LeftOut struct {
	Node string `json:"node"`
	// Why is a whole sentence, which names the node.
	Why string `json:"why"`
	// Lease is the one that the node held. With another, it has been restarted.
	Lease int64 `json:"lease,string"`
	// Epoch ended the wave, and For is how long the node stays out after that.
	Epoch uint64        `json:"epoch"`
	For   ring.Duration `json:"for"`
	// HoldsUpWrites says that each try harms callers, so the node stays out even if nothing else moves.
	HoldsUpWrites bool `json:"holds_up_writes,omitempty"`
}

func (s *State) applies(out LeftOut) bool {
	return s.holdsLease(out.Node) && s.Leases[out.Node].ID == out.Lease
}

func (s *State) isLeftOut(id string) bool { return len(s.waitsForLeftOut([]string{id})) > 0 }

// withoutLeftOut returns the ranges that involve none of some nodes that are left out.
func (s *State) withoutLeftOut(ranges []ring.Range, nodes []LeftOut) []ring.Range {
	if len(nodes) == 0 {
		return ranges
	}
	return filter(ranges, func(rg ring.Range) bool {
		return !slices.ContainsFunc(nodes, func(out LeftOut) bool { return involves(rg, out.Node) && s.applies(out) })
	})
}

func involves(rg ring.Range, id string) bool {
	return slices.Contains(rg.Owners, id) || slices.Contains(rg.Next, id)
}

// waitsForLeftOut returns a wait for each of these nodes that is left out.
func (s *State) waitsForLeftOut(ids []string) []change.Wait {
	return s.waitsOf(filter(s.LeftOut, func(out LeftOut) bool { return slices.Contains(ids, out.Node) }))
}

// waitsOf returns a wait for each of these records that still applies.
func (s *State) waitsOf(records []LeftOut) (waits []change.Wait) {
	for _, out := range records {
		if s.applies(out) {
			why := fmt.Sprintf("%s; it is left out of the waves for up to %s, or until it is restarted", out.Why, out.For)
			waits = append(waits, change.Wait{Node: out.Node, Why: why})
		}
	}
	return waits
}

// pausedChangeUndoneBy returns a half done change of replicas or layout that some changes must wait
// for while nodes are left out, or zero. They would place without regard to it, and so undo its waves.
// That gives it ranges to move again, and the same data would go back and forth until the nodes are back.
func (s *State) pausedChangeUndoneBy(changes []Change) (id uint64) {
	placesAll := func(c Change) bool {
		return s.rankOf(&c.Batch) == ordinaryRank && (len(c.Batch.Replace) > 0 || !onlyTakesRangesAway(c.Batch))
	}
	if !slices.ContainsFunc(s.LeftOut, s.applies) || !slices.ContainsFunc(changes, placesAll) {
		return 0
	}
	for _, other := range s.halfDoneApartFrom(changes) {
		if setsReplicasOrLayout(&other.Batch) && !other.reverses {
			return other.ID
		}
	}
	return 0
}

// leaveOut adds the nodes of some waits to those that a step's head leaves out.
func (s *State) leaveOut(step *Step, waits []change.Wait, like LeftOut) {
	if len(step.Head.Begun) == 0 {
		return // no change is left that could wait for them
	}
	list := filter(step.Head.LeftOut, s.applies)
	for _, wait := range waits {
		out := like
		out.Node, out.Why, out.Lease, out.Epoch = wait.Node, wait.Why, s.Leases[wait.Node].ID, step.Ring.Epoch()
		if s.applies(out) && !slices.ContainsFunc(list, func(other LeftOut) bool { return other.Node == out.Node }) {
			list = append(list, out)
		}
	}
	step.Head.LeftOut = list
}

// patience returns how long a wave may go without progress before others get their turn.
// It doubles with each wave that was given up, since a source may only be slow to start.
func (s *State) patience(wavesGivenUp int) time.Duration {
	settings := s.Ring.Settings()
	first := min(3*time.Duration(settings.LeaseTTL), time.Duration(settings.PhaseTimeout)/2)
	const mostDoublings = 16
	return first << min(wavesGivenUp, mostDoublings)
}

// mostOfRunning returns the highest of some count in the running changes' records.
func (s *State) mostOfRunning(count func(*Begun) int) (most int) {
	for _, id := range s.Active.Changes {
		if b := s.BegunOf(id); b != nil {
			most = max(most, count(b))
		}
	}
	return most
}

// giveUpIfStalled returns the step that ends a wave without the nodes that hold it up, or
// nil if it is too early for that, or nothing could move instead.
func (m *Machine) giveUpIfStalled(s *State, b *barrier) (*Step, error) {
	now, since := m.clock.Now, m.countFrom(m.progress.last)
	if !m.reached(since.Add(s.patience(0))) {
		return nil, nil
	}
	stalls := s.mostOfRunning(func(b *Begun) int { return b.Stalls })
	outOfPatience := m.reached(since.Add(s.patience(stalls)))
	present := stall{s.situation(), len(b.awaited), len(s.LeftOut), outOfPatience}
	if m.notGivenUp == present {
		return nil, nil // trying costs a placement
	}

	culprits := b.culprits()
	step, err := s.endWaveWithout(culprits, now)
	if err != nil {
		return nil, err
	}
	step.Head.alterBegun(s.Active.Changes, func(b *Begun) { b.Stalls++ })
	s.leaveOut(step, culprits, LeftOut{For: ring.Duration(s.patience(stalls + 1))})

	after := s.After(step)
	q := after.queue()
	if !outOfPatience {
		q.ready = filter(q.ready, func(c Change) bool { return !s.Runs(c.ID) })
	}
	freesKeys := s.Ring.Phase() == ring.Cutover && slices.ContainsFunc(s.Index.Moving(), func(rg ring.Range) bool { return !b.isHeldByOwner(rg) })
	if !freesKeys && after.start(&q, now) == nil {
		m.notGivenUp = present
		return nil, nil
	}
	return step, nil
}

// stall tells apart the states in which giving a wave up may turn out differently.
type stall struct {
	situation
	awaited, leftOut int
	outOfPatience    bool
}

// culprits returns the waits of the barrier, without those of nodes that only wait for a source.
func (b *barrier) culprits() []change.Wait {
	stalled := map[string]bool{}
	for _, wait := range b.stalledSources() {
		stalled[wait.Node] = true
	}
	return filter(b.waits(), func(wait change.Wait) bool {
		return stalled[wait.Node] || !stalled[b.s.Leases[wait.Node].Report.Stalled]
	})
}

// endWaveWithout undoes the running wave. In cutover it undoes only the ranges whose old owner
// has not let go of them. That is safe only on an exclusive ring: there the new owner has
// not begun to serve, and the old one has every write.
func (s *State) endWaveWithout(culprits []change.Wait, now time.Time) (*Step, error) {
	if s.Ring.Phase() == ring.Cutover {
		b := s.barrier()
		// No range may be left without an owner while the ring has members.
		return s.finishWave(func(rg ring.Range) bool { return b.isHeldByOwner(rg) || len(rg.Next) == 0 }, now)
	}
	return s.abort(nil, reasonsOf(culprits), now)
}

// isHeldByOwner reports whether a range's old owner holds its lease, and has not acknowledged the phase.
func (b *barrier) isHeldByOwner(rg ring.Range) bool {
	return slices.ContainsFunc(rg.Owners, func(id string) bool { return b.awaited[id] != "" })
}

// readmit returns the step that lets nodes back into the waves, or nil. idle says that no wave can start.
func (m *Machine) readmit(s *State, idle bool) *Step {
	since := make(map[uint64]time.Time, len(s.LeftOut))
	stillOut := filter(s.LeftOut, func(out LeftOut) bool {
		since[out.Epoch] = m.firstSeen(m.leftOutSince[out.Epoch])
		mayTryAtOnce := idle && !out.HoldsUpWrites
		return s.applies(out) && !mayTryAtOnce && !m.reached(since[out.Epoch].Add(time.Duration(out.For)))
	})
	m.leftOutSince = since
	if len(stillOut) == len(s.LeftOut) {
		return nil
	}
	step := &Step{Head: s.Head}
	step.Head.LeftOut = stillOut
	return step
}

// firstSeen returns a remembered time, or the present one if there is none.
func (m *Machine) firstSeen(remembered time.Time) time.Time {
	if remembered.IsZero() {
		return m.clock.Now
	}
	return remembered
}

// isAbsent reports whether a node that a change adds cannot take ranges, for want of a lease.
func (s *State) isAbsent(id string) bool {
	return s.rules().nodesHoldLeases && (!s.holdsLease(id) || s.isNewcomer(id) && !s.isUp(id))
}

// giveUpOnAbsent ends a change whose new node has been away for phase_timeout since it took
// part in a wave, or returns nil. If only that node has some data, the change goes on waiting.
func (m *Machine) giveUpOnAbsent(s *State) *Step {
	before := m.absentSince
	m.absentSince = nil
	if s.Pace().Paused || s.Ring.Held() != 0 {
		return nil
	}
	timeout := s.Ring.Settings().PhaseTimeout
	for _, b := range s.Begun {
		absent := filter(b.Added, s.isAbsent)
		if len(absent) == 0 || b.TakingBack != nil || s.Runs(b.Change) {
			continue
		}
		if m.absentSince == nil {
			m.absentSince = map[uint64]time.Time{}
		}
		since := m.firstSeen(before[b.Change])
		m.absentSince[b.Change] = since
		if m.reached(m.countFrom(since).Add(time.Duration(timeout))) && len(s.downOwnersNeededToRemove(b.Added)) == 0 {
			m.absentSince = before // the others' times stand
			why := change.AboutNodes(absent, "lost {its} {lease} before {it} had joined, and {was} not back within "+timeout.String())
			return s.endStep([]Change{s.openChange(b.Change)}, change.Aborted, why, m.clock.Now)
		}
	}
	return nil
}
