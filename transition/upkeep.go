package transition

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ringward/ringward/ring/change"
)

// retryAfter spaces out a repair that keeps being aborted.
const retryAfter = 10 * time.Second

type upkeepTimers struct {
	downSince map[string]time.Time // by node
	lastAsked map[string]time.Time // by the batch's summary
}

// Upkeep returns a change that the ring should ask for by itself, or nil: to
// rebuild a wiped node, to evict one that stays down, or to restore balance.
// Call it when Next has returned nil, and submit the result as Coordinator.
func (m *Machine) Upkeep(s *State) *change.Batch {
	down := s.DownNodes()
	m.upkeep.observeDown(down, m.clock.Now)
	if s.Ring.Held() != 0 || len(down)+len(s.DownWhenPlaced) == 0 {
		return nil
	}
	if repair := m.nextRepair(s, down); repair != nil {
		return repair
	}
	rebalance := &change.Batch{Rebalance: true, Reason: "a node that was down is back"}
	if s.needsRebalance(setOf(down)) && m.takeTurnToAsk(rebalance) {
		return rebalance
	}
	return nil
}

func (t *upkeepTimers) observeDown(down []string, now time.Time) {
	since := make(map[string]time.Time, len(down))
	for _, id := range down {
		since[id] = t.downSince[id]
		if since[id].IsZero() {
			since[id] = now
		}
	}
	t.downSince = since
}

// nextRepair returns the rebuild or eviction of one of the down members, or nil.
func (m *Machine) nextRepair(s *State, down []string) *change.Batch {
	// A removal that waits does not spare a wiped node its rebuild, since it may
	// be waiting behind a change that needs the node.
	hasRemoval, beingDealtWith := map[string]bool{}, map[string]bool{}
	waits := s.queue().waits
	for _, c := range s.Open {
		for _, id := range c.Batch.Removals() {
			hasRemoval[id] = true
			if len(waits[c.ID]) == 0 || c.Batch.Rebuilds(id) {
				beingDealtWith[id] = true
			}
		}
	}
	for _, id := range down {
		var repair *change.Batch
		switch {
		case beingDealtWith[id]:
		case s.wiped(id):
			rebuild := change.Replacement{Old: id, New: change.Member{ID: id}}
			repair = &change.Batch{Replace: []change.Replacement{rebuild}, Reason: "the node came back with another disk"}
		case !hasRemoval[id] && m.dueForEviction(s, id, len(down)):
			repair = &change.Batch{Leave: []string{id}, Reason: fmt.Sprintf("down for longer than evict_after (%s)", s.Ring.Settings().EvictAfter)}
		}
		if repair != nil && m.takeTurnToAsk(repair) {
			return repair
		}
	}
	return nil
}

// dueForEviction reports whether a node has been down for evict_after, and can be
// removed without force. down is how many members are down.
func (m *Machine) dueForEviction(s *State, id string, down int) bool {
	evictAfter := time.Duration(s.Ring.Settings().EvictAfter)
	if evictAfter <= 0 || s.holdsLease(id) || s.isMassOutage(down) {
		return false
	}
	if !m.reached(m.countFrom(m.upkeep.downSince[id]).Add(evictAfter)) {
		return false
	}
	return len(s.obstacles(&change.Batch{Leave: []string{id}})) == 0
}

// isMassOutage reports whether so many members are down that the fault is likely not theirs.
func (s *State) isMassOutage(down int) bool { return 3*down > s.Ring.NumNodes() }

// needsRebalance reports whether a node that placement had to work around is no
// longer down, and nothing under way will even the ring out.
func (s *State) needsRebalance(down map[string]bool) bool {
	oneIsBack := slices.ContainsFunc(s.DownWhenPlaced, func(id string) bool { return !down[id] })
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

// whyObsolete says why a pending eviction or rebuild should not run after all, or
// returns "". down is how many members are down.
func (s *State) whyObsolete(c *Change, down int) string {
	if c.By != Coordinator {
		return ""
	}
	for _, r := range c.Batch.Replace {
		if !s.isMember(r.Old) {
			return "node " + r.Old + " was removed before it was rebuilt"
		}
	}
	for _, id := range c.Batch.Leave {
		if s.isUp(id) {
			return "node " + id + " came back before it was evicted"
		}
		if s.isMassOutage(down) {
			return "more than a third of the nodes are down, so none is evicted"
		}
	}
	return ""
}
