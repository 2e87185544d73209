// Package lease is what a node and a coordinator agree on: the lease, what the
// node reports under it, and the duties that an epoch gives the node. Both
// sides work duties out with this one code. It does no I/O.
package lease

import "github.com/ringward/ringward/ring"

// MaxError is the most bytes that a report's error may have.
const MaxError = 512

// Claim is what a node says of itself when it asks for a lease.
type Claim struct {
	UID        string `json:"uid,omitempty" doc:"The ring's uid, if the node knows one. Another ring of the same name refuses."`
	Storage    string `json:"storage_id,omitempty" doc:"Made once and kept on the disk that holds the data."`
	Stateless  bool   `json:"stateless,omitempty" doc:"The node keeps no data, and so has no storage_id."`
	DiskEpoch  uint64 `json:"disk_epoch,omitempty" doc:"The last epoch in which a range moved to or from this disk. It shows a restored ring to be out of date."`
	FirstEpoch uint64 `json:"first_epoch,omitempty" doc:"The epoch in the reply to the first grant of this process. Without it, the node is taken for a new process."`
	Repairs    bool   `json:"repairs,omitempty" doc:"The node takes part in repair, and counts as behind until it reports caught_up."`
	Purges     bool   `json:"purges,omitempty" doc:"The node purges deletes, also as the last part of a repair."`
}

// Report is what a node says when it renews. It counts only under its lease.
type Report struct {
	Ack      uint64 `json:"ack,omitempty" doc:"The node enforces this epoch, has cleared what it says to clear, and has finished all requests admitted under older versions."`
	Copied   uint64 `json:"copied,omitempty" doc:"Every copy that this epoch asks of the node is durable."`
	Progress uint64 `json:"progress,omitempty" doc:"Any count that rises while the node works. A phase times out only while no count rises."`
	Total    uint64 `json:"total,omitempty" doc:"What progress will reach, if known."`
	Bytes    uint64 `json:"bytes,omitempty" doc:"In transfer: the bytes that the node has copied in during this phase, failed copies included."`
	Error    string `json:"error,omitempty" doc:"What the node is retrying after; shown in waiting_on."`
	Stalled  string `json:"stalled,omitempty" doc:"The id of a source that sends no data for a copy which the node still needs; named in waiting_on."`
	Blocked  uint64 `json:"blocked,omitempty" doc:"The version of the incoming ranges, if for lease_ttl the node's store has done nothing that they need, or its sources could not reach it. The wave is then given up, and error says why."`

	// Advanced is when a coordinator last got higher counts, in Unix milliseconds. It is no part of a request.
	Advanced int64 `json:"advanced,omitempty" hidden:"true"`

	Unserved *Unserved `json:"unserved,omitempty" doc:"On an exclusive ring: what the node owns and cannot serve. Left out while it serves all."`

	Stopping bool `json:"stopping,omitempty" doc:"The node serves nothing any more, and keeps this lease only until its work has ended."`

	Expected uint64       `json:"expected,omitempty" doc:"About what bytes will reach, if known. A change that is tried in one wave is not undone once a sixteenth of it has come."`
	CaughtUp bool         `json:"caught_up,omitempty" doc:"The node has the writes that it missed before this lease."`
	Repair   RepairReport `json:"repair,omitzero" doc:"How far it has come with the repair that its duties ask for."`
}

// Lease is a node's right to take part, until it expires or is released.
type Lease struct {
	ID int64 `json:"id,string"`
	// Revision orders grants. It is the second half of a fence.
	Revision int64         `json:"revision,string"`
	TTL      ring.Duration `json:"ttl"`
	Claim    Claim         `json:"claim"`
	Report   Report        `json:"report"`
	// Lapsed says that etcd has dropped the lease without a release. It has not
	// ended: its holder may still be serving, and may renew it.
	Lapsed bool `json:"-"`
}

// Matches reports whether the claim is for the disk that the ring knows a member by.
func (c Claim) Matches(member ring.Node) bool {
	return c.Stateless == member.Stateless && c.Storage == member.Storage
}

// AheadOf reports whether the disk has seen moves that a restored ring has not.
func (c Claim) AheadOf(r *ring.Ring) bool { return r.Held() != 0 && c.DiskEpoch > r.Held() }

// Member returns the member as which a node may serve. One that is no member,
// that has another disk, or whose disk is ahead of the ring, serves nothing.
func (c Claim) Member(r *ring.Ring, id string) (ring.Node, bool) {
	member, ok := r.Node(id)
	return member, ok && c.Matches(member) && !c.AheadOf(r)
}

// Standing is where a node stands with a ring.
type Standing string

// The standings.
const (
	Member   Standing = "member"   // it may serve
	Expected Standing = "expected" // a change that adds it is pending
	Unknown  Standing = "unknown"  // nobody has asked for it to join
	Left     Standing = "left"     // it was removed, and must not rejoin by itself
	Waiting  Standing = "waiting"  // it was removed for being down, and may join once it has stayed up
	Wiped    Standing = "wiped"    // it has another disk, and waits to be rebuilt
	Ahead    Standing = "ahead"    // its disk is newer than the restored ring
)
