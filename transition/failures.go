package transition

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"time"

	"github.com/ringward/ringward/ring"
)

const (
	// maxFailures bounds the list in the head, which is written with every epoch. A span
	// that finds no room in it is not relocated.
	maxFailures = 512
	// failureMemory is how long after its last new failure a span is remembered. One that
	// is still not served is remembered for longer, or it would go round the nodes again.
	failureMemory = 15 * time.Minute
)

// Failure is a span whose Acquire has kept failing on some stateless nodes.
type Failure struct {
	ring.Span
	// Nodes are at most maxRelocations+1, in the order in which it failed on them.
	Nodes []string `json:"nodes"`
	// At and Epoch say when the last was added.
	At    time.Time `json:"at"`
	Epoch uint64    `json:"epoch"`
}

func (f Failure) on(id string) bool { return slices.Contains(f.Nodes, id) }

// Failures are sorted, and do not overlap.
type Failures []Failure

// within yields the failures in a span, cut down to it.
func (list Failures) within(span ring.Span) iter.Seq[Failure] {
	return func(yield func(Failure) bool) {
		first := sort.Search(len(list), func(i int) bool { return list[i].Last >= span.First })
		for _, f := range list[first:] {
			if f.First > span.Last {
				return
			}
			f.Span = ring.Span{First: max(f.First, span.First), Last: min(f.Last, span.Last)}
			if !yield(f) {
				return
			}
		}
	}
}

// with returns the list once a span has failed on a node, and whether that is news.
func (list Failures) with(span ring.Span, id string, now time.Time, epoch uint64) (_ Failures, changed bool) {
	var added Failures
	unknown := ring.Spans{span}
	for f := range list.within(span) {
		unknown = unknown.Without(ring.Spans{f.Span})
		if !f.on(id) && len(f.Nodes) <= maxRelocations {
			added = append(added, Failure{Span: f.Span, Nodes: append(slices.Clone(f.Nodes), id), At: now, Epoch: epoch})
		}
	}
	for _, s := range unknown {
		added = append(added, Failure{Span: s, Nodes: []string{id}, At: now, Epoch: epoch})
	}
	if len(added) == 0 {
		return list, false
	}
	var replaced ring.Spans
	for _, f := range added {
		replaced = append(replaced, f.Span)
	}
	for _, kept := range replaced.Union(nil).Complement() {
		added = slices.AppendSeq(added, list.within(kept))
	}
	slices.SortFunc(added, func(a, b Failure) int { return cmp.Compare(a.First, b.First) })
	added = added.joined()
	if len(added) > maxFailures {
		return list, false
	}
	return added, true
}

// joined makes one of neighbours that have failed on the same nodes.
func (list Failures) joined() (joined Failures) {
	for _, f := range list {
		n := len(joined)
		if n == 0 || joined[n-1].Last+1 != f.First || !slices.Equal(joined[n-1].Nodes, f.Nodes) {
			joined = append(joined, f)
			continue
		}
		joined[n-1].Last = f.Last
		if f.At.After(joined[n-1].At) {
			joined[n-1].At, joined[n-1].Epoch = f.At, f.Epoch
		}
	}
	return joined
}

// failingSpan is a span that its stateless owner reports as failing.
type failingSpan struct {
	ring.Span
	owner string
}

// failingNow returns, in order, the failing spans that do not move. A report may be older
// than the epoch, so it counts only for what its node owns.
func (s *State) failingNow() (failing []failingSpan) {
	if s.Ring.Settings().Handoff != ring.Exclusive {
		return nil
	}
	for id, l := range s.Leases {
		if l.Report.Unserved == nil || !l.Claim.Stateless || !s.isServing(id) {
			continue
		}
		for _, span := range s.wholePartitions(l.Report.Unserved.Failing) {
			for rg := range s.Ring.Within(span) {
				if !rg.Moving && slices.Contains(rg.Owners, id) {
					failing = append(failing, failingSpan{Span: rg.Span, owner: id})
				}
			}
		}
	}
	slices.SortFunc(failing, func(a, b failingSpan) int { return cmp.Compare(a.First, b.First) })
	return failing
}

// wholePartitions widens spans to the partitions that they touch, which never split.
func (s *State) wholePartitions(spans ring.Spans) (whole ring.Spans) {
	count := s.Ring.NumPartitions()
	if count == 0 {
		return spans
	}
	for _, span := range spans {
		span.First = ring.PartitionSpan(ring.Partition(span.First, count), count).First
		span.Last = ring.PartitionSpan(ring.Partition(span.Last, count), count).Last
		whole = whole.Add(span)
	}
	return whole
}

// recordFailures returns the step that brings the head's failures up to date, or nil.
func (m *Machine) recordFailures(s *State) *Step {
	if s.Ring.Held() != 0 {
		return nil
	}
	var failures Failures
	var mended []string
	for _, f := range s.Failures {
		restarted := s.restartedSince(f)
		// A change under way was placed around the failure, and would take the ring for even when it ends.
		awaitsRest := len(restarted) > 0 && len(s.Begun) > 0
		if !m.reached(f.At.Add(failureMemory)) || s.mayBeUnserved(f.Span) || awaitsRest {
			failures = append(failures, f)
		} else {
			mended = append(mended, restarted...)
		}
	}
	changed := len(failures) < len(s.Failures)
	for _, failing := range s.failingNow() {
		var isNews bool
		failures, isNews = failures.with(failing.Span, failing.owner, m.clock.Now, s.Ring.Epoch())
		changed = changed || isNews
	}
	if !changed {
		return nil
	}
	step := &Step{Head: s.Head}
	step.Head.Failures = failures
	// These have less than their share, as a node that was down has, so the ring is placed again.
	step.Head.DownWhenPlaced = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.DownWhenPlaced, mended))))
	return step
}

// restartedSince returns the members on which a span has failed, and that run as another process
// by now. Nothing else says that a node is mended, and to try it would leave keys unserved.
func (s *State) restartedSince(f Failure) []string {
	return filter(f.Nodes, func(id string) bool { return s.isServing(id) && s.Leases[id].Claim.FirstEpoch > f.Epoch })
}

// mayBeUnserved reports whether any of a span's owners is down, or may report it as not served.
func (s *State) mayBeUnserved(span ring.Span) bool {
	for rg := range s.Ring.Within(span) {
		for _, id := range rg.Owners {
			l, serving := s.serving(id)
			if !serving || l.Report.Unserved.MayInclude(rg.Span) {
				return true
			}
		}
	}
	return false
}
