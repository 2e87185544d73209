package balance

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/traffic"
	"github.com/ringward/ringward/transition"
)

// ReportPeriods is how many periods a report counts for.
const ReportPeriods = 6

// Report is a reporter's load report, checked and packed. Coordinators share it
// as JSON. It is never modified.
type Report struct {
	Reporter string           `json:"reporter"`
	Rates    transition.Rates `json:"rates"`
	Keys     []KeyRate        `json:"keys,omitempty"`
	// Grain is the rate that one counted request stands for, or zero if unknown.
	Grain float64 `json:"grain,omitempty"`
}

// KeyRate is the rate of the keys that have one hash.
type KeyRate struct {
	Hash uint64  `json:"hash,string"`
	Key  string  `json:"key,omitempty"`
	Rate float64 `json:"rate"`
}

// Idle reports whether the reporter saw no load.
func (r *Report) Idle() bool { return len(r.Rates) == 0 && len(r.Keys) == 0 }

// NewReport checks and packs what a reporter sent about a ring. It sorts
// sent.Partitions in place.
func NewReport(sent traffic.LoadReport, r *ring.Ring) (*Report, error) {
	slices.SortFunc(sent.Partitions, func(a, b traffic.PartitionRate) int { return cmp.Compare(a.Partition, b.Partition) })
	if err := check(sent, r.Settings().Partitions); err != nil {
		return nil, err
	}
	rates := transition.PackRates(func(yield func(int, float64) bool) {
		for _, p := range sent.Partitions {
			if !yield(p.Partition, p.Rate) {
				return
			}
		}
	})
	keys := make([]KeyRate, len(sent.Keys))
	for i, key := range sent.Keys {
		keys[i] = KeyRate{Hash: hashOf(key, r), Key: key.Key, Rate: key.Rate}
	}
	return &Report{Reporter: sent.Reporter, Rates: rates, Keys: hottestKeys(keys), Grain: sent.Grain}, nil
}

// hashOf prefers the hash that was sent, since the text may be only the key's beginning.
func hashOf(key traffic.KeyRate, r *ring.Ring) uint64 {
	if key.Hash != nil {
		return uint64(*key.Hash)
	}
	return r.Hash(key.Key)
}

func check(sent traffic.LoadReport, partitions int) error {
	switch {
	case sent.Reporter == "":
		return errors.New("reporter is missing: give a name that stays the same from one report to the next")
	case !isRate(sent.Grain):
		return fmt.Errorf("grain must be from 0 to %g, not %v", traffic.MaxRate, sent.Grain)
	}
	if err := checkPartitions(sent.Partitions, partitions); err != nil {
		return err
	}
	if err := checkKeys(sent.Keys); err != nil {
		return err
	}
	return ring.CheckText("reporter", sent.Reporter, ring.MaxText)
}

func checkPartitions(sorted []traffic.PartitionRate, partitions int) error {
	for i, p := range sorted {
		switch {
		case p.Partition < 0 || p.Partition >= partitions:
			return fmt.Errorf("there is no partition %d: the ring's are 0 to %d", p.Partition, partitions-1)
		case i > 0 && sorted[i-1].Partition == p.Partition:
			return fmt.Errorf("partition %d is named twice: name each once", p.Partition)
		case !isRate(p.Rate):
			return fmt.Errorf("the rate of partition %d must be from 0 to %g, not %v", p.Partition, traffic.MaxRate, p.Rate)
		}
	}
	return nil
}

func checkKeys(keys []traffic.KeyRate) error {
	for i, key := range keys {
		switch {
		case key.Key == "" && key.Hash == nil:
			return fmt.Errorf("keys[%d] needs a key or a hash", i)
		case len(key.Key) > traffic.MaxKeyBytes:
			return fmt.Errorf("keys[%d] is %d bytes long, and the limit is %d: send its hash, with its beginning as key",
				i, len(key.Key), traffic.MaxKeyBytes)
		case !isRate(key.Rate):
			return fmt.Errorf("the rate of keys[%d] must be from 0 to %g, not %v", i, traffic.MaxRate, key.Rate)
		}
	}
	return nil
}

// isRate is also false for NaN.
func isRate(rate float64) bool { return rate >= 0 && rate <= traffic.MaxRate }

// hottestKeys adds up the keys that have one hash, and returns the hottest first.
func hottestKeys(keys []KeyRate) []KeyRate {
	sums := map[uint64]KeyRate{}
	for _, key := range keys {
		if key.Rate > 0 {
			sum := sums[key.Hash]
			sums[key.Hash] = KeyRate{Hash: key.Hash, Key: cmp.Or(sum.Key, key.Key), Rate: sum.Rate + key.Rate}
		}
	}
	sorted := slices.SortedFunc(maps.Values(sums), func(a, b KeyRate) int {
		return cmp.Or(cmp.Compare(b.Rate, a.Rate), cmp.Compare(a.Hash, b.Hash))
	})
	// The copy lets the memory of the others be freed.
	return slices.Clone(sorted[:min(len(sorted), traffic.MaxLoadKeys)])
}
