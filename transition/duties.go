package transition

import (
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// Duties returns all that the state asks of a node that makes a claim.
// unsettled is the state's Unsettled, which the caller may share among nodes.
func (s *State) Duties(id string, claim lease.Claim, unsettled ring.Spans) lease.Duties {
	d := s.Index.Duties(id, claim)
	d.Standing, d.Drop = s.Drops(id, claim, unsettled)
	return d
}

// Drops returns the part of a node's duties that does not follow from the ring alone.
func (s *State) Drops(id string, claim lease.Claim, unsettled ring.Spans) (lease.Standing, ring.Spans) {
	standing, drops := s.Standing(id, claim)
	if !drops {
		return standing, ring.Spans{}
	}
	return standing, append(ring.Spans{}, s.Index.Spans(id).Union(unsettled).Complement()...)
}

// Standing returns where a node stands, and whether the ring knows its disk
// well enough to have it drop anything.
func (s *State) Standing(id string, claim lease.Claim) (standing lease.Standing, drops bool) {
	member, isMember := s.Ring.Node(id)
	switch {
	case claim.AheadOf(s.Ring):
		return lease.Ahead, false
	case isMember && claim.Matches(member):
		return lease.Member, true
	case isMember:
		return lease.Wiped, false
	case slices.ContainsFunc(s.Open, func(c Change) bool { return c.Batch.Adds(id) }):
		return lease.Expected, false
	}
	for _, d := range s.Departed {
		if d.ID == id && d.Removed {
			return lease.Left, d.Storage == claim.Storage
		} else if d.ID == id {
			return lease.Unknown, d.Storage == claim.Storage
		}
	}
	return lease.Unknown, false
}

// Unsettled returns the spans that nobody may drop yet: those that move, and
// those whose version a majority of their owners has not acknowledged.
func (s *State) Unsettled() ring.Spans {
	if s.Ring.Held() != 0 || s.Ring.NumNodes() == 0 {
		return ring.Spans{ring.Everything}
	}
	var spans ring.Spans
	for _, rg := range s.Index.Moving() {
		spans = append(spans, rg.Span)
	}
	for _, n := range s.Ring.Nodes() {
		if s.acknowledges(n.ID, s.Index.Version(n.ID)) {
			continue
		}
		for rg := range s.Index.Of(n.ID) {
			count := 0
			for _, id := range rg.Owners {
				if s.acknowledges(id, rg.Version) {
					count++
				}
			}
			if count < lease.Majority(len(rg.Owners)) {
				spans = append(spans, rg.Span)
			}
		}
	}
	return spans.Union(nil)
}

func (s *State) acknowledges(id string, epoch uint64) bool {
	l, serving := s.serving(id)
	return serving && l.Report.Ack >= epoch
}

// CheckClaim says why a node may not have a lease on this ring.
func (s *State) CheckClaim(id string, claim lease.Claim) error {
	if err := ring.CheckID(id); err != nil {
		return refusal.Invalid.Wrap(err)
	}
	switch r := s.Ring; {
	case !r.Settings().Leased():
		return refusal.Conflict.Errorf("ring %s is timed, so its nodes hold no leases: set up on the node instead", r.Name())
	case claim.UID != "" && claim.UID != r.UID():
		return refusal.Conflict.Errorf("ring %s here has uid %s, but node %q belongs to uid %.60q: point it at its own coordinator", r.Name(), r.UID(), id, claim.UID)
	case claim.Stateless == (claim.Storage != ""):
		return refusal.Invalid.Errorf("give either a storage_id that is kept on the node's disk, or stateless: true if it keeps no data")
	case claim.DiskEpoch > r.Epoch():
		return refusal.Conflict.Errorf("node %q has seen epoch %d, but ring %s is only at %d: the coordinator's data was rolled back, so restore a backup instead", id, claim.DiskEpoch, r.Name(), r.Epoch())
	}
	return refusal.Invalid.Wrap(ring.CheckText("storage_id", claim.Storage, ring.MaxText))
}

// CheckReport says why a report cannot be true.
func (s *State) CheckReport(report lease.Report) error {
	if ahead := max(report.Ack, report.Copied); ahead > s.Ring.Epoch() {
		return refusal.Invalid.Errorf("the report is for epoch %d, but the ring is at %d: report the epoch of the duties that were carried out", ahead, s.Ring.Epoch())
	}
	return refusal.Invalid.Wrap(ring.CheckText("error", report.Error, lease.MaxError))
}

// Merge returns a node's stored report updated by a new one, and whether
// anything could be waiting for the difference. A report that arrives late
// takes nothing back.
func (s *State) Merge(id string, stored, report lease.Report) (merged lease.Report, matters bool) {
	if report.Ack != 0 && report.Ack < stored.Ack {
		return stored, false
	}
	report.Ack, report.Copied = max(report.Ack, stored.Ack), max(report.Copied, stored.Copied)
	rest := report
	rest.Ack = stored.Ack
	return report, rest != stored || report.Ack > stored.Ack && stored.Ack < s.Index.Version(id)
}
