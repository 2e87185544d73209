package transition

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// checkLayout says why explicit owners do not suit these members. No layout is fine.
func (w *wanted) checkLayout(layout []change.Assignment) error {
	if len(layout) == 0 {
		return nil
	}
	if w.settings.Placement != ring.Balanced {
		return fmt.Errorf("a layout needs the balanced placement: on a %s ring the members decide the owners", w.settings.Placement)
	}
	next, partitions := 0, w.settings.Partitions
	for i, a := range layout {
		last := ring.Partition(a.Last, partitions)
		if next == partitions || last < next ||
			a.First != ring.PartitionSpan(next, partitions).First || a.Last != ring.PartitionSpan(last, partitions).Last {
			return fmt.Errorf("layout[%d] must start where the one before ends, and hold whole partitions", i)
		}
		if len(a.Owners) == 0 || len(a.Owners) > w.settings.Replicas {
			return fmt.Errorf("layout[%d] has %d owners; give 1 to %d", i, len(a.Owners), w.settings.Replicas)
		}
		for j, id := range a.Owners {
			if _, ok := w.nodes[id]; !ok {
				return fmt.Errorf("layout[%d] names %.60q, which would not be a member", i, id)
			}
			if slices.Contains(a.Owners[:j], id) {
				return fmt.Errorf("layout[%d] names %q twice", i, id)
			}
		}
		next = last + 1
	}
	if next != partitions {
		return errors.New("the layout ends before the hash space does")
	}
	return nil
}

func layoutRanges(layout []change.Assignment) []ring.Range {
	ranges := make([]ring.Range, len(layout))
	for i, a := range layout {
		ranges[i] = ring.Range{Span: a.Span, Owners: a.Owners}
	}
	return ranges
}
