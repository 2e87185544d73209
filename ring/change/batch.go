// Package change is the vocabulary of changes: what can be asked of a ring,
// what it would do, how it went, and what history keeps of it. It never decides
// when a change runs.
package change

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// Batch is a request that is carried out whole or not at all.
type Batch struct {
	Join         []Member      `json:"join,omitempty" maxItems:"10000" doc:"Nodes to add. One that is a member already is updated."`
	Update       []Member      `json:"update,omitempty" maxItems:"10000" doc:"Members to change. An omitted field keeps its value."`
	Leave        []string      `json:"leave,omitempty" maxItems:"10000"`
	Replace      []Replacement `json:"replace,omitempty" maxItems:"10000"`
	Replicas     int           `json:"replicas,omitempty" minimum:"1"`
	Rebalance    bool          `json:"rebalance,omitempty" doc:"Place the ranges again, even if the members stay."`
	Relocate     bool          `json:"relocate,omitempty" doc:"Move the partitions whose Acquire keeps failing on a stateless node to other nodes. The coordinator asks for this by itself."`
	Layout       []Assignment  `json:"layout,omitempty" doc:"Exact owners for the whole hash space, instead of what the placement would choose."`
	Rollback     uint64        `json:"rollback,omitempty" minimum:"1" doc:"Return to this epoch's members and owners. It goes alone."`
	Settings     *Tuning       `json:"settings,omitempty" doc:"Settings to change."`
	Resume       bool          `json:"resume,omitempty" doc:"Let a ring that is held after a restore go on as it is."`
	Force        bool          `json:"force,omitempty" doc:"Go on even where data may be lost."`
	AcceptLoss   []ring.Span   `json:"accept_loss,omitzero" doc:"With force: the only spans whose data may be lost, as a plan's at_risk gave them. By default, those that are at risk when the change is stored."`
	AcceptDigest string        `json:"accept_digest,omitempty" doc:"With force, in place of accept_loss: a plan's at_risk_digest. The change is refused unless exactly the same spans are at risk."`
	Stopping     string        `json:"stopping,omitempty" doc:"With the leave of one stateless node: the id of its lease. The node hands its ranges over because it is stopping, and may rejoin under any later lease."`
	Check        bool          `json:"check,omitempty" doc:"With updates that set only up: a health check asks. That is refused if most members would be down, or if it brings up a member that no check marked down."`
	Reason       string        `json:"reason,omitempty" doc:"Kept in the ring's history."`
	IfEpoch      uint64        `json:"if_epoch,omitempty" minimum:"1" doc:"Run only from this epoch, and so exactly as its plan said."`
	IfUID        string        `json:"if_uid,omitempty" doc:"Run only on the ring with this uid, and not on a later one of the same name."`
	Within       *Bounds       `json:"within,omitempty" doc:"Do no more than a plan showed, however long the change has to wait."`
	RequestID    string        `json:"request_id,omitempty" doc:"Any unique text of up to 64 bytes. The change keeps it, so that it can be found if the reply is lost."`
	Cordoning
	ByZone
}

// Member names a node and says what it should be like.
type Member struct {
	ID string `json:"id"`
	Fields
}

// Fields are what can be said of a node. One that is omitted keeps its value.
type Fields struct {
	Addr   string       `json:"addr,omitempty" minLength:"1" doc:"Where clients reach the node. A new node needs one."`
	Zone   *string      `json:"zone,omitempty"`
	Weight *float64     `json:"weight,omitempty" doc:"A positive number; 1 by default."`
	Tokens []ring.Token `json:"tokens,omitzero" doc:"Explicit positions on a tokens ring; an empty list returns to hashed ones."`
	Up     *bool        `json:"up,omitempty" doc:"On a timed ring only; elsewhere the node's lease decides."`
}

// Replacement hands one node's ranges to a new node, which also takes the
// weight, zone and tokens that it does not state. With the same id on both
// sides, it rebuilds a node that has come back with another disk.
type Replacement struct {
	Old string `json:"old"`
	New Member `json:"new"`
}

// Rebuilds reports whether the node replaces itself.
func (r Replacement) Rebuilds() bool { return r.Old == r.New.ID }

// Assignment gives a span its owners.
type Assignment struct {
	ring.Span
	Owners []string `json:"owners"`
}

// Arrivals returns the ids that the batch adds: those that join, and those that
// replace another node.
func (b *Batch) Arrivals() []string {
	ids := idsOf(b.Join)
	for _, r := range b.Replace {
		if !r.Rebuilds() {
			ids = append(ids, r.New.ID)
		}
	}
	return ids
}

// Adds reports whether an id is among the Arrivals, without listing them.
func (b *Batch) Adds(id string) bool {
	return slices.ContainsFunc(b.Join, func(m Member) bool { return m.ID == id }) ||
		slices.ContainsFunc(b.Replace, func(r Replacement) bool { return r.New.ID == id && !r.Rebuilds() })
}

// Removals returns the ids whose present disk the batch takes out of the ring:
// those that leave, are replaced or are rebuilt.
func (b *Batch) Removals() []string {
	ids := slices.Clone(b.Leave)
	for _, r := range b.Replace {
		ids = append(ids, r.Old)
	}
	return ids
}

// Rebuilds reports whether the batch has a node replace itself.
func (b *Batch) Rebuilds(id string) bool {
	return slices.ContainsFunc(b.Replace, func(r Replacement) bool { return r.Old == id && r.Rebuilds() })
}

// Nodes returns every id that the batch names.
func (b *Batch) Nodes() []string {
	ids := append(b.Arrivals(), b.Removals()...)
	return slices.Concat(ids, idsOf(b.Update), b.Cordoned())
}

func idsOf(members []Member) (ids []string) {
	for _, m := range members {
		ids = append(ids, m.ID)
	}
	return ids
}

// Members returns every description of a node in the batch.
func (b *Batch) Members() []Member {
	members := slices.Concat(b.Join, b.Update)
	for _, r := range b.Replace {
		members = append(members, r.New)
	}
	return members
}

// Empty reports whether the batch asks for nothing.
func (b *Batch) Empty() bool {
	changesNodes := len(b.Join)+len(b.Update)+len(b.Leave)+len(b.Replace) > 0 || b.ChangesCordons() || b.ByZone != ByZone{}
	changesOwners := len(b.Layout) > 0 || b.Rebalance || b.Relocate || b.Rollback != 0
	changesSettings := b.Replicas != 0 || b.Settings != nil
	return !changesNodes && !changesOwners && !changesSettings && !b.Resume
}
