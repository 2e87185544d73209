package placement

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ringward/ringward/ring"
)

// placeAroundCordons is Place for a request with cordoned or drained nodes. Keeping all
// replicas matters more than either. So if the other nodes are too few for that, the
// cordoned ones are given ranges after all, and as a last resort the drained ones.
func placeAroundCordons(req Request) (Target, error) {
	notDrained := req.withoutDrained()
	replicas := min(req.Replicas, countUp(req.Nodes))
	if countUp(notDrained.Nodes) < max(replicas, 1) {
		req.Cordoned, req.Drained = nil, nil
		return placeWithNote(req, "too few other nodes are up, so drained nodes hold ranges")
	}
	target, err := place(notDrained)
	if err != nil || len(notDrained.Cordoned) == 0 || !lacksReplicas(req, target.Ranges, replicas) {
		return target, err
	}
	notDrained.Cordoned = nil
	return placeWithNote(notDrained, "too few other nodes can take the ranges, so cordoned nodes are given some")
}

// withoutDrained returns the request as if the drained nodes were leaving. One that owns
// a pinned range must keep that, so it is only cordoned.
func (req Request) withoutDrained() Request {
	pinnedOwners := map[string]bool{}
	for _, span := range req.Pinned {
		for rg := range req.Ring.Within(span) {
			for _, id := range rg.Owners {
				pinnedOwners[id] = true
			}
		}
	}
	goes := map[string]bool{}
	for _, id := range req.Drained {
		if pinnedOwners[id] {
			req.Cordoned = append(slices.Clip(req.Cordoned), id)
		} else {
			goes[id] = true
		}
	}
	req.Drained = nil
	req.Nodes = slices.DeleteFunc(slices.Clone(req.Nodes), func(n ring.Node) bool { return goes[n.ID] })
	req.Heirs = maps.Clone(req.Heirs)
	maps.DeleteFunc(req.Heirs, func(_, heir string) bool { return goes[heir] })
	return req
}

func placeWithNote(req Request, note string) (Target, error) {
	target, err := place(req)
	target.Notes = append(target.Notes, note)
	return target, err
}

func countUp(nodes []ring.Node) (up int) {
	for i := range nodes {
		if nodes[i].Up {
			up++
		}
	}
	return up
}

// lacksReplicas reports whether a range that was free to move has too few owners.
func lacksReplicas(req Request, target []ring.Range, replicas int) bool {
	for before, after := range req.Ring.Zip(target) {
		if len(after.Owners) < replicas && !req.Pinned.Overlaps(before.Span) {
			return true
		}
	}
	return false
}

// drainedHoldNothing reports whether every drained node stays a member, has no range, and inherits none.
func (req Request) drainedHoldNothing() bool {
	heirs := slices.Collect(maps.Values(req.Heirs))
	return !slices.ContainsFunc(req.Drained, func(id string) bool {
		return req.Ring.Share(id) > 0 || req.Heirs[id] != "" || slices.Contains(heirs, id)
	})
}

// cordon marks the nodes that may be given no range.
func (ns *nodeSet) cordon(ids []string) {
	ns.cordoned = ns.appendWanted(nil, ids)
	for _, v := range ns.cordoned {
		ns.isCordoned[v] = true
	}
}

// isClosed reports whether a node is down or cordoned, and so is given no range.
func (ns *nodeSet) isClosed(v int32) bool { return ns.isDown(v) || ns.isCordoned[v] }

// quotasAroundCordons returns the quotas of a balanced ring with cordoned nodes.
//
// Cordoned nodes are often about to leave, so the aim is that no partition moves twice.
// Say that six cordoned nodes are replaced one by one. If the first new node took a
// seventh from each, and then all that the first old node has left, it would hold two
// sevenths, and have to pass half of that on. So a node that lacks partitions takes them
// from one cordoned node at a time, and no other node gives any up while those have enough.
func (l *layout) quotasAroundCordons(req Request, fair []float64) []float64 {
	quotas := slices.Clone(fair)
	for _, pool := range l.pools() {
		l.shareWithinPool(req, pool, fair, quotas)
	}
	return quotas
}

// pools groups the nodes that can take each other's partitions without changing how
// replicas are spread: those of one zone, or all of them if there is one replica.
func (l *layout) pools() (pools [][]int32) {
	poolOf := map[string]int{}
	for v, n := range l.nodes {
		zone := n.Zone
		if l.replicas == 1 {
			zone = ""
		}
		if _, known := poolOf[zone]; !known {
			poolOf[zone] = len(pools)
			pools = append(pools, nil)
		}
		pools[poolOf[zone]] = append(pools[poolOf[zone]], int32(v))
	}
	return pools
}

// shareWithinPool sets the quotas of one pool's nodes. They add up to its fair quotas.
func (l *layout) shareWithinPool(req Request, pool []int32, fair, quotas []float64) {
	// A cordoned node that is down may be unable to give, so it counts like any down node.
	givers := slices.DeleteFunc(slices.Clone(l.cordoned), func(v int32) bool { return l.isDown(v) || !slices.Contains(pool, v) })
	if len(givers) == 0 {
		return
	}
	others := slices.DeleteFunc(slices.Clone(pool), func(v int32) bool { return slices.Contains(givers, v) })
	keeps := make([]float64, len(l.nodes))
	var forOthers, wanted float64
	for _, v := range others {
		if l.mayKeepSurplus(req, v) {
			keeps[v] = float64(l.count[v])
		}
		forOthers += fair[v]
		wanted += max(keeps[v], fair[v])
	}
	for _, v := range givers {
		forOthers += fair[v] - float64(l.count[v])
	}
	for _, v := range givers {
		given := min(max(wanted-forOthers, 0), float64(l.count[v]))
		quotas[v] = max(float64(l.count[v])-given, epsilon/2) // quotas cannot scale a zero
		forOthers += given
	}
	if forOthers < wanted-epsilon {
		clear(keeps) // the givers are empty, so the others share by weight as usual
	}
	quotaAt := func(v int32, scale float64) float64 { return max(keeps[v], scale*fair[v]) }
	scale := bisect(forOthers, func(scale float64) (total float64) {
		for _, v := range others {
			total += quotaAt(v, scale)
		}
		return total
	})
	for _, v := range others {
		quotas[v] = max(quotaAt(v, scale), epsilon/2)
	}
}

// mayKeepSurplus reports whether nothing in the request asks that a node come down to its quota.
func (l *layout) mayKeepSurplus(req Request, v int32) bool {
	before, wasMember := req.Ring.Node(l.nodes[v].ID)
	return !req.Rebalance && wasMember && before.Weight <= l.nodes[v].Weight
}

// cordonNote says that cordons mean nothing to a program that places keys by itself.
func cordonNote(placement ring.Placement) string {
	return fmt.Sprintf("on a ring with placement %s the servers' points decide the ranges, so a cordoned node may be given some", placement)
}
