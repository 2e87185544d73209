package transition

import (
	"slices"
	"strconv"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// A node that Ringward removed comes back in three steps:
//
//  1. It gets a lease, and its standing is waiting.
//  2. Once it has kept that lease for long enough, the leader stores that, and its
//     standing is unknown. A node that had stopped cleanly starts here.
//  3. It asks to join, as any new node does. If it does not, the leader asks for it.
//
// It joins as an incoming node, so it clears and copies all that it is given.

// Return is what a ring keeps for a node that may come back by itself.
type Return struct {
	// Node has the address, weight, zone and tokens that it had.
	Node change.Fields `json:"node"`
	// Crashes counts how often in a row it was removed for being down.
	Crashes   int       `json:"crashes,omitempty"`
	LastCrash time.Time `json:"last_crash,omitzero"`
	// Stopped is the lease under which it handed its ranges over, if it did.
	Stopped string `json:"stopped,omitempty"`
	// StayedUp is a lease that it has since kept for long enough.
	StayedUp string `json:"stayed_up,omitempty"`
}

const (
	// maxDoublings caps the wait at 128 leases, which is under 11 minutes by default.
	maxDoublings = 6
	// forgiveCrashesAfter is the time between two crashes after which the second counts as a first.
	forgiveCrashesAfter = time.Hour
)

// newReturn returns the record of a node that an automatic change removes. earlier is
// the one from its last departure, or nil.
func newReturn(n ring.Node, removal *Change, earlier *Return, now time.Time) *Return {
	r := &Return{Node: fieldsOf(n), Stopped: removal.Batch.Stopping}
	if earlier != nil && now.Sub(earlier.LastCrash) < forgiveCrashesAfter {
		r.Crashes, r.LastCrash = earlier.Crashes, earlier.LastCrash
	}
	if r.Stopped == "" {
		r.Crashes, r.LastCrash = r.Crashes+1, now
	}
	return r
}

// leaseID returns a lease's id as a node is told it.
func leaseID(l lease.Lease) string { return strconv.FormatInt(l.ID, 10) }

func (r *Return) isStopping(l lease.Lease) bool { return r.Stopped == leaseID(l) }
func (r *Return) mustStayUp(l lease.Lease) bool { return r.Stopped == "" && r.StayedUp != leaseID(l) }

// timeToStayUp doubles with each crash. It starts at two leases, since a lease outlives
// its holder by one.
func (s *State) timeToStayUp(r *Return) time.Duration {
	doublings := min(max(r.Crashes-1, 0), maxDoublings)
	return 2 * time.Duration(s.Ring.Settings().LeaseTTL) << doublings
}

// isShortOfNodes reports whether fewer members serve, and will stay, than a range has
// replicas. Any node is then better than none, so none is kept waiting.
func (s *State) isShortOfNodes() bool {
	// Each renewal of a node that waits asks this, so it looks no further than it must.
	removers, missing := s.removers(), s.Ring.Settings().Replicas
	for id := range s.Leases {
		if s.isServing(id) && !removers.remove(id) {
			missing--
		}
		if missing == 0 {
			return false
		}
	}
	return true
}

// countServing counts the members that hold a lease under which they may serve.
func (s *State) countServing(except func(id string) bool) (count int) {
	for _, n := range s.Ring.Nodes() {
		if s.isServing(n.ID) && !except(n.ID) {
			count++
		}
	}
	return count
}

// asItWas gives a node that comes back the weight, zone and tokens that it had. An
// operator may state others. The node's own join only repeats how it was first
// configured, and must not undo what an operator has set since.
func (s *State) asItWas(w *wanted, m change.Member) change.Member {
	d, _ := s.departure(m.ID)
	if d.Return == nil || s.isMember(m.ID) {
		return m
	}
	was := d.Return.Node
	l, runs := s.Leases[m.ID]
	isItsTurnToAsk := runs && s.standingAfter(d, l.Claim) == lease.Unknown
	if m.Zone == nil || isItsTurnToAsk {
		m.Zone = was.Zone
	}
	if m.Weight == nil || isItsTurnToAsk {
		m.Weight = was.Weight
	}
	if m.Tokens == nil && !w.othersHaveAnyOf(was.Tokens, m.ID) {
		m.Tokens = was.Tokens
	}
	return m
}

// othersHaveAnyOf reports whether any node but one has been given one of some tokens.
func (w *wanted) othersHaveAnyOf(tokens []ring.Token, except string) bool {
	if len(tokens) == 0 {
		return false
	}
	set := setOf(tokens)
	for id, n := range w.nodes {
		if id != except && anyIn(n.Tokens, set) {
			return true
		}
	}
	return false
}

// returner is a former member that runs again, and may come back by itself.
type returner struct {
	Departure
	lease    lease.Lease
	standing lease.Standing
	// since is from when it has had this lease and this standing.
	since time.Time
}

// observeReturners brings the list of returners up to date.
func (m *Machine) observeReturners(s *State) {
	before := make(map[string]returner, len(m.upkeep.returners))
	for _, r := range m.upkeep.returners {
		before[r.ID] = r
	}
	m.upkeep.returners = nil
	for _, d := range s.Departed {
		l, runs := s.Leases[d.ID]
		if d.Return == nil || !runs || s.isMember(d.ID) {
			continue
		}
		r := returner{Departure: d, lease: l, since: m.clock.Now}
		r.standing, _ = s.Standing(d.ID, l.Claim)
		earlier, seen := before[d.ID]
		if seen && earlier.lease.ID == l.ID && earlier.standing == r.standing {
			r.since = earlier.since
		}
		m.upkeep.returners = append(m.upkeep.returners, r)
	}
}

// endWaits returns the step that lets the nodes join which have stayed up for long enough, or nil.
func (m *Machine) endWaits(s *State) *Step {
	stayedUp := map[string]string{}
	for _, r := range m.upkeep.returners {
		isAlive := r.standing == lease.Waiting && !r.lease.Lapsed
		if isAlive && m.reached(m.countFrom(r.since).Add(s.timeToStayUp(r.Return))) {
			stayedUp[r.ID] = leaseID(r.lease)
		}
	}
	if len(stayedUp) == 0 {
		return nil
	}
	departed := slices.Clone(s.Departed)
	for i, d := range departed {
		if stayedUp[d.ID] != "" {
			admitted := *d.Return
			admitted.StayedUp = stayedUp[d.ID]
			departed[i].Return = &admitted
		}
	}
	return &Step{Head: s.Head, Departed: departed}
}

// nextRejoin returns the join of a node that may come back and has not asked, or nil.
// A node that leaves joining to an operator never asks, and neither does one that was
// still a member under its present lease. The others are given time to ask, since only
// they know their present address.
func (m *Machine) nextRejoin(s *State) *change.Batch {
	timeToAsk := time.Duration(s.Ring.Settings().LeaseTTL) / 2
	for _, r := range m.upkeep.returners {
		if r.standing != lease.Unknown || !m.reached(r.since.Add(timeToAsk)) || s.removers().remove(r.ID) {
			continue
		}
		fields := r.Return.Node
		fields.Tokens = nil // asItWas gives them back if they are still free
		join := &change.Batch{Join: []change.Member{{ID: r.ID, Fields: fields}}, Reason: "the node is back"}
		if m.takeTurnToAsk(join) {
			return join
		}
	}
	return nil
}
