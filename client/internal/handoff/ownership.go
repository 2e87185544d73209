package handoff

import (
	"cmp"
	"slices"
	"sort"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
)

// Ownership is a span of an exclusive ring with the fence of its acquisition.
type Ownership struct {
	ring.Span
	Fence guard.Fence
}

type ownershipState struct {
	// owned have been acquired, and are sorted.
	owned []Ownership
	// toRelease are no longer owned, and wait for their requests to finish.
	toRelease []Ownership
	// Losses rises whenever Owns may have turned false for something.
	Losses uint64
}

// ownable returns the spans that the node should own now.
func (c *Core) ownable() ring.Spans {
	if !c.exclusive() || !c.serving() {
		return nil
	}
	var spans ring.Spans
	for _, duty := range c.duties.Serve {
		if duty.Read {
			spans = spans.Add(duty.Span)
		}
	}
	return spans
}

func (c *Core) endOwnershipOutside(keep ring.Spans) {
	lost := partsWithin(c.owned, keep.Complement())
	c.owned = partsWithin(c.owned, keep)
	if len(lost) > 0 {
		c.toRelease = append(c.toRelease, lost...)
		c.Losses++
	}
}

// splitByOwnership cuts a range's rules where its fence changes, and calls add for
// each part in order. A part that has yet to be acquired admits nothing.
func (c *Core) splitByOwnership(whole rules, add func(rules)) {
	unacquired := whole
	unacquired.ops = 0
	unacquired.pendingOps = whole.ops | whole.pendingOps
	for _, o := range endingFrom(c.owned, whole.First) {
		if o.First > whole.Last {
			break
		}
		if o.First > unacquired.First {
			gap := unacquired
			gap.Last = o.First - 1
			add(gap)
		}
		part := whole
		part.Span = intersection(o.Span, whole.Span)
		part.fence = o.Fence
		add(part)
		if part.Last == whole.Last {
			return
		}
		unacquired.First = part.Last + 1
	}
	add(unacquired)
}

// toAcquire returns the partitions in some spans, with the fences that they get.
func (c *Core) toAcquire(spans ring.Spans) []Ownership {
	var ranges []Ownership
	for _, s := range spans {
		for rg := range c.ring.Within(s) {
			fence := guard.Fence{Version: rg.Version, Revision: c.lease.revision}
			ranges = append(ranges, Ownership{Span: rg.Span, Fence: fence})
		}
	}
	return c.cutIntoPartitions(ranges)
}

// cutIntoPartitions leaves ownerships as they are on a ring without partitions. There a
// range takes the place of a partition in all that concerns callbacks.
func (c *Core) cutIntoPartitions(owned []Ownership) []Ownership {
	count := c.ring.NumPartitions()
	if count == 0 {
		return owned
	}
	var partitions []Ownership
	for _, o := range owned {
		for p := ring.Partition(o.First, count); p <= ring.Partition(o.Last, count); p++ {
			partitions = append(partitions, Ownership{Span: intersection(o.Span, ring.PartitionSpan(p, count)), Fence: o.Fence})
		}
	}
	return partitions
}

// own begins to serve what has been acquired. It joins neighbouring partitions, so
// that the gate has no more spans to search than the node has ranges.
func (c *Core) own(acquired []Ownership) {
	all := slices.Concat(c.owned, acquired)
	slices.SortFunc(all, byFirst)
	hasPartitions := c.ring.NumPartitions() > 0
	c.owned = nil
	for _, o := range all {
		last := len(c.owned) - 1
		if hasPartitions && last >= 0 && o.continues(c.owned[last]) {
			c.owned[last].Last = o.Last
		} else {
			c.owned = append(c.owned, o)
		}
	}
	c.viewOutdated = true
}

func (o Ownership) continues(before Ownership) bool {
	return before.Last+1 == o.First && before.Fence == o.Fence
}

func byFirst(a, b Ownership) int { return cmp.Compare(a.First, b.First) }

// Owned returns the partitions that the node serves, in order.
func (c *Core) Owned() []Ownership {
	if len(c.owned) == 0 || !c.lease.inForce(c.Gate.clock()) {
		return nil
	}
	return c.cutIntoPartitions(c.owned)
}

// startRelease releases what no request uses any more.
func (c *Core) startRelease() {
	if len(c.toRelease) == 0 {
		return
	}
	inUse := c.drainingSpans()
	idle := partsWithin(c.toRelease, inUse.Complement())
	if len(idle) == 0 {
		return
	}
	c.toRelease = partsWithin(c.toRelease, inUse)
	slices.SortFunc(idle, byFirst)
	partitions := c.cutIntoPartitions(idle)
	if !c.callsPerPartition {
		c.startCalls(Release, [][]Ownership{partitions})
		return
	}
	jobs := jobsAfter(c.releaseDoublings, maxReleaseJobs)
	c.startCallbacks(Release, partitions, jobs, jobs == maxReleaseJobs)
}

// Owns reports whether all of o is owned under its fence, or being acquired.
func (c *Core) Owns(o Ownership) bool {
	return covers(c.owned, o) || slices.ContainsFunc(c.jobs, func(j *Job) bool { return c.acquires(j, o) })
}

// acquires reports whether the node will own o if the job succeeds.
func (c *Core) acquires(j *Job, o Ownership) bool {
	if j.Kind != Acquire || j.lease != c.lease || !covers(j.Owned, o) {
		return false
	}
	// The job may have been cancelled for another of its spans.
	return !j.obsolete || !c.ownable().Complement().Overlaps(o.Span)
}

// covers reports whether sorted ownerships have all of o, under o's fence.
func covers(owned []Ownership, o Ownership) bool {
	for _, have := range endingFrom(owned, o.First) {
		if have.First > o.First || have.Fence != o.Fence {
			break
		}
		if have.Last >= o.Last {
			return true
		}
		o.First = have.Last + 1
	}
	return false
}

// partsWithin cuts ownerships down to what lies in a set.
func partsWithin(owned []Ownership, set ring.Spans) []Ownership {
	var parts []Ownership
	for _, o := range owned {
		first := sort.Search(len(set), func(i int) bool { return set[i].Last >= o.First })
		for _, s := range set[first:] {
			if s.First > o.Last {
				break
			}
			parts = append(parts, Ownership{Span: intersection(o.Span, s), Fence: o.Fence})
		}
	}
	return parts
}

// endingFrom returns those of the sorted ownerships that end at or after a hash.
func endingFrom(owned []Ownership, hash uint64) []Ownership {
	first := sort.Search(len(owned), func(i int) bool { return owned[i].Last >= hash })
	return owned[first:]
}

// intersection returns what two overlapping spans have in common.
func intersection(a, b ring.Span) ring.Span {
	return ring.Span{First: max(a.First, b.First), Last: min(a.Last, b.Last)}
}

func spansOf(owned []Ownership) ring.Spans {
	var spans ring.Spans
	for _, o := range owned {
		last := len(spans) - 1
		if last >= 0 && spans[last].Last < o.First {
			spans = spans.Add(o.Span) // joining here spares most of the sorting
		} else {
			spans = append(spans, o.Span)
		}
	}
	return spans.Union(nil)
}
