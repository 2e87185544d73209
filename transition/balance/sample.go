package balance

import (
	"math"

	"github.com/ringward/ringward/ring"
)

// Sample is the sum of a ring's reports at one time.
type Sample struct {
	// Rates has every partition's rate, or is nil without load.
	Rates []float64
	Total float64
	// Reporters has each reporter's part of Total.
	Reporters map[string]float64
	// grain is the average of the reports' grains, weighted by their load.
	grain float64
}

// Sum adds up the reports on a ring with this many partitions.
func Sum(reports []*Report, partitions int) Sample {
	sample := Sample{Reporters: make(map[string]float64, len(reports))}
	for _, r := range reports {
		if sample.Rates == nil && len(r.Rates) > 0 {
			sample.Rates = make([]float64, partitions)
		}
		total := 0.0
		for p, rate := range r.Rates.All(partitions) {
			sample.Rates[p] += rate
			total += rate
		}
		sample.Reporters[r.Reporter] = total
		sample.Total += total
		sample.grain += r.Grain * total
	}
	if sample.Total > 0 {
		sample.grain /= sample.Total
	}
	return sample
}

// deviation returns the standard deviation of a rate that comes from counting
// requests. A count of n varies by √n by chance, and each request adds grain.
func deviation(rate, grain float64) float64 { return math.Sqrt(rate * grain) }

func (s Sample) hasReporter(name string) bool {
	_, has := s.Reporters[name]
	return has
}

// silentNodes returns the nodes that are up and have no report, on a ring whose
// nodes count their own requests. They look idle, but may be as busy as the rest.
func (s Sample) silentNodes(r *ring.Ring) []string {
	if !r.Settings().Leased() {
		return nil
	}
	var silent []string
	nodesReport := false
	for _, n := range r.Nodes() {
		if s.hasReporter(n.ID) {
			nodesReport = true
		} else if n.Up {
			silent = append(silent, n.ID)
		}
	}
	if !nodesReport {
		return nil
	}
	return silent
}
