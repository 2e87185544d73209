package transition

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ringward/ringward/ring/change"
)

// Coordinator is who asks for the changes that a ring makes by itself.
const Coordinator = "ringward"

// retryAfter spaces out a repair that keeps being aborted.
const retryAfter = 10 * time.Second

type upkeep struct {
	downSince map[string]time.Time
	asked     map[string]time.Time // by summary
}

// Upkeep returns a change that the ring should ask for by itself, or nil: to
// rebuild a wiped node, to evict one that stays down, or to restore balance.
// Call it when Next has returned nil, and submit the result as Coordinator.
func (m *Machine) Upkeep(s *State) *change.Batch {
	down := s.down()
	since := make(map[string]time.Time, len(down))
	for _, id := range down {
		if since[id] = m.upkeep.downSince[id]; since[id].IsZero() {
			since[id] = m.clock.Now
		}
	}
	m.upkeep.downSince = since
	if s.Ring.Held() != 0 || len(down)+len(s.Skewed) == 0 {
		return nil
	}
	// A removal that waits does not spare a wiped node its rebuild, since it may
	// be waiting behind a change that needs the node.
	removing, busy, waits := map[string]bool{}, map[string]bool{}, s.survey().waits
	for _, c := range s.Open {
		for _, id := range c.Batch.Removals() {
			removing[id], busy[id] = true, busy[id] || len(waits[c.ID]) == 0 || c.Batch.Rebuilds(id)
		}
	}
	for _, id := range down {
		var b *change.Batch
		switch _, leased := s.Leases[id]; {
		case busy[id]:
		case s.wiped(id):
			b = &change.Batch{Replace: []change.Replacement{{Old: id, New: change.Member{ID: id}}}, Reason: "the node came back with another disk"}
		case !removing[id] && !leased && m.overdue(s, id, len(down)):
			b = &change.Batch{Leave: []string{id}, Reason: fmt.Sprintf("down for longer than evict_after (%s)", s.Ring.Settings().EvictAfter)}
		}
		if b != nil && m.fresh(b) {
			return b
		}
	}
	recovered := slices.ContainsFunc(s.Skewed, func(id string) bool { return since[id].IsZero() })
	if recovered && s.Active == nil && !slices.ContainsFunc(s.Open, func(c Change) bool { return c.Batch.Rebalance }) {
		if b := (&change.Batch{Rebalance: true, Reason: "a node that was down is back"}); m.fresh(b) {
			return b
		}
	}
	return nil
}

func (m *Machine) overdue(s *State, id string, down int) bool {
	after := time.Duration(s.Ring.Settings().EvictAfter)
	return after > 0 && !massOutage(s, down) && m.reached(m.counted(m.upkeep.downSince[id]).Add(after)) &&
		len(s.obstacles(&change.Batch{Leave: []string{id}})) == 0
}

// massOutage says that so many nodes are down that the fault is likely not theirs.
func massOutage(s *State, down int) bool { return 3*down > s.Ring.NumNodes() }

// fresh reports whether a batch was not asked for just now, and notes that it is.
func (m *Machine) fresh(b *change.Batch) bool {
	if at, ok := m.upkeep.asked[b.Summary()]; ok && !m.reached(at.Add(retryAfter)) {
		return false
	}
	if m.upkeep.asked == nil {
		m.upkeep.asked = map[string]time.Time{}
	}
	maps.DeleteFunc(m.upkeep.asked, func(_ string, at time.Time) bool { return m.clock.Now.Sub(at) >= retryAfter })
	m.upkeep.asked[b.Summary()] = m.clock.Now
	return true
}

// obsolete says why a pending eviction or rebuild should not run after all.
func (s *State) obsolete(c *Change, outage bool) string {
	if c.By != Coordinator {
		return ""
	}
	for _, r := range c.Batch.Replace {
		if _, member := s.Ring.Node(r.Old); !member {
			return "node " + r.Old + " was removed before it was rebuilt"
		}
	}
	for _, id := range c.Batch.Leave {
		if n, _ := s.Ring.Node(id); n.Up {
			return "node " + id + " came back before it was evicted"
		}
		if outage {
			return "more than a third of the nodes are down, so none is evicted"
		}
	}
	return ""
}
