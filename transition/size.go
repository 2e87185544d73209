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

func (w *wanted) size() int64 { return placement.Size(w.settings, maps.Values(w.nodes)) }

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
	what, advice := "tokens", "lower weights, fewer tokens or fewer replicas"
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
