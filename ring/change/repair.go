package change

import "time"

// RepairState is how a repair stands.
type RepairState string

// The states of a repair.
const (
	RepairRunning RepairState = "running"
	// RepairDone says that every replica has all that the others had when it began.
	RepairDone RepairState = "done"
	// RepairIncomplete says that some replicas may still differ. Its nodes say why.
	RepairIncomplete RepairState = "incomplete"
	RepairAborted    RepairState = "aborted"
)

// Repair is a comparison of a shared ring's replicas, and then a purge of deletes, that
// somebody has asked for. It moves no range and makes no epoch. A ring keeps only its latest.
type Repair struct {
	ID     uint64      `json:"id"`
	Of     []string    `json:"of,omitempty" doc:"Only the ranges that one of these nodes owns are compared. Absent for all ranges."`
	By     string      `json:"by,omitempty"`
	Asked  time.Time   `json:"asked"`
	Epoch  uint64      `json:"epoch" doc:"The ring's epoch when it was asked for."`
	Ended  time.Time   `json:"ended,omitzero"`
	State  RepairState `json:"state" enum:"running,done,incomplete,aborted"`
	Done   float64     `json:"done" doc:"The fraction of the comparisons that have been made."`
	Bytes  uint64      `json:"bytes" doc:"What the nodes have received from each other: digests, and the records where those differed."`
	Purged uint64      `json:"purged,omitempty" doc:"How many deletes have been purged. Each counts once, however many replicas had it."`
	// Nodes are the owners of those ranges.
	Nodes []NodeRepair `json:"nodes"`
}

// NodeRepair is one node's part in a repair.
type NodeRepair struct {
	ID      string  `json:"id"`
	Done    float64 `json:"done"`
	Bytes   uint64  `json:"bytes"`
	Purged  uint64  `json:"purged,omitempty"`
	Problem string  `json:"problem,omitempty" doc:"Why some of its ranges may still differ."`
}
