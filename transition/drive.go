package transition

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// drive moves the running transition on, or aborts it. It returns nil while the
// present phase must go on.
func (m *Machine) drive(s *State) (*Step, error) {
	now := m.clock.Now
	for _, c := range s.running() {
		if s.beingAborted(&c) {
			return s.abort([]Change{c}, "aborted by "+c.Abort, now)
		}
	}
	if !s.rules().phasesAwaitNodes {
		if m.overlapIsOver(s) {
			return s.advance(now)
		}
		return m.interrupt(s)
	}
	b := s.barrier()
	switch {
	case len(b.awaited) == 0:
		return s.advance(now)
	case s.Ring.Phase() == ring.Cutover:
		return nil, nil // from here a transition only goes forward
	}
	step, err := m.abortIfStuck(s, b)
	if step != nil || err != nil {
		return step, err
	}
	return m.interrupt(s)
}

// abortIfStuck aborts a transition whose barrier cannot be met, or has come no
// closer to it for phase_timeout.
func (m *Machine) abortIfStuck(s *State, b *barrier) (*Step, error) {
	now := m.clock.Now
	if lost := slices.Sorted(maps.Keys(b.lost)); len(lost) > 0 {
		return s.abort(s.runningThatName(lost), "node "+change.Some(lost)+" lost its lease before it had finished copying", now)
	}
	if ids := b.blockedNodes(); len(ids) > 0 {
		return s.abortForBlocked(ids, now)
	}
	if id, removal := s.removalOfAwaitedNode(b); removal != 0 {
		why := fmt.Sprintf("node %s held the transition up, and change %d removes it", id, removal)
		return s.abort(s.runningThatName([]string{id}), why, now)
	}
	if ids := b.notNeededByANewAttempt(); len(ids) > 0 {
		return s.abort(nil, "node "+change.Some(ids)+" went down, so the transition starts again without it", now)
	}

	timeout := s.Ring.Settings().PhaseTimeout
	m.progress.observe(s, b, now)
	if !m.reached(m.countFrom(m.progress.last).Add(time.Duration(timeout))) {
		return nil, nil
	}
	blamed := s.runningToBlame(b.nodes())
	const mostReasons = 3
	var reasons []string
	waits := b.waits()
	for _, wait := range waits[:min(len(waits), mostReasons)] {
		reasons = append(reasons, wait.Why)
	}
	return s.abort(blamed, fmt.Sprintf("%s made no progress for %s: %s", s.Ring.Phase(), timeout, strings.Join(reasons, "; ")), now)
}

// runningThatName returns the running changes that name any of these nodes.
func (s *State) runningThatName(ids []string) []Change {
	named := setOf(ids)
	return filter(s.running(), func(c Change) bool { return anyIn(c.Batch.Nodes(), named) })
}

// removalOfAwaitedNode finds a pending change that removes a node which holds the
// transition up. It returns zero if there is none.
func (s *State) removalOfAwaitedNode(b *barrier) (node string, removal uint64) {
	for c := range s.pending() {
		for _, id := range c.Batch.Removals() {
			if b.awaited[id] == "" || s.replacesNewcomer(&c.Batch, id) {
				continue
			}
			// A removal that was already waiting when the transition began, or that repeats
			// a running one, counts only once its node is down. Otherwise it would abort
			// every attempt.
			n, _ := s.Ring.Node(id)
			isNew := c.ID > s.Active.Newest && n.State != ring.Leaving
			if isNew || !n.Up {
				return id, c.ID
			}
		}
	}
	return "", 0
}

// progressTimer tells when a phase last came closer to its end: fewer nodes are
// awaited, or one reports a higher count. Counts that start over after a restart
// or a retry are no progress until they pass the old mark.
type progressTimer struct {
	entered       uint64 // the epoch that began the phase
	fewestAwaited int
	highestCounts map[string]uint64 // by node
	last          time.Time
}

func (p *progressTimer) observe(s *State, b *barrier, now time.Time) {
	if p.entered != s.Active.Entered {
		*p = progressTimer{entered: s.Active.Entered, fewestAwaited: len(b.awaited), highestCounts: map[string]uint64{}, last: now}
	}
	if len(b.awaited) < p.fewestAwaited {
		p.fewestAwaited = len(b.awaited)
		p.last = now
	}
	for id := range b.awaited {
		report := s.Leases[id].Report
		// In announce a node clears first and acknowledges afterwards. In transfer, a
		// count from before it has acknowledged is left over from announce.
		countsThisPhase := s.Ring.Phase() == ring.Announce || report.Ack >= p.entered
		if countsThisPhase && report.Progress > p.highestCounts[id] {
			p.highestCounts[id] = report.Progress
			p.last = now
		}
	}
}
