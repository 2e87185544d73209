package transition

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// barrier is what the nodes must still do before the present phase may end.
type barrier struct {
	s *State
	// awaited says, for each node that holds the phase up, what it has yet to do.
	awaited map[string]string
	// lost are down nodes without whose copies the transition cannot complete.
	lost map[string]bool
	// givenUp are the spans in which each node is not waited for once it is down.
	givenUp map[string]ring.Spans
	// participants is a cache, which spares a million ranges a search for each owner.
	participants map[string]*participant
}

// participant is a member, with what it has reported of the present phase under
// the lease that it holds now.
type participant struct {
	ring.Node
	serving, acknowledged, copied, blocked bool
}

func (s *State) barrier() *barrier { return s.barrierWithout(nil) }

// barrierWithout returns the barrier as it would be if some nodes held no lease.
func (s *State) barrierWithout(ids []string) *barrier {
	b := &barrier{
		s:            s,
		awaited:      map[string]string{},
		lost:         map[string]bool{},
		givenUp:      s.givenUp(),
		participants: map[string]*participant{},
	}
	for _, id := range ids {
		b.participant(id).serving = false
	}
	for _, rg := range s.Index.Moving() {
		if s.Ring.Phase() != ring.Transfer {
			b.awaitOldOwners(rg)
		}
		if s.Ring.Phase() != ring.Cutover {
			b.awaitNewOwners(rg)
		}
	}
	return b
}

// givenUp returns the nodes that an open removal does not want waited for once they
// are down. For a node with data that holds where force accepts the loss, and for a
// stateless one everywhere.
func (s *State) givenUp() map[string]ring.Spans {
	spans := s.acceptedLosses()
	for id := range s.openRemovals() {
		if n, _ := s.Ring.Node(id); n.Stateless {
			spans[id] = ring.Spans{ring.Everything}
		}
	}
	return spans
}

func (b *barrier) participant(id string) *participant {
	p := b.participants[id]
	if p == nil {
		n, _ := b.s.Ring.Node(id)
		l, serving := b.s.serving(id)
		p = &participant{
			Node:         n,
			serving:      serving,
			acknowledged: l.Report.Ack >= b.s.Active.Entered,
			copied:       l.Report.Copied >= b.s.Active.Entered,
			blocked:      l.Report.Blocked >= b.s.Active.Entered,
		}
		b.participants[id] = p
	}
	return p
}

// awaitOldOwners waits for every old owner that holds a lease. Those must also be
// enough to include one of any majority, since the others may only be cut off, and
// still serve by the old rules.
func (b *barrier) awaitOldOwners(rg ring.Range) {
	r := b.s.Ring
	serving := 0
	var absent []string
	for _, id := range rg.Owners {
		owner := b.participant(id)
		if !lease.Holds(owner.Node, rg) {
			continue
		}
		if !owner.serving {
			absent = append(absent, id)
			continue
		}
		serving++
		if !owner.acknowledged && b.awaited[id] == "" {
			b.awaited[id] = "has not acknowledged " + string(r.Phase())
		}
	}
	if len(absent) == 0 || serving >= lease.Need(r, rg) {
		return
	}
	if r.Phase() == ring.Cutover && b.mayEndCutoverWithout(absent, rg) {
		return
	}
	for _, id := range absent {
		b.awaited[id] = "is down, and too few of the old owners are up to go on without it: bring it back, or remove it with force"
	}
}

// mayEndCutoverWithout reports whether a range may leave cutover, although too few
// of its old owners are there to acknowledge it.
func (b *barrier) mayEndCutoverWithout(absent []string, rg ring.Range) bool {
	// An owner that has stopped serving cannot start again by the old rules. The state
	// is a prefix of etcd's history that includes the cutover commit, so a lease
	// that is granted later starts from cutover.
	if b.s.rules().servingEndsWithLease {
		return true
	}
	return slices.ContainsFunc(absent, func(id string) bool { return b.givenUp[id].Covers(rg.Span) })
}

