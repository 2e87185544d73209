package transition

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// Correction is an address that a node was given while a change that states an
// older one was running. It outlives an abort that leaves that change pending.
type Correction struct {
	Change uint64 `json:"change"`
	Node   string `json:"node"`
	Addr   string `json:"addr"`
}

// corrections returns the head's once the running transition has ended.
func (s *State) corrections(aborted bool) []Correction {
	list := slices.DeleteFunc(slices.Clone(s.Corrections), func(fix Correction) bool {
		return s.Runs(fix.Change) || !slices.ContainsFunc(s.Open, func(c Change) bool { return c.ID == fix.Change })
	})
	if !aborted {
		return list
	}
	for _, c := range s.running() {
		for _, m := range c.Batch.Members() {
			if n, member := s.Ring.Node(m.ID); member && m.Addr != "" && m.Addr != n.Addr {
				list = append(list, Correction{c.ID, m.ID, n.Addr})
			}
		}
	}
	return list
}

// correct amends nodes to which a change has just been applied.
func (s *State) correct(nodes map[string]ring.Node, change uint64) {
	for _, fix := range s.Corrections {
		if fix.Change != change {
			continue
		}
		if n, ok := nodes[fix.Node]; ok {
			n.Addr = fix.Addr
			nodes[fix.Node] = n
		}
	}
}
