package wire

import "github.com/ringward/ringward/ring/change"

// RepairRequest asks for a repair.
type RepairRequest struct {
	Of []string `json:"of,omitempty" doc:"Compare only the ranges that one of these nodes owns."`
}

// RepairSummary is how a repair stands, without its nodes.
type RepairSummary struct {
	ID    uint64             `json:"id"`
	State change.RepairState `json:"state" enum:"running,done,incomplete,aborted"`
	Done  float64            `json:"done" doc:"The fraction of the comparisons that have been made."`
}
