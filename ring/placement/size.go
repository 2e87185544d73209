package placement

import (
	"iter"

	"github.com/ringward/ringward/ring"
)

// MaxSize is the most that a ring's Size may be raised to. It is what keeps one
// placement within a few hundred megabytes. Place does not check it, since a
// ring that was stored at a larger size must still be able to lose nodes.
const MaxSize = 1 << 20

// Size returns the ranges that a placement cuts for these nodes, times replicas.
// Time and memory grow with it. It counts every partition, token or point, even
// those that could be joined to a neighbour.
func Size(settings ring.Settings, nodes iter.Seq[ring.Node]) int64 {
	if settings.Placement == ring.Balanced {
		return int64(settings.Partitions) * int64(settings.Replicas)
	}
	var points int64
	for n := range nodes {
		n.Weight = min(max(n.Weight, 0), ring.MaxWeight) // it may not have been validated yet
		switch settings.Placement {
		case ring.Nginx:
			points += int64(n.Weight) * nginxPointsPerWeight
		case ring.Ketama:
			points += ketamaPointsPerNode
		default:
			points += int64(tokenCount(settings, &n))
		}
	}
	return points * int64(settings.Replicas)
}
