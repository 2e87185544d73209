package lease

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// Duties are what one epoch asks of one node.
type Duties struct {
	Epoch    uint64     `json:"epoch"`
	Phase    ring.Phase `json:"phase"`
	Standing Standing   `json:"standing" enum:"member,expected,unknown,left,waiting,wiped,ahead"`
	Serve    []Serve    `json:"serve" doc:"Every range that the node has a part in. It refuses requests for any other."`
	Clear    []Clear    `json:"clear" doc:"Ranges to empty before admitting writes and acknowledging. Only in announce."`
	Copy     []Copy     `json:"copy" doc:"Ranges to copy, and then report as copied. Only in transfer."`
	Drop     ring.Spans `json:"drop" doc:"Spans in which the node may delete whatever it holds."`
	// Repair does not follow from the epoch, and is for the coordinator to fill in.
	Repair *RepairOrder `json:"repair,omitempty" doc:"The repair that is running, for a node whose claim has repairs."`
}

// Serve is a range that a node has a part in.
type Serve struct {
	ring.Span
	Version uint64 `json:"version"`
	Role
	Forward *Peer `json:"forward,omitempty" doc:"On an exclusive ring: the node that must have each write, durably, before it is answered."`
}

// Clear is a range to empty, once for each version.
type Clear struct {
	ring.Span
	Version uint64 `json:"version"`
}

// Copy is a range to copy.
type Copy struct {
	ring.Span
	Version uint64 `json:"version"`
	Sources []Peer `json:"sources" doc:"The old owners, those that are up first. The node itself may be one."`
	Need    int    `json:"need" doc:"How many distinct sources must each give a complete copy."`
}

// Peer is another node.
type Peer struct {
	ID   string `json:"id"`
	Addr string `json:"addr"`
	Up   bool   `json:"up"`
}

// Duties returns what a node that makes this claim serves, clears and copies.
// Its standing and what it may drop depend on more than the epoch, and are left
// for the coordinator to fill in.
func (x *Index) Duties(id string, claim Claim) Duties {
	r := x.ring
	d := Duties{Epoch: r.Epoch(), Phase: r.Phase(), Serve: []Serve{}, Clear: []Clear{}, Copy: []Copy{}, Drop: ring.Spans{}}
	member, ok := claim.Member(r, id)
	if !ok {
		return d
	}
	for rg := range x.Of(id) {
		role := RoleOf(r, member, rg)
		serve := Serve{Span: rg.Span, Version: rg.Version, Role: role}
		movesToAnother := len(rg.Next) == 1 && rg.Next[0] != id
		if role.Write && r.Settings().Handoff == ring.Exclusive && movesToAnother {
			next, _ := r.Node(rg.Next[0])
			serve.Forward = &Peer{next.ID, next.Addr, next.Up}
		}
		d.Serve = append(d.Serve, serve)
		if role.Incoming && r.Phase() == ring.Announce {
			d.Clear = append(d.Clear, Clear{rg.Span, rg.Version})
		}
		if role.Copies && r.Phase() == ring.Transfer {
			d.Copy = append(d.Copy, Copy{rg.Span, rg.Version, sources(r, rg), Need(r, rg)})
		}
	}
	return d
}

// sources returns the old owners that a range may be copied from, those that are up first.
func sources(r *ring.Ring, rg ring.Range) []Peer {
	peers, up, need := []Peer{}, 0, Need(r, rg)
	// Say that two of three owners were waived, so that one copy is enough. It must
	// come from the third: a waived owner that comes back may have missed writes.
	skipWaived := 0 < need && need < FewestWithAllWrites(len(rg.Owners))
	for _, id := range rg.Owners {
		owner, _ := r.Node(id)
		if !Holds(owner, rg) || owner.Waived && skipWaived {
			continue
		}
		if owner.Up {
			peers = slices.Insert(peers, up, Peer{id, owner.Addr, true})
			up++
		} else {
			peers = append(peers, Peer{id, owner.Addr, false})
		}
	}
	return peers
}
