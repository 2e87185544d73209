package transition

import (
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// CheckClaim says why a node may not have a lease on this ring.
func (s *State) CheckClaim(id string, claim lease.Claim) error {
	if err := ring.CheckID(id); err != nil {
		return refusal.Invalid.Wrap(err)
	}
	r := s.Ring
	hasDisk := claim.Storage != ""
	switch {
	case !s.rules().nodesHoldLeases:
		return refusal.Conflict.Errorf("ring %s is timed, so its nodes hold no leases: set up on the node instead", r.Name())
	case claim.UID != "" && claim.UID != r.UID():
		return refusal.Conflict.Errorf("ring %s here has uid %s, but node %q belongs to uid %.60q: point it at its own coordinator", r.Name(), r.UID(), id, claim.UID)
	case hasDisk == claim.Stateless: // both, or neither
		return refusal.Invalid.Errorf("give either a storage_id that is kept on the node's disk, or stateless: true if it keeps no data")
	case claim.DiskEpoch > r.Epoch():
		return refusal.Conflict.Errorf("node %q has seen epoch %d, but ring %s is only at %d: the coordinator's data was rolled back, so restore a backup instead", id, claim.DiskEpoch, r.Name(), r.Epoch())
	}
	return refusal.Invalid.Wrap(ring.CheckText("storage_id", claim.Storage, ring.MaxText))
}

// CheckReport says why a report cannot be true.
func (s *State) CheckReport(report lease.Report) error {
	if epoch := max(report.Ack, report.Copied); epoch > s.Ring.Epoch() {
		return refusal.Invalid.Errorf("the report is for epoch %d, but the ring is at %d: report the epoch of the duties that were carried out", epoch, s.Ring.Epoch())
	}
	if err := report.Unserved.Check(); err != nil {
		return refusal.Invalid.Wrap(err)
	}
	if err := ring.CheckText("stalled", report.Stalled, lease.MaxError); err != nil {
		return refusal.Invalid.Wrap(err)
	}
	if err := ring.CheckText("problem", report.Repair.Problem, lease.MaxError); err != nil {
		return refusal.Invalid.Wrap(err)
	}
	return refusal.Invalid.Wrap(ring.CheckText("error", report.Error, lease.MaxError))
}

// MergeReport returns a node's stored report updated by a new one, and whether
// anything could be waiting for the difference. A report that arrives late
// takes nothing back.
func (s *State) MergeReport(id string, stored, report lease.Report) (merged lease.Report, matters bool) {
	late := report.Ack != 0 && report.Ack < stored.Ack
	if late {
		return stored, false
	}
	merged = report
	merged.Ack = max(report.Ack, stored.Ack)
	merged.Copied = max(report.Copied, stored.Copied)
	merged.Stopping = report.Stopping || stored.Stopping
	merged.CaughtUp = report.CaughtUp || stored.CaughtUp
	if !report.Repair.After(stored.Repair) {
		merged.Repair = stored.Repair
	}
	if report.Ack == stored.Ack && report.Bytes != 0 {
		merged.Bytes = max(report.Bytes, stored.Bytes)
	}
	if report.Progress <= stored.Progress && report.Bytes <= stored.Bytes {
		merged.Advanced = stored.Advanced
	}
	if report.Unserved.Equal(stored.Unserved) {
		merged.Unserved = stored.Unserved // reports compare it by address
	}

	butForAck := merged
	butForAck.Ack = stored.Ack
	if butForAck != stored {
		return merged, true
	}
	// Nothing waits for a node to acknowledge an epoch that did not touch its ranges.
	return merged, merged.Ack > stored.Ack && stored.Ack < s.Index.Version(id)
}
