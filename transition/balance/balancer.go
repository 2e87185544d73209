package balance

import (
	"fmt"
	"time"

	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/placement"
	"github.com/ringward/ringward/transition"
)

// Balancer decides when a ring is rebalanced without anybody asking. It looks
// at the load once a period, and counts time in looks. Each leader starts with
// the zero value for each ring.
type Balancer struct {
	lastLook  time.Time
	overloads overloads
	awaited   awaitedReporters
	budget    budget
	// whyNot is why the present overload was last left alone.
	whyNot string
}

// Due reports whether it is time to call Look, and counts that look as taken.
// It also returns when to ask again, or zero if only a new state can make it due.
func (b *Balancer) Due(s *transition.State, clock transition.Clock, period time.Duration) (due bool, next time.Time) {
	if !s.BalancedByLoad() {
		b.overloads.forget()
		return false, time.Time{}
	}
	next = b.lastLook.Add(period)
	if clock.Now.Before(next) {
		return false, next
	}
	if b.lastLook.IsZero() {
		b.budget = newBudget()
	}
	// The leader was away or paused, and cannot tell whether an overload lasted.
	if b.lastLook.Before(clock.UninterruptedSince) {
		b.overloads.forget()
	}
	b.lastLook = clock.Now
	return true, clock.Now.Add(period)
}

// Look takes one look at the load. It returns a rebalance, to be submitted as
// transition.Coordinator. Without one, it may give a reason that Overloaded
// cannot know, since it comes from earlier looks.
func (b *Balancer) Look(s *transition.State, sample Sample) (rebalance *transition.Change, whyNot string) {
	b.budget.refill()
	if missing := b.awaited.update(s.Ring, sample); len(missing) > 0 {
		b.overloads.forget()
		return nil, "waiting for " + change.Some(missing) + ", which reported much of the load and has stopped"
	}
	excess, _ := Overloaded(s, sample)
	if len(excess) == 0 || s.Ring.Epoch() != b.overloads.epoch {
		b.overloads = overloads{epoch: s.Ring.Epoch()}
		b.whyNot = ""
	}
	lasting := b.overloads.add(excess, sample.Rates)
	if len(lasting) == 0 {
		return nil, b.whyNot
	}

	rebalance = newRebalance(s, lasting, b.overloads.rates)
	// Whatever comes of this try, an overload must last as long again before the next.
	b.overloads.forget()
	moved := s.WouldMove(*rebalance)
	if moved == 0 {
		b.whyNot = change.AboutNodes(lasting, "{is} overloaded, and no move within the rules would help")
		return nil, b.whyNot
	}
	if !b.budget.spend(moved) {
		b.whyNot = change.AboutNodes(lasting, "{is} overloaded, and the budget for movement is used up for now")
		return nil, b.whyNot
	}
	return rebalance, ""
}

// newRebalance returns a change that runs in this epoch and by these rates, or not at all.
func newRebalance(s *transition.State, overloaded []string, rates []float64) *transition.Change {
	imbalance := placement.MeasureLoad(s.Ring, rates, s.Cordons.Drained()...).Imbalance
	return &transition.Change{
		Load: pin(rates),
		Batch: change.Batch{
			Rebalance: true,
			IfEpoch:   s.Ring.Epoch(),
			Reason:    fmt.Sprintf("node %.300s stayed overloaded, at an imbalance of %.2f", change.Some(overloaded), imbalance),
		},
	}
}
