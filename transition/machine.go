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

// Clock is the time as a leader knows it. Deadlines are counted between these
// times and never from a stored one, so that they go by the monotonic clock.
type Clock struct {
	Now time.Time
	// Steady is since when this leader has led, in touch with etcd and without
	// being paused. Time before that counts toward no deadline.
	Steady time.Time
}

// Machine drives one ring. It remembers only when it first saw things, so a
// new leader starts with a new one and loses nothing but its deadlines.
type Machine struct {
	clock Clock
	wake  time.Time

	phase    phaseTimer
	progress progress
	burst    burst
	upkeep   upkeep
}

// Next returns the step to store, or nil. With nil, the machine has nothing to
// do until the state changes or Wake has come.
func (m *Machine) Next(s *State, clock Clock) (*Step, error) {
	m.clock, m.wake = clock, time.Time{}
	now := clock.Now
	if step := m.retime(s); step != nil {
		return step, nil
	}
	// After the coordinator was away, a missing lease says little about a node
	// until the node has had the time to get another.
	settled := func() bool { return m.reached(clock.Steady.Add(time.Duration(s.Ring.Settings().LeaseTTL))) }

	up, down := s.unpublished()
	doubtful := len(down) > 0 && !settled()
	if doubtful {
		down = nil
	}
	if len(up)+len(down) > 0 {
		return s.publish(up, down, now)
	}
	if step := s.cancel(now); step != nil {
		return step, nil
	}
	if s.Ring.Held() != 0 {
		// A restored exclusive ring grants no lease until those from before have run out.
		if s.Ring.Settings().Handoff == ring.Exclusive && !settled() {
			return nil, nil
		}
		if s.vouchedFor() && m.reached(s.heardBy(clock.Steady)) {
			return s.release(now)
		}
	}
	v := s.survey()
	m.burst.observe(v.ready, now)
	switch {
	case v.withdrawn != nil:
		return s.end([]Change{*v.withdrawn}, change.Aborted, fmt.Sprintf("withdrawn by change %d, which removes the node", v.withdraws), now), nil
	case len(v.instant) > 0:
		return s.applyInstant(v.instant, now)
	case s.Active != nil:
		return m.drive(s)
	case len(v.ready) == 0 || doubtful || !m.reached(m.burst.over()):
		return nil, nil
	}
	return s.start(&v, now), nil
}

// Wake returns when to call Next or Upkeep again if nothing changes, or zero for never.
func (m *Machine) Wake() time.Time { return m.wake }

// WakeBy makes Wake no later than t, until the next call of Next. Zero asks for nothing.
func (m *Machine) WakeBy(t time.Time) { m.reached(t) }

// reached reports whether it is t yet, and otherwise asks to be woken then.
func (m *Machine) reached(t time.Time) bool {
	if !m.clock.Now.Before(t) {
		return true
	}
	if m.wake.IsZero() || t.Before(m.wake) {
		m.wake = t
	}
	return false
}

// counted returns from when time counts for something first seen at t.
func (m *Machine) counted(t time.Time) time.Time {
	if t.Before(m.clock.Steady) {
		return m.clock.Steady
	}
	return t
}

// cancel ends pending changes that somebody has aborted, or that have lost their point.
func (s *State) cancel(now time.Time) *Step {
	outage := massOutage(s, len(s.down()))
	for c := range s.pending() {
		if c.Abort != "" {
			return s.end([]Change{*c}, change.Aborted, "aborted by "+c.Abort, now)
		}
		if why := s.obsolete(c, outage); why != "" {
			return s.end([]Change{*c}, change.Aborted, why, now)
		}
	}
	return nil
}

