package render

import (
	"io"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/cmd/ringward/internal/output"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Diff shows how the members and their shares differ between two epochs.
func Diff(w io.Writer, diff wire.Diff, from, to *ring.Ring) error {
	output.Line(w, "From epoch %d to %d, %s of all replicas moved, and %s changed owners.",
		diff.From, diff.To, output.Percent(diff.Moved), output.Count(len(diff.Ranges), "range"))
	return shareTable(w, diff.Nodes, memberDifferences(from, to))
}

// DiffRanges lists the ranges whose owners differ, below what Diff has shown.
func DiffRanges(w io.Writer, diff wire.Diff) error {
	if len(diff.Ranges) == 0 {
		return nil
	}
	output.BlankLine(w)
	t := output.NewTable(w, "FIRST", "LAST", "FROM", "TO")
	for _, move := range diff.Ranges {
		t.Row(output.Uint(move.First), output.Uint(move.Last), output.IDs(move.From), output.IDs(move.To))
	}
	return t.Flush()
}

func memberDifferences(from, to *ring.Ring) effectsByNode {
	effects := effectsByNode{}
	for _, before := range from.Nodes() {
		after, stayed := to.Node(before.ID)
		if !stayed {
			effects.add(before.ID, "left")
			continue
		}
		for _, difference := range change.Differences(before, after) {
			effects.add(before.ID, difference.Text)
		}
	}
	for _, n := range to.Nodes() {
		if _, wasMember := from.Node(n.ID); !wasMember {
			effects.add(n.ID, "joined at "+n.Addr)
		}
	}
	return effects
}
