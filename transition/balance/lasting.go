package balance

import (
	"math"
	"slices"
)

const (
	// lastingLooks is for how many looks in a row a node must be overloaded. It
	// exceeds ReportPeriods, so that the last report of a dead reporter moves nothing.
	lastingLooks = 12
	// excessOverJitter is how many times an overload must exceed its own changes
	// from look to look.
	excessOverJitter = 2
	// smoothingLooks sets the moving average of the rates: each look moves it a
	// quarter of the way to the new sample.
	smoothingLooks = 4
)

// overloads follows the nodes that have been overloaded at every recent look in one epoch.
type overloads struct {
	epoch  uint64
	byNode map[string]overload
	// rates is a moving average of the partitions' rates over those looks.
	rates []float64
}

// overload is one node's excess load over successive looks.
type overload struct {
	looks      int
	lastExcess float64
	sumExcess  float64
	// sumJitter adds up by how much the excess changed from look to look.
	sumJitter float64
}

func (o *overload) add(excess float64) {
	if o.looks > 0 {
		o.sumJitter += math.Abs(excess - o.lastExcess)
	}
	o.looks++
	o.lastExcess = excess
	o.sumExcess += excess
}

// isLasting reports whether the overload has lasted, and stands out from its own noise.
func (o *overload) isLasting() bool {
	return o.looks >= lastingLooks && o.sumExcess > excessOverJitter*o.sumJitter
}

// forget makes every overload start again from its first look.
func (o *overloads) forget() { *o = overloads{epoch: o.epoch} }

// add takes in one look, and returns the nodes whose overload is lasting, sorted.
// A node that has no excess at this look is forgotten.
func (o *overloads) add(excess map[string]float64, rates []float64) (lasting []string) {
	if len(excess) == 0 {
		o.forget()
		return nil
	}
	o.smooth(rates)
	byNode := make(map[string]overload, len(excess))
	for id, over := range excess {
		node := o.byNode[id]
		node.add(over)
		byNode[id] = node
		if node.isLasting() {
			lasting = append(lasting, id)
		}
	}
	o.byNode = byNode
	slices.Sort(lasting)
	return lasting
}

func (o *overloads) smooth(rates []float64) {
	if o.rates == nil {
		o.rates = slices.Clone(rates)
		return
	}
	for p, rate := range rates {
		o.rates[p] += (rate - o.rates[p]) / smoothingLooks
	}
}
