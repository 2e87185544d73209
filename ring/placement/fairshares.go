package placement

import "github.com/ringward/ringward/ring"

// FairShares returns the fraction of the hash space that each node should have: its
// share by weight, as far as the zone rules and one replica a node allow. A balanced
// ring meets it to within a partition; the other placements scatter around it.
func FairShares(nodes []ring.Node, replicas int) []float64 {
	if len(nodes) == 0 {
		return nil
	}
	return newNodeSet(nodes).fairQuotas(1, min(replicas, len(nodes)))
}
