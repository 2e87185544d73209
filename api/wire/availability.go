package wire

import (
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/health"
	"github.com/ringward/ringward/ring/lease"
)

// MaxOutsiders is how many nodes outside a ring one reply lists.
const MaxOutsiders = 100

// Condition is what can be wrong with a ring though its epoch stays the same.
type Condition struct {
	health.Report
	Exceptions
}

// Exceptions are the nodes that run but are no members, the members that are down
// but are not removed, the latest repair, and what is wrong with backups.
// They are given when one ring is read as it is now.
type Exceptions struct {
	Hold          string            `json:"hold,omitempty" doc:"On a ring that is held after a restore: what it waits for, and the way out."`
	Outside       []Outsider        `json:"outside,omitempty" doc:"The first 100 nodes, by id, that hold a lease and are no members."`
	MoreOutside   int               `json:"more_outside,omitempty" doc:"How many more there are."`
	HeldBack      []change.HeldBack `json:"held_back,omitempty" doc:"Why members that are down are not failed over or evicted."`
	BackupProblem string            `json:"backup_problem,omitempty" doc:"What is wrong with the automatic backups of the coordinator that answers, if anything."`
	LastRepair    RepairSummary     `json:"last_repair,omitzero" doc:"Absent if nobody has asked for a repair."`
}

// Outsider is a node that runs, and is no member.
type Outsider struct {
	ID       string         `json:"id"`
	Standing lease.Standing `json:"standing" enum:"expected,unknown,left,waiting,ahead"`
	Why      string         `json:"why" doc:"The reason, and the way in. The words go on from the node's id."`
}
