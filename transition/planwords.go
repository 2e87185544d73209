package transition

import (
	"fmt"

	"github.com/ringward/ringward/ring/change"
)

// Conclude fills in what follows from a finished plan: its bound on copying, and the
// sentences that the command line and the console both show.
func (s *State) Conclude(plan *change.Plan) {
	plan.MaxMoved = s.maxMoved(plan)
	switch {
	case plan.NothingToDo:
		plan.Outcome = fmt.Sprintf("Nothing to do: ring %s is already so.", s.Ring.Name())
	case plan.UnderWay != 0:
		plan.Outcome = fmt.Sprintf("Change %d does this already.", plan.UnderWay)
	case plan.Moved > 0:
		plan.Outcome = fmt.Sprintf("Moves %s of all replicas; the least possible is %s.", change.Percent(plan.Moved), change.Percent(plan.Least))
	default:
		plan.Outcome = "Nothing would be copied."
	}
	if len(plan.AtRisk) == 0 {
		return
	}
	ranges := fmt.Sprintf("%d ranges", len(plan.AtRisk))
	if len(plan.AtRisk) == 1 {
		ranges = "1 range"
	}
	plan.Risk = fmt.Sprintf("At risk: the data of %s of the keys, in %s.", change.Percent(change.SpansOf(plan.AtRisk).Fraction()), ranges)
}
