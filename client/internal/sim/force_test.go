package sim

import (
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

// A forced change never loses a key outside its plan's at_risk. The checker
// excuses the loss of a key only if the plan of an open change named it, so any
// other loss is found as a lost write or a stale read.

// force asks for the plan of a forced batch, and submits the batch. Either it
// does so at once, or it takes time to read the plan while the ring moves on,
// and then accepts the loss of what the plan named.
func (w *world) force(batch change.Batch) {
	c := w.coordinator
	batch.Force = true
	plan, err := c.state.Plan(batch)
	if err != nil {
		return
	}
	atRisk := change.SpansOf(plan.AtRisk)
	w.log("the plan of %s has keys %v at risk", batch.Summary(), w.keysIn(atRisk))
	submit := func() {
		// A change's id is the revision at which it is stored.
		if w.planned == nil {
			w.planned = map[uint64]ring.Spans{}
		}
		w.planned[uint64(c.revision)] = atRisk
		c.submit(batch, "operator")
	}
	if w.disturbing && w.chance(400) {
		batch.AcceptLoss = atRisk
		w.after(w.upTo(pick(w, 30*ms, ttl)), nil, submit)
	} else {
		submit()
	}
}

// inAPlan reports whether the plan of an open forced change named a key as at risk.
func (w *world) inAPlan(s *transition.State, k *key) bool {
	return slices.ContainsFunc(s.Open, func(c transition.Change) bool { return c.Batch.Force && w.planned[c.ID].Contains(k.hash) })
}
