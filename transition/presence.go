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
