package transition

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// Neighbours with the same owners are one range only if they have the same version too. A
// version never falls, so a range that has moved can be joined to its neighbour only by raising
// the neighbour's. That moves no data, and ends no ownership or fence. But a request that is
// routed by the old version is refused once, and a caller that misses the epoch cannot be served.

// largestAbsorbed is the largest neighbour, as a fraction of the hash space, whose version is
// raised only to save a range. A ring has at most 256 larger ones, so the cuts beside them are few.
const largestAbsorbed = 1.0 / 256

// absorbNeighbours widens each range of a stable draft over the neighbours that did not
// move and have the same owners. They thereby take its higher version.
func (s *State) absorbNeighbours(ranges ring.Ranges) {
	// The cut at a removed token would stay for ever, and a wave would leave one in every range that it takes a part of.
	inWaves := s.Active != nil && s.Active.Wave != 0
	anySize := inWaves || s.Ring.Settings().Placement != ring.Balanced
	for i := range ranges {
		rg := &ranges[i]
		absorbs := func(other ring.Range) bool {
			return !other.Moving && slices.Equal(other.Owners, rg.Owners) && (anySize || other.Fraction() <= largestAbsorbed)
		}
		for rg.First > 0 {
			before := s.Ring.RangeOf(rg.First - 1)
			absorbedAlready := i > 0 && ranges[i-1].Last >= before.First
			if absorbedAlready || !absorbs(before) {
				break
			}
			rg.First = before.First
		}
		for rg.Last < ring.Everything.Last {
			after := s.Ring.RangeOf(rg.Last + 1)
			if !absorbs(after) {
				break
			}
			rg.Last = after.Last
		}
	}
}
