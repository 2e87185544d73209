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
	return placement.Size(w.settings, maps.Values(w.nodes)) + w.droppedTokens*int64(w.settings.Replicas)
}

// tokensDroppedBy counts the tokens that a batch takes from the members.
func (w *wanted) tokensDroppedBy(b *change.Batch) (dropped int64) {
	if w.settings.Placement != ring.Tokens {
		return 0
	}
	gone := slices.Clone(b.Leave)
	for _, r := range b.Replace {
		heirTakesTokens := r.New.Weight == nil && r.New.Tokens == nil
		if !heirTakesTokens && !r.Rebuilds() {
			gone = append(gone, r.Old)
		}
	}
	for _, id := range gone {
		if n, member := w.nodes[id]; member {
			dropped += w.countTokens(n)
		}
	}
	for _, m := range b.Members() {
		if before, member := w.nodes[m.ID]; member {
			dropped += w.tokensDroppedBetween(before, m.Onto(before))
		}
	}
	return dropped
}

// tokensDroppedBetween counts, from above, the tokens that an update takes from a node.
func (w *wanted) tokensDroppedBetween(before, after ring.Node) int64 {
	bothHashed := len(before.Tokens) == 0 && len(after.Tokens) == 0
	keepsOnlyItsOwn := len(after.Tokens) > 0 && isSubset(after.Tokens, before.Tokens)
	if bothHashed || keepsOnlyItsOwn {
		return max(0, w.countTokens(before)-w.countTokens(after))
	}
	return w.countTokens(before)
}

func (w *wanted) countTokens(n ring.Node) int64 {
	oneReplica := w.settings
	oneReplica.Replicas = 1
	return placement.Size(oneReplica, slices.Values([]ring.Node{n}))
}

// isSubset reports whether all of some tokens are among others, which are sorted.
func isSubset(some, others []ring.Token) bool {
	return !slices.ContainsFunc(some, func(token ring.Token) bool {
		_, found := slices.BinarySearch(others, token)
		return !found
	})
}

// checkGrowth refuses a size above the limit, unless the ring was as large before.
func (w *wanted) checkGrowth() error {
	if size := w.size(); size > w.sizeBefore {
		return checkSize(w.settings, size)
	}
	return nil
}

func checkSize(settings ring.Settings, size int64) error {
	if size <= placement.MaxSize {
		return nil
	}
	what := "tokens, old and new,"
	advice := "lower weights, fewer tokens or fewer replicas, or remove nodes in an earlier change"
	if settings.Placement == ring.Balanced {
		what = "partitions"
		advice = "fewer replicas, or a ring with fewer partitions"
	}
	return refusal.Invalid.Errorf("%d %s times %d replicas is %d, and the limit for ranges times replicas is %d: use %s",
		size/int64(settings.Replicas), what, settings.Replicas, size, placement.MaxSize, advice)
}

// Size estimates, from above and without placing anything, the ranges times
// replicas that are involved in carrying out the open changes and then a batch.
func (s *State) Size(next change.Batch) int64 {
	settings := s.Ring.Settings()
	nodes := s.Ring.Nodes()
	count := func(b *change.Batch) {
		settings.Replicas = min(max(settings.Replicas, b.Replicas), ring.MaxReplicas)
		for _, m := range b.Members() {
			nodes = append(nodes, m.Onto(ring.Node{Weight: 1}))
		}
	}
	open := s.Open
	if settings.Placement == ring.Balanced {
		open = s.unusualChanges() // its size does not depend on the nodes
	}
	for i := range open {
		count(&open[i].Batch)
	}
	count(&next)
	return max(placement.Size(settings, slices.Values(nodes)), int64(s.Ring.NumRanges()*settings.Replicas))
}
