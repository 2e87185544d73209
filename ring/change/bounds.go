package change

// Bounds are the most that a change may do, as its plan showed it. Unlike if_epoch,
// they let a change wait through epochs that make no difference to its plan.
type Bounds struct {
	Effects  []Effect `json:"effects" doc:"The plan's effects. The change may have fewer, and no other."`
	MaxMoved float64  `json:"max_moved" minimum:"0" maximum:"1" doc:"The plan's max_moved."`
}

// TieTo lets a batch run only on the ring that its plan was for, and do no more than that plan.
func (b *Batch) TieTo(plan Plan) {
	b.IfUID = plan.UID
	b.Within = &Bounds{Effects: plan.Effects, MaxMoved: plan.MaxMoved}
	if b.Force {
		b.AcceptRiskOf(plan)
	}
}

// FirstUnplanned returns the first of some effects that the bounds do not allow.
func (b *Bounds) FirstUnplanned(effects []Effect) (unplanned Effect, found bool) {
	planned := make(map[Effect]bool, len(b.Effects))
	for _, effect := range b.Effects {
		planned[effect.result()] = true
	}
	for _, effect := range effects {
		if !planned[effect.result()] {
			return effect, true
		}
	}
	return Effect{}, false
}

// result is what an effect leads to, whatever it starts from.
func (e Effect) result() Effect {
	result := Effect{Kind: e.Kind, Node: e.Node, Field: e.Field, To: e.To}
	if e.Kind == Joins {
		result.To = "" // a node may correct its own address while its join waits
	}
	return result
}
