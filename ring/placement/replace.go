package placement

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// onlyReplaces reports whether a request asks for nothing but that heirs take
// the places of nodes just like them. Placing such a ring afresh would also undo
// whatever makes it uneven, such as a layout or moves for load, and so move
// ranges that the replaced nodes never had.
//
// It is false on an adopted ring, where the program's points decide.
func (req Request) onlyReplaces() bool {
	settings := req.Ring.Settings()
	sameSize := req.Replicas == settings.Replicas && len(req.Nodes) == req.Ring.NumNodes()
	if req.Rebalance || req.Midway || settings.Adopted() || !sameSize {
		return false
	}
	unmatched := make(map[string]ring.Node, len(req.Nodes))
	for _, n := range req.Nodes {
		unmatched[n.ID] = n
	}
	for _, old := range req.Ring.Nodes() {
		next, found := unmatched[old.ID]
		if !found {
			next, found = unmatched[req.Heirs[old.ID]]
			found = found && next.Up // a down node is given no range
		}
		if !found || !placedAlike(settings, old, next) {
			return false
		}
		delete(unmatched, next.ID)
	}
	return true
}

// placedAlike reports whether two nodes agree in all that placement goes by.
func placedAlike(settings ring.Settings, a, b ring.Node) bool {
	if a.Zone != b.Zone || a.Weight != b.Weight {
		return false
	}
	if settings.Placement != ring.Tokens || a.ID == b.ID && slices.Equal(a.Tokens, b.Tokens) {
		return true
	}
	sortedTokens := func(n ring.Node) []ring.Token { return slices.Sorted(slices.Values(Tokens(settings, n))) }
	return slices.Equal(sortedTokens(a), sortedTokens(b))
}

// placeHeirs gives each heir the places of the node that it replaces, and leaves
// all else as it is.
func placeHeirs(req Request, ns *nodeSet) Target {
	old := req.Ring.Ranges()
	out := ns.newRangeBuilder(len(old), req.Replicas)
	var owners []int32
	for _, rg := range old {
		owners = owners[:0]
		for _, id := range rg.Owners {
			owners = append(owners, ns.findOrHeir(id, req.Heirs))
		}
		out.add(rg.Last, owners)
	}
	return Target{Ranges: out.ranges, Least: ns.leastByShare(req.Ring, out.ranges), Inherited: true}
}
