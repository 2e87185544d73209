package transition

import (
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// A failover spreads a node's ranges over many heirs, and waits for each. One that has just
// crashed too still holds its lease, and would keep all those keys unserved until that ends.
// While nodes go on crashing, no failover would ever finish. So a failover that an heir does
// not answer starts again without it, and the ring is evened out afterwards. So does the
// handover of a node that stops, which has only so long.

// Silent is a stateless member that has not answered in a failover or a handover. For a while, those give it nothing.
type Silent struct {
	Node  string `json:"node"`
	Lease int64  `json:"lease,string"`
	// Epoch is when the failover was undone for it.
	Epoch uint64 `json:"epoch"`
}

// timeToAnswer is how long some changes wait after the last heir that did answer. A
// handover has more patience than a failover, since its keys are served meanwhile.
func (s *State) timeToAnswer(changes []Change) time.Duration {
	forFailover := max(time.Duration(s.Ring.Settings().LeaseTTL)/15, 250*time.Millisecond)
	if s.isFailover(&changes[0].Batch) {
		return forFailover
	}
	return 3 * forFailover
}

func (s *State) isSilent(id string) bool {
	return slices.ContainsFunc(s.Silent, func(silent Silent) bool { return silent.Node == id })
}

// avoidSilentHeirs returns the step that undoes a failover or a handover whose heirs do not answer, or nil.
func (m *Machine) avoidSilentHeirs(s *State, b *barrier) (*Step, error) {
	running := s.running()
	if !s.cannotWaitForHeirs(running) || s.Ring.Phase() == ring.Cutover {
		return nil, nil
	}
	silent := b.nodes()
	isNewlySilent := func(id string) bool {
		heir := b.participant(id)
		owesAnswer := heir.serving && !heir.acknowledged
		onlyReceives := heir.Stateless && !s.isOldOwner(id)
		return owesAnswer && onlyReceives && !s.isSilent(id)
	}
	if countFunc(silent, isNewlySilent) < len(silent) || !s.canDoWithout(len(silent)) {
		return nil, nil
	}
	if !m.reached(m.countFrom(m.progress.last).Add(s.timeToAnswer(running))) {
		return nil, nil
	}
	step, err := s.abort(nil, change.AboutNodes(silent, "{does} not answer, so the move starts again without {them}"), m.clock.Now)
	if err != nil {
		return nil, err
	}
	step.Head.Target = nil
	step.Head.Silent = slices.Clone(s.Silent)
	for _, id := range silent {
		step.Head.Silent = append(step.Head.Silent, Silent{Node: id, Lease: s.Leases[id].ID, Epoch: step.Ring.Epoch()})
	}
	return step, nil
}

// cannotWaitForHeirs reports whether some changes are all failovers or handovers.
func (s *State) cannotWaitForHeirs(changes []Change) bool {
	return !slices.ContainsFunc(changes, func(c Change) bool { return !s.isFailover(&c.Batch) && c.Batch.Stopping == "" })
}

// isOldOwner reports whether the running wave needs a node whoever the heirs are.
func (s *State) isOldOwner(id string) bool {
	for rg := range s.Index.Of(id) {
		if rg.Moving && slices.Contains(rg.Owners, id) {
			return true
		}
	}
	return false
}

// canDoWithout reports whether some more members may count as silent. If most do not
// answer, they are more likely slow than dead, and the few others should not get everything.
func (s *State) canDoWithout(more int) bool {
	silent := len(s.Silent) + more
	return s.countHeirs()-silent >= max(silent, s.Ring.Settings().Replicas)
}

// countHeirs counts the members that could be given ranges.
func (s *State) countHeirs() int {
	removers, cordoned := s.removers(), s.cordonedNodes()
	return s.countServing(func(id string) bool { return !s.isUp(id) || cordoned[id] || removers.remove(id) })
}

// avoidedHeirs returns the members to which the proposal gives no ranges, although they are up.
func (p *proposal) avoidedHeirs() (ids []string) {
	s := p.from
	if len(s.Silent)+len(s.LeftOut) == 0 || !s.cannotWaitForHeirs(p.changes) {
		return nil
	}
	// No wave would move the ranges that are given to a node which is left out.
	for _, out := range s.LeftOut {
		if s.applies(out) && !s.isSilent(out.Node) {
			ids = append(ids, out.Node)
		}
	}
	// Unlike a silent node, such a one has had its time, so any number of them are passed over.
	if s.countHeirs()-len(s.Silent)-len(ids) < s.Ring.Settings().Replicas {
		ids = nil
	}
	if !s.canDoWithout(0) {
		return nil
	}
	for _, silent := range s.Silent {
		ids = append(ids, silent.Node)
	}
	return filter(ids, p.wanted.has)
}

// withAvoidedHeirsDown has placement take the avoided heirs for down.
func (p *proposal) withAvoidedHeirsDown(nodes []ring.Node) []ring.Node {
	avoided := setOf(p.avoidedHeirs())
	for i := range nodes {
		nodes[i].Up = nodes[i].Up && !avoided[nodes[i].ID]
	}
	return nodes
}

// forgetSilence returns the step that takes nodes off the list of the silent, or nil. By
// then each has either lost its lease, or kept it for longer than a dead node could.
func (m *Machine) forgetSilence(s *State) *Step {
	since := make(map[uint64]time.Time, len(s.Silent))
	stillSilent := filter(s.Silent, func(silent Silent) bool {
		since[silent.Epoch] = m.firstSeen(m.upkeep.silentSince[silent.Epoch])
		hasSameLease := s.Leases[silent.Node].ID == silent.Lease
		return hasSameLease && !m.reached(since[silent.Epoch].Add(2*time.Duration(s.Ring.Settings().LeaseTTL)))
	})
	m.upkeep.silentSince = since
	if len(stillSilent) == len(s.Silent) {
		return nil
	}
	step := &Step{Head: s.Head}
	step.Head.Silent = stillSilent
	return step
}
