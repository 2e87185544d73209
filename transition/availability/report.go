package availability

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/health"
	"github.com/ringward/ringward/ring/lease"
)

// Report says how much of the ring is unavailable and degraded, why, and what to do.
// It takes one pass over the ranges.
func (f *Facts) Report() health.Report {
	s := f.survey()
	report := health.Report{
		Unavailable: min(s.unavailable.Fraction()+s.unlisted, 1),
		Degraded:    min(s.degraded.Fraction()+s.unlisted, 1),
	}
	report.Availability = summary(report)
	for _, found := range s.findings {
		report.Problems = append(report.Problems, f.describe(found))
	}
	slices.SortFunc(report.Problems, func(a, b health.Problem) int {
		return cmp.Or(cmp.Compare(b.Unavailable, a.Unavailable), cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.What, b.What))
	})
	return report
}

// Unavailable returns the hashes that Report counts as unavailable. A node that fails to
// acquire many spans lists only the first, so there may be more.
func (f *Facts) Unavailable() ring.Spans { return f.survey().unavailable }

// survey is what a pass over the ranges has found.
type survey struct {
	*Facts
	unavailable, degraded ring.Spans
	// unlisted is the fraction that nodes fail to acquire, beyond the spans that they list.
	unlisted float64
	findings findings
}

func (f *Facts) survey() *survey {
	s := &survey{Facts: f, findings: findings{}}
	suspects := f.suspects()
	isSuspect := func(id string) bool { return suspects[id] }
	for rg := range f.ring.All() {
		// This spares nearly all ranges of a large ring the rules.
		hasSuspect := slices.ContainsFunc(rg.Owners, isSuspect) || slices.ContainsFunc(rg.Next, isSuspect)
		if hasSuspect || f.lacksOwners(rg) || f.betweenOwners(rg) {
			s.judge(rg)
		}
	}
	s.addUnacquired()
	return s
}

// suspects returns the members for which problemOf may find something.
func (f *Facts) suspects() map[string]bool {
	suspects := map[string]bool{}
	for id, m := range f.members {
		if m.fault != "" || m.reached < f.due || m.catchingUp || m.State == ring.Joining {
			suspects[id] = true
		}
	}
	return suspects
}

func (s *survey) judge(rg ring.Range) {
	stuckBetweenOwners := s.betweenOwners(rg) && rg.Version <= s.due
	served := !stuckBetweenOwners && s.served(rg, func(m *member) bool { return m.silence(rg, s.due) == "" })
	note := func(cause health.Cause, m *member) {
		s.degraded = s.degraded.Add(rg.Span)
		found := s.findings.add(cause, m)
		if !served {
			found.spans = found.spans.Add(rg.Span)
		}
	}
	if !served {
		s.unavailable = s.unavailable.Add(rg.Span)
	}

	switch {
	case s.ring.NumNodes() == 0:
		note(health.Empty, nil)
	case s.lacksOwners(rg):
		note(health.TooFewOwners, nil)
	}
	if stuckBetweenOwners {
		note(health.ChangingOwner, s.members[rg.Owners[0]])
		return
	}
	// The nodes that only take writes are no replicas, and matter only if writes fail.
	nodes := rg.Readers(s.ring.Phase())
	if !served && s.ring.Settings().Leased() {
		nodes = rg.Writers(s.ring.Phase())
	}
	for _, id := range nodes {
		m := s.members[id]
		if cause := s.problemOf(m, rg, s.due); cause != "" {
			note(cause, m)
		}
	}
}

// addUnacquired adds what owners fail to acquire.
func (s *survey) addUnacquired() {
	var listed ring.Spans
	for _, id := range slices.Sorted(maps.Keys(s.members)) { // so that the sum is the same each time
		m := s.members[id]
		if m.unacquired == nil || m.fault != "" {
			continue
		}
		spans := s.stillOwned(m, m.unacquired.Spans)
		if len(spans) == 0 {
			continue
		}
		unlisted := 0.0
		if len(m.unacquired.Spans) == lease.MaxUnservedSpans {
			unlisted = max(0, min(m.unacquired.Fraction, s.ring.Share(id))-m.unacquired.Spans.Fraction())
		}
		listed = append(listed, spans...)
		s.unlisted += unlisted
		found := s.findings.add(health.AcquireFails, m)
		found.spans = append(found.spans, spans...)
		found.unlisted += unlisted
	}
	if len(listed) > 0 {
		s.unavailable = s.unavailable.Union(listed)
		s.degraded = s.degraded.Union(listed)
	}
}

// stillOwned leaves out what has moved away from a node since it reported some spans.
func (f *Facts) stillOwned(m *member, spans ring.Spans) ring.Spans {
	var owned ring.Spans
	for _, span := range spans {
		for rg := range f.ring.Within(span) {
			if slices.Contains(rg.Readers(f.ring.Phase()), m.ID) {
				owned = owned.Add(rg.Span)
			}
		}
	}
	return owned
}

// finding is a problem before it is put into words.
type finding struct {
	kind
	nodes map[string]bool
	// spans are those that have the problem, and are not served.
	spans ring.Spans
	// unlisted is the fraction that is not served beyond those.
	unlisted float64
}

// kind is what findings are grouped by: those of one kind get the same advice.
type kind struct {
	cause health.Cause
	// stateless is set only for nodes that are down.
	stateless bool
}

type findings map[kind]*finding

// add notes that a node has a problem. m is nil for a problem of the ring's own.
func (all findings) add(cause health.Cause, m *member) *finding {
	k := kind{cause: cause, stateless: cause == health.Down && m.Stateless}
	found := all[k]
	if found == nil {
		found = &finding{kind: k, nodes: map[string]bool{}}
		all[k] = found
	}
	if m != nil {
		found.nodes[m.ID] = true
	}
	return found
}

func (found *finding) ids() []string { return slices.Sorted(maps.Keys(found.nodes)) }
