// Package availability says which of a ring's keys are served, and whether nodes can
// stop without changing that. It does no I/O and reads no clock.
//
// Gather takes the Facts from a ring's state, at a cost that grows only with the
// nodes. Facts.Report and Facts.Stoppable then judge each range by the one rule in
// served.go, which mirrors what callers and nodes do.
package availability

import (
	"maps"
	"math"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/health"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

// Facts are all that availability depends on. They are never modified.
type Facts struct {
	ring    *ring.Ring
	members map[string]*member
	// due is the newest epoch that nodes have had time to reach.
	due uint64
}

// member is a node with what is known of its service.
type member struct {
	ring.Node
	// fault is why the node serves none of its ranges, or is empty.
	fault health.Cause
	// reached is the newest version of a range that the node is known to enforce.
	reached uint64
	// catchingUp says that the node may lack writes which the other owners have.
	catchingUp bool
	// unacquired is what the node owns and fails to acquire, or nil.
	unacquired *lease.Unserved
	// departing says that an open change removes the node.
	departing bool
	cordoned  bool
	// heldBack says that the node is down, and that its failover or eviction holds back.
	heldBack bool
	// lastError is what the node has reported, if it has one of the problems above.
	lastError string
}

// everyVersion is what a node has reached if none of its ranges is newer than its
// acknowledgement. So most acknowledgements leave the facts as they are.
const everyVersion = math.MaxUint64

// Gather returns the facts of a state. due is the newest epoch that nodes have had
// time to reach. Each epoch makes callers wait for a moment, until its nodes have it
// too, and that counts as an outage only for epochs that are due.
func Gather(s *transition.State, due uint64) *Facts {
	f := GatherEpoch(s.Ring)
	f.due = due
	if !s.Ring.Settings().Leased() {
		return f
	}
	for id, m := range f.members {
		l, held := s.Leases[id]
		if held {
			m.readLease(s, l)
		} else {
			m.fault = health.Down
		}
	}
	f.readPlans(s)
	return f
}

// readPlans notes what is to become of the members.
func (f *Facts) readPlans(s *transition.State) {
	mark := func(id string, set func(*member)) {
		if m := f.members[id]; m != nil {
			set(m)
		}
	}
	for _, cordon := range s.CordonsInForce() {
		mark(cordon.ID, func(m *member) { m.cordoned = true })
	}
	for _, held := range s.HeldBack {
		for _, id := range held.Nodes {
			mark(id, func(m *member) { m.heldBack = true })
		}
	}
	for i := range s.Open {
		batch := &s.Open[i].Batch
		for _, update := range batch.Update {
			mark(update.ID, func(m *member) { m.noteAddress(update.Addr) })
		}
		for _, id := range batch.Removals() {
			if !batch.Rebuilds(id) {
				mark(id, func(m *member) { m.departing = true })
			}
		}
	}
}

// noteAddress takes the address that an open change gives a node, if any. A node that has
// been restarted elsewhere asks for that itself, and gets no request until it is published.
func (m *member) noteAddress(addr string) {
	if m.fault == "" && addr != "" && addr != m.Addr {
		m.fault = health.NewAddress
	}
}

// GatherEpoch returns what an epoch says by itself, which is only who is up. That is
// all that is known of a past epoch, and all that there is to know of a timed ring.
func GatherEpoch(r *ring.Ring) *Facts {
	f := &Facts{ring: r, members: make(map[string]*member, r.NumNodes())}
	for _, n := range r.Nodes() {
		m := &member{Node: n, reached: everyVersion}
		if !n.Up {
			m.fault = health.Down
		}
		f.members[n.ID] = m
	}
	return f
}

// readLease goes by the lease and not by Up, which is published a moment later.
func (m *member) readLease(s *transition.State, l lease.Lease) {
	m.fault = faultUnder(l, m.Node, s.Ring)
	if m.fault != "" {
		return
	}
	m.catchingUp = l.Behind() && s.Ring.Settings().Replicas > 1
	if l.Report.Ack < s.Index.Version(m.ID) {
		m.reached = l.Report.Ack
		m.lastError = l.Report.Error
	}
	// The acknowledgements of a node that has no ranges are not stored.
	if l.Report.Ack == 0 && s.Index.Count(m.ID) > 0 {
		m.fault = health.Starting
	}
	if l.Report.Unserved != nil && s.Ring.Settings().Handoff == ring.Exclusive {
		m.unacquired = l.Report.Unserved
		m.lastError = describeUnserved(s.Ring, m.unacquired)
	}
}

func faultUnder(l lease.Lease, n ring.Node, r *ring.Ring) health.Cause {
	switch {
	case l.Claim.AheadOf(r):
		return health.Ahead
	case !l.Claim.Matches(n):
		return health.Wiped
	case l.Lapsed:
		return health.Lapsed
	case l.Report.Stopping:
		return health.Stopping
	}
	return ""
}

// Equal reports whether two sets of facts give the same answers. Most new states
// differ from the last only in some node's progress.
func (f *Facts) Equal(other *Facts) bool {
	return f.ring == other.ring && f.due == other.due && maps.EqualFunc(f.members, other.members, (*member).equal)
}

// equal compares a member in two states of the same epoch.
func (m *member) equal(other *member) bool {
	sameService := m.fault == other.fault && m.reached == other.reached && m.catchingUp == other.catchingUp
	samePlans := m.departing == other.departing && m.cordoned == other.cordoned && m.heldBack == other.heldBack
	return sameService && samePlans && m.unacquired.Equal(other.unacquired) && m.lastError == other.lastError
}

func (f *Facts) handoff() ring.Handoff { return f.ring.Settings().Handoff }

func (f *Facts) held() bool { return f.ring.Held() != 0 }
