package transition

import (
	"maps"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/placement"
)

// CheckNewRing says why a ring may not be created with these valid settings.
func CheckNewRing(settings ring.Settings) error {
	return checkSize(settings, placement.Size(settings, slices.Values([]ring.Node{})))
}

// size returns the ranges times replicas that the ring has on its way to w.
func (w *wanted) size() int64 {
	return placement.Size(w.settings, maps.Values(w.nodes)) + w.dropped*int64(w.settings.Replicas)
}

// droppedBy counts the tokens that a batch takes from the members.
func (w *wanted) droppedBy(b *change.Batch) (dropped int64) {
	if w.settings.Placement != ring.Tokens {
		return 0
	}
	single := w.settings
	single.Replicas = 1
	tokens := func(n ring.Node) int64 { return placement.Size(single, slices.Values([]ring.Node{n})) }
	gone := slices.Clone(b.Leave)
	for _, r := range b.Replace {
		if takesOver := r.New.Weight == nil && r.New.Tokens == nil; !takesOver && !r.Rebuilds() {
			gone = append(gone, r.Old)
		}
	}
	for _, id := range gone {
		if n, member := w.nodes[id]; member {
			dropped += tokens(n)
		}
	}
	for _, m := range b.Members() {
		before, member := w.nodes[m.ID]
		if !member {
			continue
		}
		after := m.Onto(before)
		if (len(before.Tokens) == 0) == (len(after.Tokens) == 0) && isSubset(after.Tokens, before.Tokens) {
			dropped += max(0, tokens(before)-tokens(after))
		} else {
			dropped += tokens(before)
		}
	}
	return dropped
}

// isSubset reports whether all of some tokens are among others, which are sorted.
func isSubset(some, others []ring.Token) bool {
	return !slices.ContainsFunc(some, func(token ring.Token) bool {
		_, found := slices.BinarySearch(others, token)
		return !found
	})
}

func (w *wanted) checkGrowth() error {
	if size := w.size(); size > w.inherited {
		return checkSize(w.settings, size)
	}
	return nil
}

func checkSize(settings ring.Settings, size int64) error {
	if size <= placement.MaxSize {
		return nil
	}
	what, advice := "tokens, old and new,", "lower weights, fewer tokens or fewer replicas, or remove nodes in an earlier change"
	if settings.Placement == ring.Balanced {
		what, advice = "partitions", "fewer replicas, or a ring with fewer partitions"
	}
	return refusal.Invalid.Errorf("%d %s times %d replicas is %d, and the limit for ranges times replicas is %d: use %s",
		size/int64(settings.Replicas), what, settings.Replicas, size, placement.MaxSize, advice)
}

// Size estimates, from above and without placing anything, the ranges times
// replicas that are involved in carrying out the open changes and then a batch.
func (s *State) Size(next change.Batch) int64 {
	settings, nodes := s.Ring.Settings(), s.Ring.Nodes()
	count := func(b *change.Batch) {
		settings.Replicas = min(max(settings.Replicas, b.Replicas), ring.MaxReplicas)
		for _, m := range b.Members() {
			nodes = append(nodes, m.Onto(ring.Node{Weight: 1}))
		}
	}
	for i := range s.Open {
		count(&s.Open[i].Batch)
	}
	count(&next)
	return max(placement.Size(settings, slices.Values(nodes)), int64(s.Ring.NumRanges()*settings.Replicas))
}
