package transition

import "github.com/ringward/ringward/ring"

// A shared ring's cutover cannot be undone, since the new owners serve. So an old owner that
// keeps its lease and never acknowledges would hold up every change, repairs too. But the
// barrier never relies on an owner without a lease having stopped: that one may only be cut
// off. An owner that hangs is no worse, so after a while it counts as one without a lease.

// endCutoverWithoutHungOwners returns the step that ends a shared ring's cutover without the
// owners that do not acknowledge it. It is nil if it is too early for that, or too few others have.
func (m *Machine) endCutoverWithoutHungOwners(s *State, b *barrier) (*Step, error) {
	if !m.reached(m.countFrom(m.progress.last).Add(s.patience(0))) {
		return nil, nil
	}
	if len(s.barrierWithout(b.nodes()).awaited) > 0 {
		return nil, nil
	}
	step, err := s.complete(m.clock.Now)
	if err != nil {
		return nil, err
	}
	s.leaveOut(step, b.waits(), LeftOut{For: ring.Duration(s.patience(1))})
	return step, nil
}
