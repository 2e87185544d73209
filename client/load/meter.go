package load

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/traffic"
)

const (
	// decay is the weight of a period, relative to the one after it.
	decay = 0.75
	// minRequests is the decayed count below which a partition or key has no load.
	minRequests = 0.25
	// maxTrackedKeys is how many keys are remembered from period to period.
	maxTrackedKeys = 8 * traffic.MaxLoadKeys
)

// meter turns counts into rates, as an exponentially weighted moving average over
// the periods. It reads no clock.
type meter struct {
	*counter
	// These are sums over the periods, multiplied by decay at the end of each.
	requests []float64 // by partition
	total    float64
	keys     []keyCount
	seconds  float64
	// squaredSeconds is multiplied by decay squared instead. It gives the variance
	// of the average, which a report states as its Grain.
	squaredSeconds float64
}

func newMeter(partitions int, names bool) *meter {
	return &meter{counter: newCounter(partitions, names), requests: make([]float64, partitions)}
}

// report ends a period.
func (m *meter) report(lasted time.Duration) traffic.LoadReport {
	t := m.take(func(p int, requests uint64) {
		m.requests[p] = decay*m.requests[p] + float64(requests)
		if m.requests[p] < minRequests {
			m.requests[p] = 0
		}
	})
	// After this many requests, a period with none is no accident: traffic has stopped.
	const steadyTraffic = 50
	if t.total == 0 && m.total > steadyTraffic {
		clear(m.requests)
		m.total, m.keys, m.seconds, m.squaredSeconds = 0, nil, 0, 0
	}
	m.total = decay*m.total + float64(t.total)
	m.seconds = decay*m.seconds + lasted.Seconds()
	m.squaredSeconds = decay*decay*m.squaredSeconds + lasted.Seconds()
	m.trackKeys(t.keys)

	report := traffic.LoadReport{Grain: float64(t.weight) * m.squaredSeconds / (m.seconds * m.seconds)}
	for p, requests := range m.requests {
		if requests > 0 {
			report.Partitions = append(report.Partitions, traffic.PartitionRate{Partition: p, Rate: requests / m.seconds})
		}
	}
	if len(report.Partitions) > traffic.MaxLoadPartitions {
		slices.SortFunc(report.Partitions, func(a, b traffic.PartitionRate) int { return cmp.Compare(b.Rate, a.Rate) })
		report.Partitions = report.Partitions[:traffic.MaxLoadPartitions]
	}
	for _, h := range m.keys[:min(len(m.keys), traffic.MaxLoadKeys)] {
		report.Keys = append(report.Keys, traffic.KeyRate{Key: h.key, Hash: new(ring.Token(h.hash)), Rate: h.requests / m.seconds})
	}
	return report
}

// trackKeys adds a period's keys to those before, and keeps the heaviest first.
func (m *meter) trackKeys(keys []keyCount) {
	sums := make(map[uint64]keyCount, len(keys)+len(m.keys))
	for _, h := range m.keys {
		h.requests *= decay
		sums[h.hash] = h
	}
	for _, h := range keys {
		h.requests += sums[h.hash].requests
		sums[h.hash] = h
	}
	m.keys = m.keys[:0]
	for h := range maps.Values(sums) {
		// Sampling may overstate a key, but it cannot have had more requests than its partition.
		h.requests = min(h.requests, m.requests[ring.Partition(h.hash, len(m.requests))])
		if h.requests >= minRequests {
			m.keys = append(m.keys, h)
		}
	}
	slices.SortFunc(m.keys, func(a, b keyCount) int {
		return cmp.Or(cmp.Compare(b.requests, a.requests), cmp.Compare(a.hash, b.hash))
	})
	m.keys = m.keys[:min(len(m.keys), maxTrackedKeys)]
}
