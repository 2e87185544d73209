package handoff

import "github.com/ringward/ringward/client/guard"

// ServedShare returns the share of all hashes for which the gate admits reads.
func (g *Gate) ServedShare() (share float64) {
	v := g.view.Load()
	if v == nil {
		return 0
	}
	for _, s := range v.served {
		if s.ops&guard.Read != 0 && g.LeaseHolds(s) {
			share += (float64(s.Last-s.First) + 1) / (1 << 64)
		}
	}
	return min(share, 1) // rounding may have added a little
}
