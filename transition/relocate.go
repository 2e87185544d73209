package transition

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/placement"
)

// A partition whose Acquire keeps failing on a stateless node is relocated: moved to
// another node by an ordinary transition, so it never has two owners. The head records
// where it has failed (failures.go). That bounds its moves, and keeps placement from
// handing it back.

const (
	// maxRelocations is how often a partition is moved for failing. One that has failed on
	// four nodes is most likely at fault itself, and stays where it is.
	maxRelocations = 3
	// relocationPause spaces out relocations, which go before other changes.
	relocationPause = time.Second
)

// relocationTimer is when a relocation was last asked for.
type relocationTimer struct {
	epoch uint64
	at    time.Time
}

// nextRelocation returns the change that moves failing partitions, if any can be moved.
func (m *Machine) nextRelocation(s *State) *change.Batch {
	if len(s.Failures) == 0 || slices.ContainsFunc(s.Open, func(c Change) bool { return c.Batch.Relocate }) {
		return nil
	}
	spans := s.relocatable()
	if len(spans) == 0 {
		return nil
	}
	last, pause := &m.relocation, relocationPause
	if last.epoch == s.Ring.Epoch() {
		pause = retryAfter // the last one came to nothing
	}
	if !m.reached(last.at.Add(pause)) {
		return nil
	}
	*last = relocationTimer{epoch: s.Ring.Epoch(), at: m.clock.Now}
	return &change.Batch{Relocate: true, Reason: "Acquire keeps failing for " + s.Ring.NameSpans(spans)}
}

// onlyRelocates reports whether a batch is a relocation and nothing else.
func onlyRelocates(b change.Batch) bool {
	relocates := b.Relocate
	b.Relocate = false
	return relocates && b.Empty()
}

// relocatable returns the spans that fail now, and have a node left to be tried on.
func (s *State) relocatable() (spans ring.Spans) {
	receivers := s.relocationReceivers()
	for _, failing := range s.failingNow() {
		for f := range s.Failures.within(failing.Span) {
			isUntried := func(n ring.Node) bool { return !f.on(n.ID) }
			if f.on(failing.owner) && len(f.Nodes) <= maxRelocations && slices.ContainsFunc(receivers, isUntried) {
				spans = spans.Add(f.Span)
			}
		}
	}
	return spans
}

// relocationReceivers returns the members that a failing partition may go to. A node
// that keeps data is not among them, since the partition could not be moved on from there.
func (s *State) relocationReceivers() []ring.Node {
	removers := s.removers()
	cordoned := s.cordonedNodes()
	return filter(s.Ring.Nodes(), func(n ring.Node) bool {
		isSettled := n.State == ring.Active && !removers.remove(n.ID) && !cordoned[n.ID]
		return n.Stateless && s.isServing(n.ID) && isSettled
	})
}

// steerFailingRanges returns a target that gives no span to a node on which it has
// failed, unless it has nowhere else to go. Owners that an operator has spelled out stay.
func (p *proposal) steerFailingRanges(target placement.Target) placement.Target {
	s := p.from
	if len(s.Failures) == 0 || p.layout != nil {
		return target
	}
	steering := steering{proposal: p, shares: map[string]float64{}}
	if slices.ContainsFunc(p.changes, func(c Change) bool { return c.Batch.Relocate }) {
		steering.relocated = s.relocatable()
	}
	for _, rg := range target.Ranges {
		for _, id := range rg.Owners {
			steering.shares[id] += rg.Fraction()
		}
	}
	steering.receivers = filter(s.relocationReceivers(), func(n ring.Node) bool { return p.keeps(n.ID) })
	for present, placed := range s.Ring.Zip(target.Ranges) {
		steering.steer(present, placed)
	}
	target.Ranges = steering.ranges
	return target
}

// keeps reports whether a member may go on owning ranges after the proposal's changes.
func (p *proposal) keeps(id string) bool {
	return p.wanted.has(id) && !p.removed[id] && !p.draining[id]
}

// steering builds the ranges of a target that avoids the head's failures.
type steering struct {
	*proposal
	// relocated are the spans that are to leave their present owner.
	relocated ring.Spans
	receivers []ring.Node
	// shares are each node's fraction of the hash space, as the target stands.
	shares map[string]float64
	ranges []ring.Range
}

// steer adds a span, given who owns it and whom placement has chosen.
func (st *steering) steer(present, placed ring.Range) {
	rest := placed.Span
	for f := range st.from.Failures.within(placed.Span) {
		if !slices.ContainsFunc(placed.Owners, f.on) {
			continue
		}
		if f.First > rest.First {
			st.add(ring.Span{First: rest.First, Last: f.First - 1}, placed.Owners)
		}
		st.steerAway(f, present.Owners, placed.Owners)
		if f.Last == rest.Last {
			return
		}
		rest.First = f.Last + 1
	}
	st.add(rest, placed.Owners)
}

// steerAway finds owners for a span that was placed on a node where it has failed.
func (st *steering) steerAway(f Failure, present, placed []string) {
	fallback, mustMove := placed, true
	if len(present) == 1 && st.keeps(present[0]) {
		fallback, mustMove = present, false
	}
	untried := filter(st.receivers, func(n ring.Node) bool { return !f.on(n.ID) })
	st.shares[placed[0]] -= f.Fraction()
	for _, part := range splitBy(f.Span, st.relocated) {
		if len(untried) > 0 && (mustMove || st.relocated.Overlaps(part)) {
			st.spread(part, untried)
		} else {
			st.shares[fallback[0]] += part.Fraction()
			st.add(part, fallback)
		}
	}
}

// spread shares a span's partitions among the nodes that have least for their weight.
func (st *steering) spread(span ring.Span, nodes []ring.Node) {
	slices.SortStableFunc(nodes, func(a, b ring.Node) int { return cmp.Compare(st.shares[a.ID]/a.Weight, st.shares[b.ID]/b.Weight) })
	count := st.from.Ring.NumPartitions()
	first := ring.Partition(span.First, count)
	partitions := ring.Partition(span.Last, count) - first + 1
	receivers := nodes[:min(len(nodes), partitions)]
	for i, n := range receivers {
		part := span
		if len(receivers) > 1 {
			part.First = ring.PartitionSpan(first+i*partitions/len(receivers), count).First
			part.Last = ring.PartitionSpan(first+(i+1)*partitions/len(receivers)-1, count).Last
		}
		st.shares[n.ID] += part.Fraction()
		st.add(part, []string{n.ID})
	}
}

func (st *steering) add(span ring.Span, owners []string) {
	st.ranges = append(st.ranges, ring.Range{Span: span, Owners: owners})
}

// splitBy cuts a span into parts, in order, that each lie wholly in a set or wholly outside it.
func splitBy(span ring.Span, set ring.Spans) []ring.Span {
	outside := ring.Spans{span}.Without(set)
	parts := append(ring.Spans{span}.Without(outside), outside...)
	slices.SortFunc(parts, func(a, b ring.Span) int { return cmp.Compare(a.First, b.First) })
	return parts
}
