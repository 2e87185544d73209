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

func (c *Core) endLostOwnership() {
	if len(c.owned) > 0 {
		c.endOwnershipOutside(c.ownable())
	}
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

func (c *Core) startAcquire() {
	ownable := c.ownable()
	if len(ownable) == 0 {
		c.forgetRetries(Acquire)
		return
	}
	if c.paused(Acquire, noSource) {
		return
	}
	busy := c.busySpans(func(j *Job) bool { return j.Kind == Export })
	j := &Job{Kind: Acquire, Spans: ownable.Without(busy.Union(spansOf(c.owned))), lease: c.lease}
	for _, s := range j.Spans {
		for rg := range c.ring.Within(s) {
			fence := guard.Fence{Version: rg.Version, Revision: c.lease.revision}
			j.Owned = append(j.Owned, Ownership{Span: rg.Span, Fence: fence})
		}
	}
	if len(j.Owned) > 0 {
		c.start(j)
	}
}

func (c *Core) acquireEnded(j *Job, err error) {
	switch {
	case err != nil:
		c.Losses++
	case j.lease != c.lease: // the lease ended meanwhile
		c.toRelease = append(c.toRelease, j.Owned...)
	default:
		c.owned = append(c.owned, j.Owned...)
		slices.SortFunc(c.owned, func(a, b Ownership) int { return cmp.Compare(a.First, b.First) })
		c.viewOutdated = true
	}
}

// startRelease releases what no request uses any more.
func (c *Core) startRelease() {
	if len(c.toRelease) == 0 {
		return
	}
	inUse := c.drainingSpans()
	idle := partsWithin(c.toRelease, inUse.Complement())
	if len(idle) > 0 {
		c.toRelease = partsWithin(c.toRelease, inUse)
		c.start(&Job{Kind: Release, Spans: spansOf(idle), Owned: idle})
	}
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
		spans = append(spans, o.Span)
	}
	return spans.Union(nil)
}
