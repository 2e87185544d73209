// Package compose joins a ring's deltas, so that a past epoch can be read without
// building each one before it. It never verifies a checksum: applying the result does.
package compose

import (
	"fmt"
	"slices"

	"github.com/ringward/ringward/ring"
)

// Deltas returns one delta that leads where first and next lead in turn.
func Deltas(first, next *ring.Delta) (*ring.Delta, error) {
	if next.Prev != first.Epoch || next.Format != first.Format {
		return nil, fmt.Errorf("epoch %d of format %d does not follow epoch %d of format %d", next.Epoch, next.Format, first.Epoch, first.Format)
	}
	both := *next
	both.Prev, both.Name, both.UID = first.Prev, first.Name, first.UID
	if both.Settings == nil {
		both.Settings = first.Settings
	}
	namedByNext := make(map[string]bool, len(next.Nodes)+len(next.Gone))
	for _, n := range next.Nodes {
		namedByNext[n.ID] = true
	}
	for _, id := range next.Gone {
		namedByNext[id] = true
	}
	both.Nodes = append(slices.DeleteFunc(slices.Clone(first.Nodes), func(n ring.Node) bool { return namedByNext[n.ID] }), next.Nodes...)
	both.Gone = append(slices.DeleteFunc(slices.Clone(first.Gone), func(id string) bool { return namedByNext[id] }), next.Gone...)
	both.Ranges = overlay(first.Ranges, next.Ranges)
	return &both, nil
}

// covers reports whether sorted ranges leave no hash out.
func covers(ranges ring.Ranges) bool {
	next := uint64(0)
	for _, rg := range ranges {
		if rg.First != next {
			return false
		}
		next = rg.Last + 1
	}
	return len(ranges) > 0 && next == 0
}

// overlay returns over, together with the parts of under that it does not cover.
// Both lists are sorted, and so is the result.
func overlay(under, over ring.Ranges) ring.Ranges {
	if len(over) == 0 {
		return under
	}
	if covers(over) {
		return over
	}
	out := make(ring.Ranges, 0, len(under)+len(over)+min(len(under), len(over)))
	for _, rg := range under {
		for {
			// Cut off the start of rg, as far as what is in out covers it.
			if n := len(out); n > 0 && out[n-1].Last >= rg.First {
				if out[n-1].Last >= rg.Last {
					break
				}
				rg.First = out[n-1].Last + 1
			}
			if len(over) == 0 || over[0].First > rg.Last {
				out = append(out, rg)
				break
			}
			if over[0].First > rg.First {
				uncovered := rg
				uncovered.Last = over[0].First - 1
				out = append(out, uncovered)
			}
			out = append(out, over[0])
			over = over[1:]
		}
	}
	return append(out, over...)
}
