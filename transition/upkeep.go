package transition

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/ringward/ringward/ring/change"
)

// retryAfter spaces out a repair that keeps being aborted.
const retryAfter = 10 * time.Second

// upkeepTimers is what a leader remembers in order to look after the fleet.
type upkeepTimers struct {
	losses      losses
	leases      map[string]leaseHistory // by stateless member
	returners   []returner
	silentSince map[uint64]time.Time // by a Silent's epoch
	// These are the verdicts on the state that Next was last given.
	toFailOver, flapping, toEvict []string

	lastAsked    map[string]time.Time // by the batch's summary
	lastFailover struct {
		epoch uint64
		at    time.Time
	}
}

// reviewFleet decides what Upkeep will ask for. It returns the step that stores what
// others must know of that, or nil: who may come back, and which removals are held back.
func (m *Machine) reviewFleet(s *State) (*Step, error) {
	m.upkeep.losses.observe(s, m.clock.Now)
	m.observeLeases(s)
	m.observeReturners(s)
	if s.Ring.Held() != 0 {
		return nil, nil
	}
	step, err := s.recordLeaveOfFormerMembers(m.clock.Now)
	if step != nil || err != nil {
		return step, err
	}
	var held holds
	down := s.DownNodes()
	m.upkeep.toFailOver = s.judgeFailovers(down, &held)
	m.upkeep.toEvict = m.judgeEvictions(s, down, &held)
	if !reflect.DeepEqual([]change.HeldBack(held), s.HeldBack) {
		step = &Step{Head: s.Head}
		step.Head.HeldBack = held
		return step, nil
	}
	return cmp.Or(m.forgetSilence(s), m.endWaits(s)), nil
}

// holds are the down members that are not removed, with one entry for each reason.
type holds []change.HeldBack

func (h *holds) add(why string, ids ...string) {
	i := slices.IndexFunc(*h, func(held change.HeldBack) bool { return held.Why == why })
	if i < 0 {
		i = len(*h)
		*h = append(*h, change.HeldBack{Why: why})
	}
	(*h)[i].Nodes = append((*h)[i].Nodes, ids...)
}

// Upkeep returns a change that the ring should ask for by itself, or nil: a failover, a
// relocation, the rebuild of a wiped node, an eviction, the join of a node that is back, or a
// rebalance. Call it when Next has returned nil, and submit the result as Coordinator.
func (m *Machine) Upkeep(s *State) *change.Batch {
	if s.Ring.Held() != 0 {
		return nil
	}
	for _, next := range []func(*State) *change.Batch{m.nextFailover, m.nextRelocation, m.nextRebuild, m.nextEviction, m.nextRejoin, m.nextRebalance} {
		if b := next(s); b != nil {
			return b
		}
	}
	return nil
}

// nextRebuild returns the rebuild of a member that has come back with another disk, or nil.
func (m *Machine) nextRebuild(s *State) *change.Batch {
	wiped := filter(s.DownNodes(), s.wiped)
	if len(wiped) == 0 {
		return nil
	}
	// A removal that waits does not spare a wiped node its rebuild, since it may
	// be waiting for a copy on that very node, or behind a change that needs it.
	beingDealtWith := map[string]bool{}
	waits, holdups := s.queue().waits, s.Holdups()
	for c := range s.changes() {
		for _, id := range c.Batch.Removals() {
			if len(waits[c.ID])+len(holdups[c.ID]) == 0 || c.Batch.Rebuilds(id) {
				beingDealtWith[id] = true
			}
		}
	}
	for _, id := range wiped {
		itself := change.Replacement{Old: id, New: change.Member{ID: id}}
		rebuild := &change.Batch{Replace: []change.Replacement{itself}, Reason: "the node came back with another disk"}
		if !beingDealtWith[id] && m.takeTurnToAsk(rebuild) {
			return rebuild
		}
	}
	return nil
}

func (m *Machine) nextEviction(s *State) *change.Batch {
	for _, id := range m.upkeep.toEvict {
		leave := &change.Batch{Leave: []string{id}, Reason: fmt.Sprintf("down for longer than evict_after (%s)", s.Ring.Settings().EvictAfter)}
		if m.takeTurnToAsk(leave) {
			return leave
		}
	}
	return nil
}

func (m *Machine) nextRebalance(s *State) *change.Batch {
	rebalance := &change.Batch{Rebalance: true, Reason: "a node that was down is back"}
	if len(s.DownWhenPlaced) > 0 && s.needsRebalance(setOf(s.DownNodes())) && m.takeTurnToAsk(rebalance) {
		return rebalance
	}
	return nil
}

// needsRebalance reports whether a node that placement had to work around is no
// longer down, and nothing under way will even the ring out.
func (s *State) needsRebalance(down map[string]bool) bool {
	oneIsBack := slices.ContainsFunc(s.DownWhenPlaced, func(id string) bool { return !down[id] && !s.isSilent(id) && !s.isLeftOut(id) })
	askedAlready := slices.ContainsFunc(s.Open, func(c Change) bool { return c.Batch.Rebalance })
	return oneIsBack && s.Active == nil && !askedAlready
}

// takeTurnToAsk reports whether retryAfter has passed since the same batch was last
// asked for. If so, it notes that the batch is asked for now.
func (m *Machine) takeTurnToAsk(b *change.Batch) bool {
	last, asked := m.upkeep.lastAsked[b.Summary()]
	if asked && !m.reached(last.Add(retryAfter)) {
		return false
	}
	if m.upkeep.lastAsked == nil {
		m.upkeep.lastAsked = map[string]time.Time{}
	}
	maps.DeleteFunc(m.upkeep.lastAsked, func(_ string, at time.Time) bool { return m.clock.Now.Sub(at) >= retryAfter })
	m.upkeep.lastAsked[b.Summary()] = m.clock.Now
	return true
}

// whyObsolete says why a pending change that is automatic should not run after all, or returns "".
func (s *State) whyObsolete(c *Change) string {
	b := &c.Batch
	if s.startedAgain(b) {
		return "node " + b.Leave[0] + " was started again before it had handed over"
	}
	if !c.isAutomatic() {
		return ""
	}
	for _, r := range b.Replace {
		if !s.isMember(r.Old) {
			return "node " + r.Old + " was removed before it was rebuilt"
		}
	}
	for _, m := range b.Join {
		if !s.holdsLease(m.ID) && !s.isMember(m.ID) {
			return "node " + m.ID + " went down again before it had rejoined"
		}
	}
	if slices.ContainsFunc(b.Leave, s.isMember) && s.rules().nodesHoldLeases && !s.hasHeir(b.Leave) {
		return "no other member is up to take the ranges over"
	}
	isForBeingDown := b.Stopping == "" && b.Reason != reasonFlapping
	for _, id := range b.Leave {
		if isForBeingDown && s.isUp(id) {
			return "node " + id + " came back before it was removed"
		}
		isEviction := isForBeingDown && s.hasData(id)
		if isEviction && s.isCordoned(id) {
			return whyCordonedStays
		}
		for _, held := range s.HeldBack {
			if slices.Contains(held.Nodes, id) {
				return held.Why
			}
		}
	}
	return ""
}