// awaitNewOwners waits for the incoming nodes to clear, and then for the copies.
// Where all new owners copy, a majority of them that includes the incoming
// ones is enough: every later read meets it.
func (b *barrier) awaitNewOwners(rg ring.Range) {
	r := b.s.Ring
	var (
		able    int      // new owners that have the data, or can get it
		waived  int      // new owners that should copy, but that the transition began without
		absent  []string // other new owners that should copy, and hold no lease
		copying bool
	)
	for _, id := range rg.Next {
		owner := b.participant(id)
		role := lease.RoleOf(r, owner.Node, rg)
		switch {
		case owner.serving:
			able++
			if r.Phase() == ring.Announce && role.Incoming && !owner.acknowledged {
				b.awaited[id] = "has not cleared its incoming ranges and acknowledged announce"
			}
			if r.Phase() == ring.Transfer && role.Copies && !owner.copied {
				b.awaited[id] = "has not finished copying"
				copying = true
			}
		case role.Incoming:
			b.awaitLease(owner.Node)
		case !role.Copies:
			able++
		case owner.Waived:
			waived++
		default:
			absent = append(absent, id)
		}
	}
	// Force does without the nodes that were down at the start, but those are no
	// stand-ins for a node that goes down later.
	needed := min(lease.Majority(len(rg.Next)), len(rg.Next)-waived)
	if able < needed {
		for _, id := range absent {
			b.awaitLease(b.participant(id).Node)
		}
	}
	if copying {
		b.awaitSources(rg)
	}
}

// awaitLease waits for a node that must copy and has no lease. It counts as lost only
// once it is published as down, which does not happen while the coordinator's own
// absence may be the cause.
func (b *barrier) awaitLease(n ring.Node) {
	b.awaited[n.ID] = "holds no lease"
	if !n.Up {
		b.lost[n.ID] = true
	}
}

// awaitSources names the down nodes without which a copy cannot be made.
func (b *barrier) awaitSources(rg ring.Range) {
	var down []string
	sources := 0
	for _, id := range rg.Owners {
		owner := b.participant(id)
		if !owner.Up {
			down = append(down, id)
		} else if lease.Holds(owner.Node, rg) {
			sources++
		}
	}
	if len(down) > 0 && sources < lease.Need(b.s.Ring, rg) {
		for _, id := range down {
			b.awaited[id] = "is down, and too few other owners are up to copy from: bring it back, or remove it with force"
		}
	}
}

// nodes returns the awaited nodes, sorted.
func (b *barrier) nodes() []string { return slices.Sorted(maps.Keys(b.awaited)) }

// notNeededByANewAttempt returns the down nodes that hold the phase up only because
// they were up when the transition began. A new attempt would go on without them.
func (b *barrier) notNeededByANewAttempt() []string {
	return filter(b.nodes(), func(id string) bool {
		n, _ := b.s.Ring.Node(id)
		_, givenUp := b.givenUp[id]
		wentDownMidway := !n.Up && !n.Waived
		return wentDownMidway && (givenUp || b.s.dispensable(n, nil))
	})
}

// waits says what each awaited node has yet to do, and what it has reported of that.
// Stalled sources come first, since they are the cause and long lists are cut short.
func (b *barrier) waits() []change.Wait {
	waits := b.stalledSources()
	for _, id := range b.nodes() {
		l := b.s.Leases[id]
		why := b.awaited[id] + b.progressText(l.Report)
		if l.Report.Error != "" {
			why += ": " + l.Report.Error
		}
		if l.Lapsed {
			why += fmt.Sprintf("; etcd has dropped its lease, which ends within %s unless the node renews it", l.TTL)
		}
		waits = append(waits, waitFor(id, why))
	}
	return waits
}

// stalledSources names the members that the awaited nodes get no data from.
func (b *barrier) stalledSources() (waits []change.Wait) {
	if b.s.Ring.Phase() != ring.Transfer {
		return nil
	}
	copiers := map[string][]string{} // by source
	for _, id := range b.nodes() {
		source := b.s.Leases[id].Report.Stalled
		_, isMember := b.s.Ring.Node(source)
		if isMember && b.participant(id).acknowledged {
			copiers[source] = append(copiers[source], id)
		}
	}
	for _, source := range slices.Sorted(maps.Keys(copiers)) {
		waits = append(waits, waitFor(source, "has stalled: it sends no data to node "+change.Some(copiers[source])))
	}
	return waits
}

func (b *barrier) progressText(report lease.Report) string {
	ofAnEarlierPhase := report.Ack != 0 && report.Ack < b.s.Active.Entered
	switch {
	case ofAnEarlierPhase:
		return ""
	case report.Total > 0:
		return fmt.Sprintf(" (%.0f%% done)", math.Floor(100*min(float64(report.Progress)/float64(report.Total), 1)))
	case report.Bytes > 0:
		return " (" + humanize.Bytes(report.Bytes) + " so far)"
	}
	return ""
}
