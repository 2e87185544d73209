package transition

import (
	"slices"
	"strings"
	"time"

	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// A node's lease is the fact, and the ring's Up is what has been published of it.
// The two differ for a moment whenever a lease begins or ends.

func (s *State) isMember(id string) bool {
	_, member := s.Ring.Node(id)
	return member
}

// isUp reports whether the ring shows a node as a member that is up.
func (s *State) isUp(id string) bool {
	n, _ := s.Ring.Node(id)
	return n.Up
}

// DownNodes returns the members that the ring shows as down.
func (s *State) DownNodes() (ids []string) {
	for _, n := range s.Ring.Nodes() {
		if !n.Up {
			ids = append(ids, n.ID)
		}
	}
	return ids
}

// holdsLease reports whether a node holds any lease, even one under which it may not serve.
func (s *State) holdsLease(id string) bool {
	_, held := s.Leases[id]
	return held
}

// serving returns the lease under which a member may serve, if it has one.
func (s *State) serving(id string) (lease.Lease, bool) {
	l, held := s.Leases[id]
	_, member := l.Claim.Member(s.Ring, id)
	return l, held && member
}

// isServing reports whether a member may serve, and so is up or about to be.
func (s *State) isServing(id string) bool {
	_, serving := s.serving(id)
	return serving
}

// wiped reports whether a member holds a lease for another disk than its own.
func (s *State) wiped(id string) bool {
	l, held := s.Leases[id]
	n, member := s.Ring.Node(id)
	return held && member && !l.Claim.Matches(n)
}

// unpublished returns the members whose lease says otherwise than the ring does.
func (s *State) unpublished() (up, down []string) {
	if !s.rules().nodesHoldLeases {
		return nil, nil
	}
	for _, n := range s.Ring.Nodes() {
		serving := s.isServing(n.ID)
		switch {
		case serving && !n.Up:
			up = append(up, n.ID)
		case !serving && n.Up:
			down = append(down, n.ID)
		}
	}
	return up, down
}

// publish makes the epoch in which nodes are up or down. It moves nothing.
func (s *State) publish(up, down []string, now time.Time) (*Step, error) {
	draft := s.Ring.Draft(now)
	ids := slices.Concat(up, down)
	for _, id := range ids {
		n, _ := s.Ring.Node(id)
		n.Up = !n.Up
		draft.Nodes = append(draft.Nodes, n)
	}
	step, err := s.epochStep(draft, nil)
	if err != nil {
		return nil, err
	}
	var parts []string
	if len(up) > 0 {
		parts = append(parts, change.Some(up)+" up")
	}
	if len(down) > 0 {
		parts = append(parts, change.Some(down)+" down")
	}
	step.Entry.Summary = strings.Join(parts, "; ")
	step.Entry.Nodes = ids
	return step, nil
}
