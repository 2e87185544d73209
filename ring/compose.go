package ring

import (
	"fmt"
	"slices"
)

// Then returns one delta that leads where d and next lead in turn, so that a
// past epoch can be read without building each one before it. Apply verifies
// the result against next's checksum.
func (d *Delta) Then(next *Delta) (*Delta, error) {
	if next.Prev != d.Epoch || next.Format != d.Format {
		return nil, fmt.Errorf("epoch %d of format %d does not follow epoch %d of format %d", next.Epoch, next.Format, d.Epoch, d.Format)
	}
	both := *next
	both.Prev, both.Name, both.UID = d.Prev, d.Name, d.UID
	if both.Settings == nil {
		both.Settings = d.Settings
	}
	later := make(map[string]bool, len(next.Nodes)+len(next.Gone))
	for _, n := range next.Nodes {
		later[n.ID] = true
	}
	for _, id := range next.Gone {
		later[id] = true
	}
	both.Nodes = append(slices.DeleteFunc(slices.Clone(d.Nodes), func(n Node) bool { return later[n.ID] }), next.Nodes...)
	both.Gone = append(slices.DeleteFunc(slices.Clone(d.Gone), func(id string) bool { return later[id] }), next.Gone...)
	both.Ranges = overlay(d.Ranges, next.Ranges)
	return &both, nil
}

// overlay returns over, with the parts of under that it does not cover.
func overlay(under, over Ranges) Ranges {
	if len(over) == 0 {
		return under
	}
	out := make(Ranges, 0, len(under)+2*len(over))
	next := 0 // the first of over that is not in out
	for _, rg := range under {
		for {
			if n := len(out); n > 0 && out[n-1].Last >= rg.First {
				if out[n-1].Last >= rg.Last {
					break
				}
				rg.First = out[n-1].Last + 1
			}
			if next == len(over) || over[next].First > rg.Last {
				out = append(out, rg)
				break
			}
			if before := rg; over[next].First > rg.First {
				before.Last = over[next].First - 1
				out = append(out, before)
			}
			out = append(out, over[next])
			next++
		}
	}
	return append(out, over[next:]...)
}
