package transition

import (
	"cmp"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// MaxOpen is how many changes of one ring may be open before those of nodes are refused.
const MaxOpen = 2000

// maxOpenForOperators is higher, since an operator must get through to a ring whose
// nodes have asked for all that they may.
const maxOpenForOperators = MaxOpen + 500

// Every coordinator keeps the open changes in memory and goes through them at
// each step, so what nodes may leave open is limited in size as well.
const (
	maxOpenNodes  = 2 * ring.MaxNodes
	maxOpenTokens = ring.MaxRanges
)

// CheckRoom says why one more change may not be open. The batch is what Admit
// has left of a request.
func (s *State) CheckRoom(b change.Batch, by Asker) error {
	limit := maxOpenForOperators
	switch {
	case by.Node:
		limit = MaxOpen
	case by.Name == Coordinator || onlyLeaves(b):
		return nil // repeats are not stored, so there are only a few of these for each node
	}
	if len(s.Open) >= limit {
		return refusal.Limit.Errorf("the ring has %d open changes, and the limit is %d: wait for some to end, or abort them", len(s.Open), limit)
	}
	if by.Node {
		return cmp.Or(s.checkOpenSize(&b), s.checkFitsAfterWaitingNodes(&b))
	}
	return nil
}

// fitsBeforeWaitingNodes reports whether the ring can take a batch if the changes
// that nodes have asked for, and that cannot start yet, never do. Otherwise joins of
// nodes that never come up could fill the ring's limits, and keep an operator out.
// One of them that does start later, and then does not fit, fails.
func (s *State) fitsBeforeWaitingNodes(b *change.Batch) bool {
	waits := s.queue().waits
	without := *s
	without.Open = slices.DeleteFunc(slices.Clone(s.Open), func(c Change) bool { return c.ByNode && len(waits[c.ID]) > 0 })
	w := without.afterOpenChanges()
	return w.apply(b) == nil && w.check() == nil
}

// checkFitsAfterWaitingNodes refuses what fits only before the waiting nodes, so that one
// node does not take the room that others have asked for.
func (s *State) checkFitsAfterWaitingNodes(b *change.Batch) error {
	if len(b.Members()) == 0 || s.isInstant(b) {
		return nil
	}
	w := s.afterOpenChangesFor(b)
	_ = w.apply(b) // Admit says so if it does not apply
	if err := w.check(); err != nil && s.fitsBeforeWaitingNodes(b) {
		return err
	}
	return nil
}

func onlyLeaves(b change.Batch) bool {
	b.Leave = nil
	return b.Empty()
}

// openSize is how many nodes and tokens some changes name.
type openSize struct{ nodes, tokens int }

func (size *openSize) add(b *change.Batch) {
	size.nodes += len(b.Nodes())
	for _, m := range b.Members() {
		size.tokens += len(m.Tokens)
	}
}

// checkOpenSize limits what the open changes of nodes name, with one more among them.
func (s *State) checkOpenSize(next *change.Batch) error {
	size := s.sizeAskedByNodes()
	size.add(next)
	if size.nodes > maxOpenNodes || size.tokens > maxOpenTokens {
		return refusal.Limit.Errorf("the open changes that nodes have asked for would name %d nodes and %d tokens, and the limits are %d and %d: wait for some to end, or abort them",
			size.nodes, size.tokens, maxOpenNodes, maxOpenTokens)
	}
	return nil
}
