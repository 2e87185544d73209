package transition

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// Correction is an address that a node was given while a change that states an
// older one was running. It outlives an abort that leaves that change pending.
//
// For example, n4 joins at 10.0.0.4 and moves to 10.0.0.5 in mid-transition. If the
// transition is aborted and the join tried again, n4 must join at 10.0.0.5.
type Correction struct {
	Change uint64 `json:"change"`
	Node   string `json:"node"`
	Addr   string `json:"addr"`
}

// correctionsOfPending returns the stored corrections whose changes are pending.
func (s *State) correctionsOfPending() []Correction {
	return filter(s.Corrections, func(fix Correction) bool {
		open := slices.ContainsFunc(s.Open, func(c Change) bool { return c.ID == fix.Change })
		return open && !s.Runs(fix.Change)
	})
}

// correctionsOfRunning returns those that the running changes need if they are tried again.
func (s *State) correctionsOfRunning() (list []Correction) {
	for _, c := range s.running() {
		for _, m := range c.Batch.Members() {
			n, member := s.Ring.Node(m.ID)
			if member && m.Addr != "" && m.Addr != n.Addr {
				list = append(list, Correction{Change: c.ID, Node: m.ID, Addr: n.Addr})
			}
		}
	}
	return list
}

// correctAddresses amends nodes to which a change has just been applied.
func (s *State) correctAddresses(nodes map[string]ring.Node, changeID uint64) {
	for _, fix := range s.Corrections {
		if fix.Change != changeID {
			continue
		}
		if n, ok := nodes[fix.Node]; ok {
			n.Addr = fix.Addr
			nodes[fix.Node] = n
		}
	}
}
