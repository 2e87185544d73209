package transition

import (
	"encoding/binary"
	"iter"
	"math"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/placement"
)

// Rates are partitions' rates, packed: for each one that is not zero, its
// distance from the last as a varint, and the rate as a float32.
type Rates []byte

// PackRates packs partitions, which must come in rising order.
func PackRates(rates iter.Seq2[int, float64]) Rates {
	packed, last := Rates{}, 0
	for p, rate := range rates {
		if float32(rate) > 0 {
			packed = binary.LittleEndian.AppendUint32(binary.AppendUvarint(packed, uint64(p-last)), math.Float32bits(float32(rate)))
			last = p
		}
	}
	return packed
}

// below yields the partitions that a ring with this many has.
func (r Rates) below(partitions int) iter.Seq2[int, float64] {
	return func(yield func(int, float64) bool) {
		for p, rest := uint64(0), r; len(rest) > 0; {
			step, n := binary.Uvarint(rest)
			if p += step; n <= 0 || len(rest) < n+4 || p >= uint64(partitions) ||
				!yield(int(p), float64(math.Float32frombits(binary.LittleEndian.Uint32(rest[n:])))) {
				return
			}
			rest = rest[n+4:]
		}
	}
}

// unpack returns every partition's rate, or nil if all are zero.
func (r Rates) unpack(partitions int) []float64 {
	if len(r) == 0 {
		return nil
	}
	rates := make([]float64, partitions)
	for p, rate := range r.below(partitions) {
		rates[p] = rate
	}
	return rates
}

// LoadReport is a reporter's latest word. It is never modified.
type LoadReport struct {
	Reporter string    `json:"reporter"`
	Rates    Rates     `json:"rates"`
	Keys     []KeyLoad `json:"keys,omitempty"`
	// Grain is the rate that one counted request stands for, or zero if unknown.
	Grain float64 `json:"grain,omitempty"`
}

// KeyLoad is the rate of the keys that have one hash.
type KeyLoad struct {
	Hash uint64  `json:"hash,string"`
	Key  string  `json:"key,omitempty"`
	Rate float64 `json:"rate"`
}

// Idle reports whether the reporter saw no load.
func (r *LoadReport) Idle() bool { return len(r.Rates)+len(r.Keys) == 0 }

// chance is the standard deviation of a rate that comes from counting.
func chance(rate, grain float64) float64 { return math.Sqrt(rate * grain) }

// Differs reports whether r says something that an earlier report did not: a
// node's, a partition's or a key's rate has changed by more than chance, and by
// more than 2% of a node's load.
func (r *LoadReport) Differs(earlier *LoadReport, on *ring.Ring) bool {
	type pair [2]float64
	count := on.Settings().Partitions
	nodes, partitions, keys := map[string]pair{}, map[int]pair{}, map[uint64]pair{}
	var total pair
	var named [2]bool
	for i, report := range []*LoadReport{earlier, r} {
		add := func(to pair, rate float64) pair { to[i] += rate; return to }
		for p, rate := range report.Rates.below(count) {
			total, partitions[p] = add(total, rate), add(partitions[p], rate)
			ids := placement.Serving(on, on.RangeOf(ring.PartitionSpan(p, count).First))
			for _, id := range ids {
				nodes[id] = add(nodes[id], rate/float64(len(ids)))
			}
		}
		for _, key := range report.Keys {
			keys[key.Hash], named[i] = add(keys[key.Hash], key.Rate), named[i] || key.Key != ""
		}
	}
	slack := 0.02 * total[1] / float64(max(len(nodes), 1))
	apart := func(p pair) bool { return math.Abs(p[0]-p[1]) > slack+6*chance(max(p[0], p[1]), r.Grain) }
	return r.Idle() != earlier.Idle() || named[0] != named[1] || anyOf(nodes, apart) || anyOf(partitions, apart) || anyOf(keys, apart)
}

func anyOf[K comparable, V any](m map[K]V, holds func(V) bool) bool {
	for _, v := range m {
		if holds(v) {
			return true
		}
	}
	return false
}

// LoadSample is the sum of a ring's reports at one time.
type LoadSample struct {
	// Rates has every partition's rate, or is nil without load.
	Rates []float64
	Total float64
	// Reporters has each reporter's part of Total.
	Reporters map[string]float64
	grain     float64
}

// SumLoad adds reports up.
func SumLoad(reports []*LoadReport, partitions int) LoadSample {
	sample := LoadSample{Reporters: make(map[string]float64, len(reports))}
	for _, r := range reports {
		if sample.Rates == nil && len(r.Rates) > 0 {
			sample.Rates = make([]float64, partitions)
		}
		total := 0.0
		for p, rate := range r.Rates.below(partitions) {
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
