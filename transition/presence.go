package transition

import (
	"slices"
	"strings"
	"time"

	"github.com/ringward/ringward/ring/change"
)

// unpublished returns the members whose lease says otherwise than the ring does.
func (s *State) unpublished() (up, down []string) {
	if !s.Ring.Settings().Leased() {
		return nil, nil
	}
	for _, n := range s.Ring.Nodes() {
		if _, serving := s.serving(n.ID); serving && !n.Up {
			up = append(up, n.ID)
		} else if !serving && n.Up {
			down = append(down, n.ID)
		}
	}
	return up, down
}

// publish makes the epoch in which nodes are up or down. It moves nothing.
func (s *State) publish(up, down []string, now time.Time) (*Step, error) {
	draft, ids := s.Ring.Draft(now), slices.Concat(up, down)
	for _, id := range ids {
		n, _ := s.Ring.Node(id)
		n.Up = !n.Up
		draft.Nodes = append(draft.Nodes, n)
	}
	step, err := s.seal(draft, nil)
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
	step.Entry.Summary, step.Entry.Nodes = strings.Join(parts, "; "), ids
	return step, nil
}

// vouchedFor reports whether the nodes have shown a restored ring to be
// current: all that keep data are back, and no disk has seen a later move.
// A timed ring has no disks to be older than.
func (s *State) vouchedFor() bool {
	if !s.Ring.Settings().Leased() {
		return true
	}
	for _, l := range s.Leases {
		if l.Claim.Outruns(s.Ring) {
			return false
		}
	}
	for _, n := range s.Ring.Nodes() {
		if _, serving := s.serving(n.ID); !serving && !n.Stateless {
			return false
		}
	}
	return true
}

func (s *State) release(now time.Time) (*Step, error) {
	draft := s.Ring.Draft(now)
	draft.Held = 0
	step, err := s.seal(draft, nil)
	if err != nil {
		return nil, err
	}
	step.Entry.Summary = "every node agrees with the restored ring"
	return step, nil
}
