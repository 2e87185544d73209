package lease

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// Behind reports whether the holder may still lack writes that were made before this
// lease. That is so from the grant, which comes before the node is shown as up. It is
// never so for a node that does not catch up.
func (l Lease) Behind() bool { return l.Claim.Repairs && !l.Report.CaughtUp }

// RepairOrder asks the members of a ring to compare their replicas.
type RepairOrder struct {
	ID    uint64   `json:"id" doc:"Rises with each repair of the ring."`
	Nodes []string `json:"nodes,omitempty" doc:"Only the ranges that one of these nodes owns are compared. Absent for all ranges."`
}

// Covers reports whether a range is to be repaired.
func (o RepairOrder) Covers(rg ring.Range) bool {
	isNamed := func(id string) bool { return slices.Contains(o.Nodes, id) }
	return len(o.Nodes) == 0 || slices.ContainsFunc(rg.Writers(ring.Stable), isNamed)
}

// RepairReport says how far a node has come with a RepairOrder.
type RepairReport struct {
	ID       uint64  `json:"id" doc:"The repair's."`
	Done     float64 `json:"done,omitempty" minimum:"0" maximum:"1" doc:"The fraction of its comparisons that the node has made."`
	Finished bool    `json:"finished,omitempty"`
	Bytes    uint64  `json:"bytes,omitempty" doc:"How much it has received from the other replicas."`
	Purged   uint64  `json:"purged,omitempty" doc:"How many deletes it has purged from all owners of the ranges whose first owner it is."`
	PurgedAt uint64  `json:"purged_at,omitempty" doc:"The epoch that told it which ranges those are."`
	Problem  string  `json:"problem,omitempty" doc:"The first reason why some of its ranges may still differ."`
}

// After reports whether r was made later than another report under the same lease.
func (r RepairReport) After(other RepairReport) bool {
	if r.ID != other.ID {
		return r.ID > other.ID
	}
	return !other.Finished && (r.Finished || r.Done > other.Done || r.Bytes > other.Bytes)
}
