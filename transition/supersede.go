package transition

import (
	"slices"

	"github.com/ringward/ringward/ring/change"
)

// A replacement that waits for its old node advises force. Whoever takes that advice
// repeats the request with force, and means it to take the place of the first.

// withoutSuperseded returns the state once the open changes that a batch takes the place
// of are being aborted, and their ids.
func (s *State) withoutSuperseded(b *change.Batch) (*State, []uint64) {
	if !b.Force || len(b.Replace) == 0 {
		return s, nil
	}
	forcedAlready := s.forcedAlready(b)
	after := *s
	after.Open = slices.Clone(s.Open)
	var ids []uint64
	for i := range after.Open {
		c := &after.Open[i]
		addsForce := func(r change.Replacement) bool {
			isCopying := s.Runs(c.ID) && s.isUp(r.Old) // that work is not thrown away unasked
			needsForce := !r.Rebuilds() && s.isMember(r.Old) && !forcedAlready[r.Old]
			return needsForce && !isCopying && replaces(b, r)
		}
		if c.Abort == "" && s.Abortable(c.ID) && slices.ContainsFunc(c.Batch.Replace, addsForce) && repeats(b, &c.Batch) {
			c.Abort = "a forced change"
			ids = append(ids, c.ID)
		}
	}
	return &after, ids
}

// replaces reports whether a batch replaces the same node with the same heir.
func replaces(b *change.Batch, r change.Replacement) bool {
	return slices.ContainsFunc(b.Replace, func(other change.Replacement) bool { return other.Old == r.Old && other.New.ID == r.New.ID })
}

// repeats reports whether a batch concerns every node and setting that an earlier one does.
func repeats(b, earlier *change.Batch) bool {
	named := setOf(b.Nodes())
	dropsANode := slices.ContainsFunc(earlier.Nodes(), func(id string) bool { return !named[id] })
	dropsReplicas := earlier.Replicas != 0 && b.Replicas == 0
	dropsSettings := earlier.Settings != nil && b.Settings == nil
	dropsLayout := earlier.Layout != nil && b.Layout == nil
	return !dropsANode && !dropsReplicas && !dropsSettings && !dropsLayout
}
