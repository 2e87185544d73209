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
	// memory is how much a period counts next to the one after it.
	memory = 0.75
	// forgotten is the fraction of a request at which a partition has no load.
	forgotten = 0.25
	// candidates is how many keys are followed from period to period.
	candidates = 8 * traffic.MaxLoadKeys
)

// meter turns counts into rates, averaged over the last few periods. It reads no clock.
type meter struct {
	*counter
	// All sums fade by memory. squares is seconds with each weight squared.
	requests         []float64
	total            float64
	keys             []heavy
	seconds, squares float64
}

func newMeter(partitions int, names bool) *meter {
	return &meter{counter: newCounter(partitions, names), requests: make([]float64, partitions)}
}

// report ends a period.
func (m *meter) report(lasted time.Duration) traffic.LoadReport {
	t := m.take(func(p int, requests uint64) {
		if m.requests[p] = memory*m.requests[p] + float64(requests); m.requests[p] < forgotten {
			m.requests[p] = 0
		}
	})
	const tooManyToMiss = 50
	if t.total == 0 && m.total > tooManyToMiss { // traffic has stopped, and is not merely thin
		clear(m.requests)
		m.total, m.keys, m.seconds, m.squares = 0, nil, 0, 0
	}
	m.total = memory*m.total + float64(t.total)
	m.seconds, m.squares = memory*m.seconds+lasted.Seconds(), memory*memory*m.squares+lasted.Seconds()
	m.follow(t.keys)

	report := traffic.LoadReport{Grain: float64(t.weight) * m.squares / (m.seconds * m.seconds)}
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

// follow adds a period's keys to those before, and keeps the heaviest first.
func (m *meter) follow(keys []heavy) {
	sums := make(map[uint64]heavy, len(keys)+len(m.keys))
	for _, h := range m.keys {
		h.requests *= memory
		sums[h.hash] = h
	}
	for _, h := range keys {
		h.requests += sums[h.hash].requests
		sums[h.hash] = h
	}
	m.keys = m.keys[:0]
	for h := range maps.Values(sums) {
		// A key that was looked at by luck cannot have had more than its partition.
		if h.requests = min(h.requests, m.requests[ring.Partition(h.hash, len(m.requests))]); h.requests >= forgotten {
			m.keys = append(m.keys, h)
		}
	}
	slices.SortFunc(m.keys, func(a, b heavy) int { return cmp.Or(cmp.Compare(b.requests, a.requests), cmp.Compare(a.hash, b.hash)) })
	m.keys = m.keys[:min(len(m.keys), candidates)]
}
