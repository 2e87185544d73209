package ring

import (
	"math"
	"math/bits"
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// The checksum is part of the stored format and of the watch stream: what it
// covers, and how, can change only with Format.

// mix folds b into a. It is a bijection in each argument.
func mix(a, b uint64) uint64 {
	return bits.RotateLeft64((a^0x9e3779b97f4a7c15)*0xc2b2ae3d27d4eb4f, 31) + b
}

func mixText[T ~string](sum uint64, texts ...T) uint64 {
	for _, text := range texts {
		sum = mix(sum, xxhash.Sum64String(string(text)))
	}
	return mix(sum, uint64(len(texts)))
}

func mixFlags(sum uint64, flags ...bool) uint64 {
	for _, flag := range flags {
		sum = mix(sum, 0)
		if flag {
			sum++
		}
	}
	return sum
}

// nodeBit is a node's bit in the mask of a group. It is no part of the checksum.
func nodeBit(id string) uint64 { return 1 << (xxhash.Sum64String(id) & 63) }

func ownersChecksum(rg Range) uint64 {
	return mixFlags(mixText(mixText(0, rg.Owners...), rg.Next...), rg.Moving)
}

func nodeChecksum(n *Node) uint64 {
	sum := mixText(0, n.ID, n.Addr, n.Zone, string(n.State), n.Storage)
	sum = mix(mix(sum, math.Float64bits(n.Weight)), n.Order)
	for _, token := range n.Tokens {
		sum = mix(sum, uint64(token))
	}
	return mixFlags(sum, n.Up, n.Stateless, n.Waived)
}

func (r *Ring) computeChecksum() uint64 {
	s := r.settings
	sum := mixText(r.sum, r.name, r.uid, string(r.phase),
		string(s.Placement), string(s.Hash), s.HashTag, string(s.Handoff), string(s.BalanceBy))
	for _, n := range [...]uint64{
		r.epoch, r.held, uint64(s.Partitions), uint64(s.VNodes), uint64(s.Replicas),
		uint64(s.Overlap), uint64(s.LeaseTTL), uint64(s.PhaseTimeout), uint64(s.EvictAfter),
	} {
		sum = mix(sum, n)
	}
	for i := range r.members {
		sum = mix(sum, r.members[i].sum)
	}
	return sum
}

// Mark names an epoch on a watch stream. With the checksum in it, no other ring
// of the same name, and no other history of this one, has the same mark.
func Mark(epoch, checksum uint64) string {
	return strconv.FormatUint(epoch, 10) + "-" + strconv.FormatUint(checksum, 16)
}
