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

type owning struct {
	// owned have been acquired, and are sorted. ending wait to be released.
	owned, ending []Ownership
	// Losses rises whenever Owns may have turned false for something.
	Losses uint64
}

// ownable returns the spans that the node should own now.
func (c *Core) ownable() (spans ring.Spans) {
	if c.exclusive() && c.serving() {
		for _, s := range c.duties.Serve {
			if s.Read {
				spans = spans.Add(s.Span)
			}
		}
	}
	return spans
}

func (c *Core) disown() {
	if len(c.owned) > 0 {
		c.endOwnership(c.ownable())
	}
}

// endOwnership gives up all that lies outside keep.
func (c *Core) endOwnership(keep ring.Spans) {
	owned, lost := c.owned, keep.Complement()
	c.owned = within(owned, keep)
	if ending := within(owned, lost); len(ending) > 0 {
		c.ending = append(c.ending, ending...)
		c.Losses++
	}
}

// within cuts ownerships down to a set.
func within(owned []Ownership, set ring.Spans) (cut []Ownership) {
	for _, o := range owned {
		for _, s := range set[sort.Search(len(set), func(i int) bool { return set[i].Last >= o.First }):] {
			if s.First > o.Last {
				break
			}
			cut = append(cut, Ownership{ring.Span{First: max(o.First, s.First), Last: min(o.Last, s.Last)}, o.Fence})
		}
	}
	return cut
}

// from returns the sorted ownerships that end at or after a hash.
func from(owned []Ownership, hash uint64) []Ownership {
	return owned[sort.Search(len(owned), func(i int) bool { return owned[i].Last >= hash }):]
}

func spansOf(owned []Ownership) (spans ring.Spans) {
	for _, o := range owned {
		spans = append(spans, o.Span)
	}
	return spans.Union(nil)
}

// byOwnership cuts a range's rules where its fence changes. What has yet to be
// acquired admits nothing.
func (c *Core) byOwnership(whole rules, add func(rules)) {
	rest := whole
	rest.ops, rest.soon = 0, whole.ops|whole.soon
	for _, o := range from(c.owned, whole.First) {
		if o.First > whole.Last {
			break
		}
		if o.First > rest.First {
			gap := rest
			gap.Last = o.First - 1
			add(gap)
		}
		part := whole
		part.First, part.Last, part.fence = max(o.First, whole.First), min(o.Last, whole.Last), o.Fence
		if add(part); part.Last == whole.Last {
			return
		}
		rest.First = part.Last + 1
	}
	add(rest)
}

func (c *Core) startAcquire() {
	ownable := c.ownable()
	if len(ownable) == 0 {
		c.forget(Acquire)
	}
	if len(ownable) == 0 || c.waiting(Acquire, "") {
		return
	}
	j := &Job{Kind: Acquire, lease: c.lease}
	j.Spans = ownable.Without(c.busy(func(j *Job) bool { return j.Kind == Export }).Union(spansOf(c.owned)))
	for _, s := range j.Spans {
		for rg := range c.ring.Within(s) {
			j.Owned = append(j.Owned, Ownership{rg.Span, guard.Fence{Version: rg.Version, Revision: c.lease.revision}})
		}
	}
	if len(j.Owned) > 0 {
		c.start(j)
	}
}

func (c *Core) acquired(j *Job, err error) {
	switch {
	case err != nil:
		c.Losses++
	case j.lease != c.lease:
		c.ending = append(c.ending, j.Owned...)
	default:
		c.owned, c.stale = append(c.owned, j.Owned...), true
		slices.SortFunc(c.owned, func(a, b Ownership) int { return cmp.Compare(a.First, b.First) })
	}
}

func (c *Core) startRelease() {
	if len(c.ending) == 0 {
		return
	}
	unfinished := c.unfinished()
	ready := within(c.ending, unfinished.Complement())
	if len(ready) > 0 {
		c.ending = within(c.ending, unfinished)
		c.start(&Job{Kind: Release, Spans: spansOf(ready), Owned: ready})
	}
}

// Owns reports whether all of o is owned under its fence, or being acquired.
func (c *Core) Owns(o Ownership) bool {
	if covers(c.owned, o) {
		return true
	}
	return slices.ContainsFunc(c.jobs, func(j *Job) bool {
		return j.Kind == Acquire && j.lease == c.lease && covers(j.Owned, o) && (!j.obsolete || !c.ownable().Complement().Overlaps(o.Span))
	})
}

func covers(owned []Ownership, o Ownership) bool {
	for _, have := range from(owned, o.First) {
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
