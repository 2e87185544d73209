package wire

import (
	"slices"
	"strings"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// DiffOf compares the owners that two epochs read from.
func DiffOf(from, to *ring.Ring) Diff {
	d := Diff{From: from.Epoch(), To: to.Epoch(), Nodes: []change.Share{}, Joined: []string{}, Left: []string{}, Ranges: []ring.Move{}}
	moves, moved := ring.DiffReaders(from, to)
	d.Moved = moved
	if len(moves) > 0 {
		d.Ranges = moves
	}
	for _, n := range from.Nodes() {
		if _, stays := to.Node(n.ID); !stays {
			d.Left = append(d.Left, n.ID)
			d.Nodes = append(d.Nodes, change.Share{ID: n.ID, Before: from.Share(n.ID)})
		}
	}
	for _, n := range to.Nodes() {
		if _, was := from.Node(n.ID); !was {
			d.Joined = append(d.Joined, n.ID)
		}
		d.Nodes = append(d.Nodes, change.Share{ID: n.ID, Before: from.Share(n.ID), After: to.Share(n.ID)})
	}
	slices.SortFunc(d.Nodes, func(a, b change.Share) int { return strings.Compare(a.ID, b.ID) })
	return d
}
