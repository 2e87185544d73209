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
	aborted := filter(s.running(), func(c Change) bool { return s.beingAborted(&c) })
	if len(aborted) > 0 && s.Ring.Phase() != ring.Cutover {
		return s.abort(aborted[:1], "aborted by "+aborted[0].Abort, now)
	}
	if !s.rules().phasesAwaitNodes {
		if m.overlapIsOver(s) {
			return s.advance(now)
		}
		return m.interrupt(s)
	}
	b := s.barrier()
	m.progress.observe(s, b, now)
	switch {
	case len(b.awaited) == 0:
		step, err := s.advance(now)
		if err == nil && s.Ring.Phase() == ring.Transfer {
			m.measureSpeeds(s, step)
		}
		return step, err
	case s.Ring.Phase() != ring.Cutover:
	case !s.rules().servingEndsWithLease:
		return m.endCutoverWithoutHungOwners(s, b)
	case s.BegunOf(s.Active.Changes[0]) != nil:
		return m.giveUpIfStalled(s, b)
	default:
		return nil, nil // a transition from the first release has no record with which to go on in waves
	}
	if step, err := m.abortIfStuck(s, b); step != nil || err != nil {
		return step, err
	}
	if step, err := m.avoidSilentHeirs(s, b); step != nil || err != nil {
		return step, err
	}
	if step, err := m.interrupt(s); step != nil || err != nil {
		return step, err
	}
	if step, err := m.endTrial(s, b); step != nil || err != nil {
		return step, err
	}
	return m.giveUpIfStalled(s, b)
}

// abortIfStuck aborts a transition whose barrier cannot be met, or has come no
// closer to it for phase_timeout.
func (m *Machine) abortIfStuck(s *State, b *barrier) (*Step, error) {
	now := m.clock.Now
	if lost := slices.Sorted(maps.Keys(b.lost)); len(lost) > 0 {
		// A join waits for its node. A rebuild is asked for again when the node is back.
		rebuilds := filter(s.running(), func(c Change) bool { return slices.ContainsFunc(lost, c.Batch.Rebuilds) })
		return s.abort(rebuilds, change.AboutNodes(lost, "lost {its} {lease} before {it} had finished copying"), now)
	}
	if ids := b.blockedNodes(); len(ids) > 0 {
		return s.abortForBlocked(ids, now)
	}
	if id, removal := s.removalOfAwaitedNode(b); removal != 0 && !m.awaitsMoreRemovals(s, id) {
		why := fmt.Sprintf("node %s held the transition up, and change %d removes it", id, removal)
		// A half done change that removes the node too has only been overtaken.
		blamed := filter(s.runningThatName([]string{id}), func(c Change) bool { return !s.isHalfDone(c.ID) || !slices.Contains(c.Batch.Leave, id) })
		return s.abort(blamed, why, now)
	}
	if ids := b.notNeededByANewAttempt(); len(ids) > 0 {
		return s.abort(nil, change.AboutNodes(ids, "went down, so the transition starts again without {them}"), now)
	}

	timeout := s.Ring.Settings().PhaseTimeout
	if !m.reached(m.countFrom(m.progress.last).Add(time.Duration(timeout))) {
		return nil, nil
	}
	blamed := s.runningToBlame(b.nodes())
	return s.abort(blamed, fmt.Sprintf("%s made no progress for %s: %s", s.Ring.Phase(), timeout, reasonsOf(b.waits())), now)
}

// reasonsOf puts the first few waits into one line.
func reasonsOf(waits []change.Wait) string {
	const mostReasons = 3
	var reasons []string
	for _, wait := range waits[:min(len(waits), mostReasons)] {
		reasons = append(reasons, wait.Why)
	}
	return strings.Join(reasons, "; ")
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

// awaitsMoreRemovals reports whether to let a wave run on although a node that it awaits is to be
// removed. When many nodes stop together, the wave is then undone once, and not for each of them.
func (m *Machine) awaitsMoreRemovals(s *State, id string) bool {
	return s.isUp(id) && m.batching.isBurst() && !m.reached(m.batching.quietAt())
}

// progressTimer tells when a phase last came closer to its end: fewer nodes are
// awaited, or one reports a higher count. Counts that start over after a restart
// or a retry are no progress until they pass the old mark.
type progressTimer struct {
	entered       uint64 // the epoch that began the phase
	fewestAwaited int
	highestCounts map[string]uint64 // by node
	rises         map[string]int    // how often each of those has risen
	last          time.Time
	// awaited are the nodes that held the phase up at the last look, and doneAt is since when the others do not.
	awaited map[string]string
	doneAt  map[string]time.Time
}

func (p *progressTimer) observe(s *State, b *barrier, now time.Time) {
	if p.entered != s.Active.Entered {
		*p = progressTimer{entered: s.Active.Entered, fewestAwaited: len(b.awaited), highestCounts: map[string]uint64{}, rises: map[string]int{}, doneAt: map[string]time.Time{}, last: now}
	}
	for id := range p.awaited {
		if b.awaited[id] == "" {
			p.doneAt[id] = now
		}
	}
	p.awaited = b.awaited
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
			p.rises[id]++
			p.last = now
		}
	}
}
