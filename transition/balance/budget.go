package balance

// Amounts of the budget are fractions of the hash space.
const (
	// A rebalance costs what it moves or reorders, within these bounds. The lower
	// one limits how many rebalances there are.
	minCost = 0.025
	maxCost = 0.1

	fullBudget = 2 * maxCost
	// refillPerLook pays for one of the largest rebalances an hour, at the default period.
	refillPerLook = maxCost / 720
)

// budget limits how much automatic rebalances move, so that load which keeps
// shifting does not keep the ring copying. It is a token bucket.
type budget struct {
	spent float64
}

// newBudget returns a new leader's. It is not full, since the last leader may
// just have spent its own.
func newBudget() budget { return budget{spent: fullBudget - maxCost} }

func (b *budget) refill() { b.spent = max(b.spent-refillPerLook, 0) }

// spend pays for moving a fraction of the hash space, and reports whether it could.
func (b *budget) spend(moved float64) bool {
	cost := min(max(moved, minCost), maxCost)
	if b.spent+cost > fullBudget {
		return false
	}
	b.spent += cost
	return true
}
