package transition

import (
	"encoding/binary"
	"iter"
	"math"
)

// Rates are the rates of a ring's partitions, packed. Each partition whose rate
// is not zero takes a varint, its distance from the one before, and then its
// rate as a little-endian float32. Changes are stored with this format.
type Rates []byte

const float32Size = 4

// PackRates packs partitions and their rates. Partitions must come in rising order.
func PackRates(rates iter.Seq2[int, float64]) Rates {
	packed := Rates{}
	previous := 0
	for partition, rate := range rates {
		if float32(rate) > 0 {
			packed = binary.AppendUvarint(packed, uint64(partition-previous))
			packed = binary.LittleEndian.AppendUint32(packed, math.Float32bits(float32(rate)))
			previous = partition
		}
	}
	return packed
}

// All yields each partition that has load, with its rate. It stops at damaged
// bytes, and at a partition that a ring with this many does not have.
func (r Rates) All(partitions int) iter.Seq2[int, float64] {
	return func(yield func(int, float64) bool) {
		var partition uint64
		for rest := r; len(rest) > 0; {
			distance, size := binary.Uvarint(rest)
			if size <= 0 || len(rest) < size+float32Size {
				return
			}
			partition += distance
			rate := math.Float32frombits(binary.LittleEndian.Uint32(rest[size:]))
			if partition >= uint64(partitions) || !yield(int(partition), float64(rate)) {
				return
			}
			rest = rest[size+float32Size:]
		}
	}
}

// Unpack returns every partition's rate, or nil if all are zero.
func (r Rates) Unpack(partitions int) []float64 {
	if len(r) == 0 {
		return nil
	}
	rates := make([]float64, partitions)
	for partition, rate := range r.All(partitions) {
		rates[partition] = rate
	}
	return rates
}
