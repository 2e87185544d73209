package placement

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// nobody stands where a node's index would, for a node that is not wanted.
const nobody int32 = -1

// fleet numbers the wanted nodes and their zones.
type fleet struct {
	nodes []ring.Node
	index map[string]int32
	zone  []int32   // by node
	zones [][]int32 // each zone's nodes
	up    int
}

func newFleet(nodes []ring.Node) *fleet {
	f := &fleet{nodes: nodes, index: make(map[string]int32, len(nodes)), zone: make([]int32, len(nodes))}
	named := map[string]int32{}
	for i := range nodes {
		n := &nodes[i]
		z, known := named[n.Zone]
		// A node without a zone shares one with no other.
		if !known || n.Zone == "" {
			z = int32(len(f.zones))
			named[n.Zone] = z
			f.zones = append(f.zones, nil)
		}
		f.index[n.ID], f.zone[i] = int32(i), z
		f.zones[z] = append(f.zones[z], int32(i))
		if n.Up {
			f.up++
		}
	}
	return f
}

func (f *fleet) find(id string) int32 {
	if v, ok := f.index[id]; ok {
		return v
	}
	return nobody
}

// appendWanted appends the indexes of those ids that are wanted.
func (f *fleet) appendWanted(list []int32, ids []string) []int32 {
	for _, id := range ids {
		if v := f.find(id); v != nobody {
			list = append(list, v)
		}
	}
	return list
}

func (f *fleet) weights() []float64 {
	weights := make([]float64, len(f.nodes))
	for v := range weights {
		weights[v] = f.nodes[v].Weight
	}
	return weights
}

func (f *fleet) isDown(v int32) bool { return !f.nodes[v].Up }

// inZone counts the owners that are in a zone.
func (f *fleet) inZone(owners []int32, z int32) (n int) {
	for _, v := range owners {
		if v != nobody && f.zone[v] == z {
			n++
		}
	}
	return n
}

// shedDown removes down owners, last first, while there are too many owners.
func (f *fleet) shedDown(owners []int32, replicas int) []int32 {
	for at := len(owners) - 1; at >= 0 && len(owners) > replicas; at-- {
		if f.isDown(owners[at]) {
			owners = without(owners, at)
		}
	}
	return owners
}

// without returns a copy of a list that lacks one entry.
func without(list []int32, at int) []int32 { return slices.Concat(list[:at], list[at+1:]) }

// output collects a target's ranges in order, and joins neighbours that are alike.
type output struct {
	nodes  []ring.Node
	ranges []ring.Range
	ids    []string
	last   []int32
}

func (f *fleet) newOutput(ranges, width int) *output {
	return &output{nodes: f.nodes, ranges: make([]ring.Range, 0, ranges), ids: make([]string, 0, ranges*width)}
}

// add gives owners the hashes that follow those already added, up to last.
func (o *output) add(last uint64, owners []int32) {
	span := ring.Span{Last: last}
	if n := len(o.ranges) - 1; n >= 0 {
		if slices.Equal(o.last, owners) {
			o.ranges[n].Last = last
			return
		}
		span.First = o.ranges[n].Last + 1
	}
	start := len(o.ids)
	for _, v := range owners {
		o.ids = append(o.ids, o.nodes[v].ID)
	}
	o.ranges = append(o.ranges, ring.Range{Span: span, Owners: slices.Clip(o.ids[start:])})
	o.last = append(o.last[:0], owners...)
}
