package load

import (
	"math/rand/v2"

	"github.com/ringward/ringward/ring"
)

// AnyReplica returns one of the nodes to read a key from, at random among those
// that are up, or false if none is. It allocates nothing.
//
// One replica's answer may miss writes that were acknowledged, and may be older
// than the last answer. Where that will not do, read through client/call.
func AnyReplica(r *ring.Ring, key string) (ring.Owner, bool) {
	readers := r.Route(key).Read()
	// This is a Fisher-Yates shuffle that stops at the first node that is up. Taking
	// the next in the list instead would give a down node's neighbour twice the reads.
	var order [ring.MaxReplicas]uint8
	for i := range readers {
		order[i] = uint8(i)
	}
	for left := len(readers); left > 0; left-- {
		i := rand.IntN(left)
		owner := readers[order[i]]
		if n, _ := r.Node(owner.ID); n.Up {
			return owner, true
		}
		order[i] = order[left-1]
	}
	return ring.Owner{}, false
}
