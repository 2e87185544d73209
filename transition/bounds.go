package transition

import (
	"strings"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/change"
)

// A batch with bounds is checked against them when it is stored, and again when it
// starts, which may be many epochs later.

// maxMoved returns how much a change may copy and still keep to a plan. It is half as
// much again: when two of four nodes leave in turn, the second holds a third by then.
func (s *State) maxMoved(plan *change.Plan) float64 {
	if s.Ring.NumNodes() == 0 {
		return 1 // the plan copies nothing only because no other node has joined yet
	}
	return min(1.5*plan.Moved, 1)
}

// CheckUID refuses a request that was meant for an earlier ring of this name. An empty uid fits any.
func (s *State) CheckUID(uid string) error {
	if uid != "" && uid != s.Ring.UID() {
		return refusal.Conflict.Errorf("ring %s has been deleted and made again, so it is not the one that this was meant for: look at it, and plan again", s.Ring.Name())
	}
	return nil
}

// checkWithin refuses effects and copying that a batch's bounds do not allow.
func checkWithin(b *change.Batch, effects []change.Effect, moved float64) error {
	if b.Within == nil {
		return nil
	}
	if effect, found := b.Within.FirstUnplanned(effects); found {
		words := strings.TrimSuffix(strings.TrimSpace(effect.Node+" "+effect.Text), ".")
		return refusal.Conflict.Errorf("the ring has changed, and this would now do what its plan did not show (%s): plan again", words)
	}
	if moved > b.Within.MaxMoved {
		return refusal.Conflict.Errorf("the ring has changed, and this would now copy %s of all replicas, where its plan allowed %s: plan again",
			change.Percent(moved), change.Percent(b.Within.MaxMoved))
	}
	return nil
}

// checkPlanWithin checks a batch that is about to be stored, given the plan that it has now.
func (s *State) checkPlanWithin(b *change.Batch, plan *change.Plan) error {
	if s.PlacesByLoad(b) {
		return checkWithin(b, plan.Effects, 0) // only the leader knows the load that it will go by
	}
	return checkWithin(b, plan.Effects, plan.Moved)
}

// checkWithin checks a change that is about to start. One with bounds starts alone, except
// among the forced removals of a ring's last nodes, which are tied to their risk.
func (p *proposal) checkWithin() error {
	c := &p.changes[0]
	if c.Batch.Within == nil || len(p.changes) > 1 || p.from.isHalfDone(c.ID) {
		return nil
	}
	return checkWithin(&c.Batch, p.effects(), p.moved())
}
