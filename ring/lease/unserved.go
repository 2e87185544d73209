package lease

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ringward/ringward/ring"
)

// The limits of an Unserved. They keep a renewal small, however much fails.
const (
	MaxUnservedSpans  = 32
	MaxFailingSpans   = 16
	MaxUnservedCauses = 4
	MaxCause          = 256 // bytes
)

// Unserved is what a node owns on an exclusive ring and cannot serve, because taking
// it up has failed or takes long. Fraction and Count are exact, and the lists may be
// cut short. It is never modified.
type Unserved struct {
	Fraction float64         `json:"fraction" doc:"How much of the hash space the node owns and cannot serve."`
	Count    int             `json:"count" doc:"How many partitions that is, or ranges on a ring without partitions."`
	Spans    ring.Spans      `json:"spans" doc:"The first 32 spans of it, in order."`
	Failing  ring.Spans      `json:"failing,omitempty" doc:"The first 16 spans that have kept failing for lease_ttl, in order. Those of a stateless node are tried on another."`
	Causes   []UnservedCause `json:"causes" doc:"The first 4 different errors."`
}

// UnservedCause is why a span is not served.
type UnservedCause struct {
	ring.Span
	Error string `json:"error" doc:"At most 256 bytes."`
}

// Equal reports whether two say the same. Either may be nil.
func (u *Unserved) Equal(other *Unserved) bool {
	if u == nil || other == nil {
		return u == other
	}
	sameSize := u.Fraction == other.Fraction && u.Count == other.Count
	sameSpans := slices.Equal(u.Spans, other.Spans) && slices.Equal(u.Failing, other.Failing)
	return sameSize && sameSpans && slices.Equal(u.Causes, other.Causes)
}

// MayInclude reports whether any of a span is among what is not served, or could be
// among what Spans leaves out. u may be nil.
func (u *Unserved) MayInclude(span ring.Span) bool {
	if u == nil {
		return false
	}
	isCutShort := len(u.Spans) == MaxUnservedSpans
	return u.Spans.Overlaps(span) || isCutShort && span.Last > u.Spans[len(u.Spans)-1].Last
}

// Check says why u cannot be part of a report. Nil can.
func (u *Unserved) Check() error {
	switch {
	case u == nil:
		return nil
	case u.Fraction <= 0 || u.Fraction > 1:
		return fmt.Errorf("unserved.fraction must be above 0 and at most 1, not %v: leave unserved out if all is served", u.Fraction)
	case u.Count < 1 || u.Count > ring.MaxRanges:
		return fmt.Errorf("unserved.count must be from 1 to %d, not %d", ring.MaxRanges, u.Count)
	case len(u.Spans) == 0:
		return errors.New("unserved.spans is empty: give at least the first span that is not served")
	case len(u.Causes) == 0 || len(u.Causes) > MaxUnservedCauses:
		return fmt.Errorf("unserved.causes must have from 1 to %d entries, not %d", MaxUnservedCauses, len(u.Causes))
	}
	errs := []error{checkSpans("unserved.spans", u.Spans, MaxUnservedSpans), checkSpans("unserved.failing", u.Failing, MaxFailingSpans)}
	for _, cause := range u.Causes {
		errs = append(errs, checkSpans("unserved.causes", ring.Spans{cause.Span}, 1), ring.CheckText("an error in unserved.causes", cause.Error, MaxCause))
	}
	return errors.Join(errs...)
}

func checkSpans(field string, spans ring.Spans, limit int) error {
	if len(spans) > limit {
		return fmt.Errorf("%s has %d spans: give only the first %d", field, len(spans), limit)
	}
	for i, s := range spans {
		if s.First > s.Last {
			return fmt.Errorf("%s has a span whose first hash, %d, is after its last", field, s.First)
		}
		if i > 0 && s.First <= spans[i-1].Last {
			return fmt.Errorf("%s must be in order and must not overlap, but the span from %d does", field, s.First)
		}
	}
	return nil
}