// drive moves the running transition on, or aborts it.
func (m *Machine) drive(s *State) (*Step, error) {
	now, reversible := m.clock.Now, s.Ring.Phase() != ring.Cutover
	for _, c := range s.running() {
		if s.doomed(&c) {
			return s.abort([]Change{c}, "aborted by "+c.Abort, now)
		}
	}
	if !s.Ring.Settings().Leased() {
		if m.reached(m.phaseBegan(s).Add(s.overlap())) {
			return s.advance(now)
		}
		return nil, nil
	}
	b := s.barrier()
	if len(b.why) == 0 {
		return s.advance(now)
	}
	if !reversible {
		return nil, nil
	}
	if lost := slices.Sorted(maps.Keys(b.lost)); len(lost) > 0 {
		return s.abort(s.naming(lost), "node "+change.Some(lost)+" lost its lease before it had finished copying", now)
	}
	if id, removal := s.removalOf(b.why); removal != 0 {
		return s.abort(s.naming([]string{id}), fmt.Sprintf("node %s held the transition up, and change %d removes it", id, removal), now)
	}
	if ids := b.needless(); len(ids) > 0 {
		return s.abort(nil, "node "+change.Some(ids)+" went down, so the transition starts again without it", now)
	}
	timeout := s.Ring.Settings().PhaseTimeout
	if !m.reached(m.counted(m.progress.last(s, b, now)).Add(time.Duration(timeout))) {
		return nil, nil
	}
	blamed := s.naming(b.nodes())
	if len(blamed) == 0 {
		blamed = s.running()
	}
	var whys []string
	for _, w := range b.waits() {
		whys = append(whys, w.Why)
	}
	return s.abort(blamed, fmt.Sprintf("%s made no progress for %s: %s", s.Ring.Phase(), timeout, strings.Join(whys[:min(len(whys), 3)], "; ")), now)
}

// overlap returns how long a timed ring's present phase lasts.
func (s *State) overlap() time.Duration {
	if s.Active.Hurried || s.Ring.Phase() == ring.Announce {
		return 0
	}
	return time.Duration(s.Ring.Settings().Overlap)
}

// overlapEnd returns what the leader's wall clock will show at the end of a timed
// ring's present phase, or zero if that has no overlap. It is only for showing.
func (s *State) overlapEnd() time.Time {
	if s.overlap() == 0 {
		return time.Time{}
	}
	return s.Active.Since.Add(s.overlap())
}

// naming returns the running changes that name any of these nodes.
func (s *State) naming(ids []string) []Change {
	set := setOf(ids)
	return slices.DeleteFunc(s.running(), func(c Change) bool {
		return !slices.ContainsFunc(c.Batch.Nodes(), func(id string) bool { return set[id] })
	})
}

// removalOf finds a pending change that removes a node which holds the
// transition up. A removal that was already waiting when the transition began,
// or that repeats a running one, counts only once its node is down, or it would
// abort every attempt.
func (s *State) removalOf(blocking map[string]string) (node string, removal uint64) {
	for c := range s.pending() {
		for _, id := range c.Batch.Removals() {
			if n, _ := s.Ring.Node(id); blocking[id] != "" && (!n.Up || c.ID > s.Active.Newest && n.State != ring.Leaving) {
				return id, c.ID
			}
		}
	}
	return "", 0
}

// progress tells when a phase last came closer to its end. Counts that start
// over after a restart or a retry are no progress until they pass the old mark.
type progress struct {
	entered uint64
	fewest  int
	counts  map[string]uint64
	at      time.Time
}

func (p *progress) last(s *State, b *barrier, now time.Time) time.Time {
	if p.entered != s.Active.Entered {
		*p = progress{entered: s.Active.Entered, fewest: len(b.why), counts: map[string]uint64{}, at: now}
	}
	if len(b.why) < p.fewest {
		p.fewest, p.at = len(b.why), now
	}
	for id := range b.why {
		// A count from before the node took this phase up belongs to another.
		report := s.Leases[id].Report
		if report.Progress > p.counts[id] && (s.Ring.Phase() == ring.Announce || report.Ack >= p.entered) {
			p.counts[id], p.at = report.Progress, now
		}
	}
	return p.at
}
