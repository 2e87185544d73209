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
	partitions := w.settings.Partitions
	next := 0 // the first partition that has no owners yet
	for i, a := range layout {
		last := ring.Partition(a.Last, partitions)
		startsAtNext := next < partitions && a.First == ring.PartitionSpan(next, partitions).First
		endsWithAPartition := last >= next && a.Last == ring.PartitionSpan(last, partitions).Last
		if !startsAtNext || !endsWithAPartition {
			return fmt.Errorf("layout[%d] must start where the one before ends, and hold whole partitions", i)
		}
		if err := w.checkOwners(a.Owners); err != nil {
			return fmt.Errorf("layout[%d] %w", i, err)
		}
		next = last + 1
	}
	if next != partitions {
		return errors.New("the layout ends before the hash space does")
	}
	return nil
}

func (w *wanted) checkOwners(owners []string) error {
	if len(owners) == 0 || len(owners) > w.settings.Replicas {
		return fmt.Errorf("has %d owners; give 1 to %d", len(owners), w.settings.Replicas)
	}
	for i, id := range owners {
		if !w.has(id) {
			return fmt.Errorf("names %.60q, which would not be a member", id)
		}
		if slices.Contains(owners[:i], id) {
			return fmt.Errorf("names %q twice", id)
		}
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
