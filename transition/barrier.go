package transition

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// barrier is what keeps a leased ring's present phase from ending.
type barrier struct {
	s *State
	// forced are the spans in which each node is not waited for once it is down.
	forced map[string]ring.Spans
	// why says what each node has yet to do.
	why map[string]string
	// lost are down nodes without whose copies the transition cannot complete.
	lost map[string]bool
	// parties spares a million ranges a search for each of their owners.
	parties map[string]*party
}

// party is a member with what it has reported under the lease that it holds now.
type party struct {
	ring.Node
	serving, acknowledged, copied bool
}

func (b *barrier) party(id string) *party {
	p := b.parties[id]
	if p == nil {
		n, _ := b.s.Ring.Node(id)
		l, serving := b.s.serving(id)
		p = &party{n, serving, l.Report.Ack >= b.s.Active.Entered, l.Report.Copied >= b.s.Active.Entered}
		b.parties[id] = p
	}
	return p
}

func (s *State) barrier() *barrier {
	b := &barrier{s: s, forced: s.released(), why: map[string]string{}, lost: map[string]bool{}, parties: map[string]*party{}}
	for _, rg := range s.Index.Moving() {
		if s.Ring.Phase() != ring.Transfer {
			b.oldOwners(rg)
		}
		if s.Ring.Phase() != ring.Cutover {
			b.newOwners(rg)
		}
	}
	return b
}

// released returns the nodes that a removal no longer wants waited for once they
// are down, each with the spans for which that holds.
func (s *State) released() map[string]ring.Spans {
	spans := s.acceptedLosses()
	stateless := s.removing(func(_ *change.Batch, id string) bool {
		n, _ := s.Ring.Node(id)
		return n.Stateless
	})
	for id := range stateless {
		spans[id] = ring.Spans{ring.Everything}
	}
	return spans
}

// needless returns the down nodes that hold the phase up only because they were
// up when the transition began: a new attempt would go on without them.
func (b *barrier) needless() []string {
	return slices.DeleteFunc(b.nodes(), func(id string) bool {
		n, _ := b.s.Ring.Node(id)
		_, forced := b.forced[id]
		return n.Up || n.Waived || !forced && !b.s.dispensable(n, false)
	})
}

// oldOwners waits for every old owner that holds a lease, and for enough of
// them to meet every majority whatever the rest are doing.
func (b *barrier) oldOwners(rg ring.Range) {
	r := b.s.Ring
	leased := 0
	var absent []string
	for _, id := range rg.Owners {
		switch owner := b.party(id); {
		case !lease.Holds(owner.Node, rg):
		case !owner.serving:
			absent = append(absent, id)
		default:
			if leased++; !owner.acknowledged && b.why[id] == "" {
				b.why[id] = "has not acknowledged " + string(r.Phase())
			}
		}
	}
	// An exclusive owner stops serving before its lease can end. The state is a
	// prefix of etcd's history that includes the cutover commit, so a lease
	// that is granted later starts from cutover.
	if r.Phase() == ring.Cutover && (r.Settings().Handoff == ring.Exclusive ||
		slices.ContainsFunc(absent, func(id string) bool { return within(b.forced[id], rg.Span) })) {
		return
	}
	if len(absent) > 0 && leased < lease.Need(r, rg) {
		for _, id := range absent {
			b.why[id] = "is down, and too few of the old owners are up to go on without it: bring it back, or remove it with force"
		}
	}
}

// newOwners waits for the incoming nodes to clear, and then for the copies.
// Where all new owners copy, a majority of them that includes the incoming
// ones is enough: every later read meets it.
func (b *barrier) newOwners(rg ring.Range) {
	r := b.s.Ring
	able, waived, copying := 0, 0, false
	var absent []string
	for _, id := range rg.Next {
		member := b.party(id)
		switch role, serving := lease.RoleOf(r, member.Node, rg), member.serving; {
		case !serving && role.Incoming:
			b.lose(member.Node)
			continue
		case !serving && role.Copies && !member.Waived:
			absent = append(absent, id)
			continue
		case !serving && role.Copies:
			waived++
			continue
		case !serving:
		case r.Phase() == ring.Announce && role.Incoming && !member.acknowledged:
			b.why[id] = "has not cleared its incoming ranges and acknowledged announce"
		case r.Phase() == ring.Transfer && role.Copies && !member.copied:
			b.why[id], copying = "has not finished copying", true
		}
		able++
	}
	// Force does without the nodes that were down at the start, but those are no
	// stand-ins for a node that goes down later.
	if able < min(lease.Majority(len(rg.Next)), len(rg.Next)-waived) {
		for _, id := range absent {
			b.lose(b.party(id).Node)
		}
	}
	if copying {
		b.sources(rg)
	}
}

// lose waits for a node that has no lease until it is published as down, which
// does not happen while the coordinator's own absence may be the cause.
func (b *barrier) lose(n ring.Node) {
	if b.why[n.ID] = "holds no lease"; !n.Up {
		b.lost[n.ID] = true
	}
}

// sources names the down nodes without which a copy cannot be made.
func (b *barrier) sources(rg ring.Range) {
	var absent []string
	up := 0
	for _, id := range rg.Owners {
		if owner := b.party(id); !owner.Up {
			absent = append(absent, id)
		} else if lease.Holds(owner.Node, rg) {
			up++
		}
	}
	if len(absent) > 0 && up < lease.Need(b.s.Ring, rg) {
		for _, id := range absent {
			b.why[id] = "is down, and too few other owners are up to copy from: bring it back, or remove it with force"
		}
	}
}

func (b *barrier) nodes() []string { return slices.Sorted(maps.Keys(b.why)) }

func (b *barrier) waits() (waits []change.Wait) {
	for _, id := range b.nodes() {
		why, report := b.why[id], b.s.Leases[id].Report
		if report.Ack >= b.s.Active.Entered || report.Ack == 0 {
			if report.Total > 0 {
				why += fmt.Sprintf(" (progress %d of %d)", report.Progress, report.Total)
			} else if report.Progress > 0 {
				why += fmt.Sprintf(" (progress %d)", report.Progress)
			}
		}
		if report.Error != "" {
			why += ": " + report.Error
		}
		if l := b.s.Leases[id]; l.Lapsed {
			why += fmt.Sprintf("; etcd has dropped its lease, which ends within %s unless the node renews it", l.TTL)
		}
		waits = append(waits, waitFor(id, why))
	}
	return waits
}
