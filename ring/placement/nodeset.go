package placement

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// noNode stands in for the index of a node that is not among the wanted ones,
// and is the answer of a search that finds no node.
const noNode int32 = -1

// nodeSet gives each wanted node and each zone an index. All of this package
// names them so: u and v are indexes of nodes, and z is the index of a zone.
type nodeSet struct {
	nodes []ring.Node
	index map[string]int32 // by id
	zone  []int32          // each node's zone
	zones [][]int32        // each zone's nodes
	numUp int
	stop  <-chan struct{} // the request's Stop

	cordoned   []int32 // in the request's order
	isCordoned []bool  // by node
}

func newNodeSet(nodes []ring.Node) *nodeSet {
	ns := &nodeSet{nodes: nodes, index: make(map[string]int32, len(nodes)), zone: make([]int32, len(nodes))}
	ns.isCordoned = make([]bool, len(nodes))
	zoneByName := map[string]int32{}
	for i := range nodes {
		n := &nodes[i]
		z, known := zoneByName[n.Zone]
		// A node without a zone counts as a zone of its own.
		if !known || n.Zone == "" {
			z = int32(len(ns.zones))
			zoneByName[n.Zone] = z
			ns.zones = append(ns.zones, nil)
		}
		ns.index[n.ID], ns.zone[i] = int32(i), z
		ns.zones[z] = append(ns.zones[z], int32(i))
		if n.Up {
			ns.numUp++
		}
	}
	return ns
}

// find returns the index of a node, or noNode.
func (ns *nodeSet) find(id string) int32 {
	if v, ok := ns.index[id]; ok {
		return v
	}
	return noNode
}

// findOrHeir returns the index of a node, or that of its heir if it leaves, or noNode.
func (ns *nodeSet) findOrHeir(id string, heirs map[string]string) int32 {
	if v, ok := ns.index[id]; ok {
		return v
	}
	return ns.find(heirs[id])
}

// appendWanted appends the indexes of those ids that are wanted.
func (ns *nodeSet) appendWanted(list []int32, ids []string) []int32 {
	for _, id := range ids {
		if v := ns.find(id); v != noNode {
			list = append(list, v)
		}
	}
	return list
}

func (ns *nodeSet) weights() []float64 {
	weights := make([]float64, len(ns.nodes))
	for v := range weights {
		weights[v] = ns.nodes[v].Weight
	}
	return weights
}

func (ns *nodeSet) isDown(v int32) bool { return !ns.nodes[v].Up }

// countInZone counts the owners that are in a zone.
func (ns *nodeSet) countInZone(owners []int32, z int32) (n int) {
	for _, v := range owners {
		if v != noNode && ns.zone[v] == z {
			n++
		}
	}
	return n
}

// mostInOneZone returns the largest number of owners that share a zone.
func (ns *nodeSet) mostInOneZone(owners []int32) (most int) {
	for _, v := range owners {
		most = max(most, ns.countInZone(owners, ns.zone[v]))
	}
	return most
}

// dropDownOwners removes owners that are down, the last first, for as long as
// there are more owners than replicas.
func (ns *nodeSet) dropDownOwners(owners []int32, replicas int) []int32 {
	for at := len(owners) - 1; at >= 0 && len(owners) > replicas; at-- {
		if ns.isDown(owners[at]) {
			owners = without(owners, at)
		}
	}
	return owners
}

// vacancy is a free place among a partition's owners. A node fits it if the node
// is no owner yet, and is either in zone or in a zone that has fewer than
// zoneLimit of the owners.
type vacancy struct {
	owners    []int32
	zone      int32
	zoneLimit int
}

// vacancyLeftBy returns the place that owner u would leave. With any node that
// fits it, the replicas are spread over the zones at least as evenly as with u.
func (ns *nodeSet) vacancyLeftBy(owners []int32, u int32) vacancy {
	return vacancy{owners: owners, zone: ns.zone[u], zoneLimit: ns.countInZone(owners, ns.zone[u])}
}

func (ns *nodeSet) fits(place vacancy, v int32) bool {
	return !slices.Contains(place.owners, v) && ns.zoneFits(place, ns.zone[v])
}

func (ns *nodeSet) zoneFits(place vacancy, z int32) bool {
	return z == place.zone || ns.countInZone(place.owners, z) < place.zoneLimit
}

// without returns a copy of a list that lacks one entry.
func without(list []int32, at int) []int32 { return slices.Concat(list[:at], list[at+1:]) }

// swapped returns a copy of owners in which v has u's place. If v is an owner
// already, u gets v's place.
func swapped(owners []int32, u, v int32) []int32 {
	owners = slices.Clone(owners)
	for at, owner := range owners {
		switch owner {
		case u:
			owners[at] = v
		case v:
			owners[at] = u
		}
	}
	return owners
}
