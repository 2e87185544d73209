package transition

import (
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Correction is an address, or on a timed ring an up, that a node was given while a
// change that states an older one was running. It outlives an abort that leaves that
// change pending.
//
// For example, n4 joins at 10.0.0.4 and moves to 10.0.0.5 in mid-transition. If the
// transition is aborted and the join tried again, n4 must join at 10.0.0.5.
type Correction struct {
	Change uint64 `json:"change"`
	Node   string `json:"node"`
	Addr   string `json:"addr,omitempty"`
	Up     *bool  `json:"up,omitempty"`
}

// correctionsOfPending returns the stored corrections whose changes are pending.
func (s *State) correctionsOfPending() []Correction {
	return filter(s.Corrections, func(fix Correction) bool { return s.isPending(fix.Change) })
}

// correctionsOfRunning returns those that the running changes need if they are tried again.
func (s *State) correctionsOfRunning() (list []Correction) {
	for _, c := range s.running() {
		for _, m := range c.Batch.Members() {
			n, member := s.Ring.Node(m.ID)
			if !member {
				continue
			}
			if m.Addr != "" && m.Addr != n.Addr {
				list = append(list, Correction{Change: c.ID, Node: m.ID, Addr: n.Addr})
			}
			if s.setsAnotherUp(m, n) {
				list = append(list, Correction{Change: c.ID, Node: m.ID, Up: new(n.Up)})
			}
		}
	}
	return list
}

// setsAnotherUp reports whether trying a running change again would mark a node as up or
// down otherwise than it is. A node joins as up, unless its change says that it is not.
func (s *State) setsAnotherUp(m change.Member, n ring.Node) bool {
	if m.Up != nil {
		return *m.Up != n.Up
	}
	return !s.rules().nodesHoldLeases && n.State == ring.Joining && !n.Up
}

// correctAddresses amends nodes to which a change has just been applied.
func (s *State) correctAddresses(nodes map[string]ring.Node, changeID uint64) {
	for _, fix := range s.Corrections {
		if fix.Change != changeID {
			continue
		}
		if n, ok := nodes[fix.Node]; ok {
			nodes[fix.Node] = change.Fields{Addr: fix.Addr, Up: fix.Up}.Onto(n)
		}
	}
}
