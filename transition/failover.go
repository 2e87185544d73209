package transition

import (
	"maps"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// A failover is the leave of stateless members that are down. It is a transition like
// any other, so the next owners clear their leftovers and get higher fences. It has
// nothing to copy, so there is no limit on how many nodes it removes.

const (
	reasonDown     = "failover: the node keeps no data, and its lease has ended"
	reasonFlapping = "failover: the node keeps no data, and loses its lease again and again"

	// failoverRetry spaces out a failover that is refused or fails, while the ring stays as it is.
	failoverRetry = time.Second

	// A node that is restarted at once has its next lease before it can be failed over.
	// That saves two moves, but its keys go unserved for a lease after each crash. So it
	// is failed over anyway once it has lost flapLosses leases within flapLeases times lease_ttl.
	flapLosses = 3
	flapLeases = 24
)

// isFailover reports whether a batch only removes stateless members that are down, whoever asked for it.
func (s *State) isFailover(b *change.Batch) bool {
	members := filter(b.Leave, s.isMember)
	return onlyLeaves(*b) && len(members) > 0 && countFunc(members, s.isDownAndStateless) == len(members)
}

func (s *State) isDownAndStateless(id string) bool {
	n, _ := s.Ring.Node(id)
	return n.Stateless && !n.Up
}

// openFailovers returns the nodes that open failovers remove.
func (s *State) openFailovers() map[string]bool {
	ids := map[string]bool{}
	for i := range s.Open {
		c := &s.Open[i]
		if !s.beingAborted(c) && s.isFailover(&c.Batch) {
			maps.Copy(ids, setOf(c.Batch.Leave))
		}
	}
	return ids
}

// overtakers returns the nodes for which a batch is the first failover. It is stored even
// if an open change removes them too, since that one may wait for a node that never starts.
func (s *State) overtakers(b *change.Batch) map[string]bool {
	if !s.isFailover(b) {
		return nil
	}
	underWay := s.openFailovers()
	return setOf(filter(b.Leave, func(id string) bool { return s.isMember(id) && !underWay[id] }))
}

// hasHeir reports whether any member but the given ones could take over ranges now.
func (s *State) hasHeir(leaving []string) bool {
	leaves := setOf(leaving)
	return s.countServing(func(id string) bool {
		n, _ := s.Ring.Node(id)
		return leaves[id] || n.State == ring.Joining
	}) > 0
}

// judgeFailovers sorts the stateless members that are down into those that can be failed
// over, and those that cannot.
func (s *State) judgeFailovers(down []string, held *holds) (ready []string) {
	underWay := s.openFailovers()
	// The replacement of a node that is down goes as fast, and a failover would make it fail.
	for _, c := range s.running() {
		if s.isRepair(&c.Batch) {
			maps.Copy(underWay, setOf(c.Batch.Removals()))
		}
	}
	dead := filter(down, func(id string) bool { return s.isStateless(id) && !s.holdsLease(id) && !underWay[id] })
	if len(dead) > 0 && !s.hasHeir(dead) {
		held.add("no member is up to take the ranges over: start a node", dead...)
		return nil
	}
	// Keeping one node back can strand another that shares a range with it.
	for {
		removed := setOf(dead)
		stranded := setOf(filter(dead, func(id string) bool { return !s.canCopyRangesOf(id, removed) }))
		if len(stranded) == 0 {
			return dead
		}
		held.add("failover would lose data, since other owners of the same ranges keep data and are down: bring those back", slices.Sorted(maps.Keys(stranded))...)
		dead = filter(dead, func(id string) bool { return !stranded[id] })
	}
}

// canCopyRangesOf reports whether each of a node's ranges has enough owners up to move safely.
func (s *State) canCopyRangesOf(id string, removed map[string]bool) bool {
	for rg := range s.Index.Of(id) {
		if !s.enoughOwnersUp(rg, removed) {
			return false
		}
	}
	return true
}

// nextFailover returns the failover to ask for, or nil.
func (m *Machine) nextFailover(s *State) *change.Batch {
	if dead := m.upkeep.toFailOver; len(dead) > 0 {
		last := &m.upkeep.lastFailover
		if last.epoch == s.Ring.Epoch() && !m.reached(last.at.Add(failoverRetry)) {
			return nil
		}
		last.epoch, last.at = s.Ring.Epoch(), m.clock.Now
		return &change.Batch{Leave: dead, Reason: reasonDown}
	}
	for _, id := range m.upkeep.flapping {
		staying := s.countServing(s.removers().remove)
		if s.removers().remove(id) || staying <= s.Ring.Settings().Replicas {
			continue
		}
		leave := &change.Batch{Leave: []string{id}, Reason: reasonFlapping}
		if m.takeTurnToAsk(leave) {
			return leave
		}
	}
	return nil
}

// leaseHistory is the last lease that a stateless member was seen with, and when it
// was lately seen with a new one.
type leaseHistory struct {
	lease    int64
	replaced []time.Time
}

// observeLeases finds the stateless members that flap.
func (m *Machine) observeLeases(s *State) {
	now, ttl := m.clock.Now, time.Duration(s.Ring.Settings().LeaseTTL)
	if m.upkeep.leases == nil {
		m.upkeep.leases = map[string]leaseHistory{}
	}
	maps.DeleteFunc(m.upkeep.leases, func(id string, _ leaseHistory) bool { return !s.isMember(id) })
	// After an outage of the coordinators every node has a new lease, through no fault of its own.
	steady := now.Sub(m.clock.UninterruptedSince) > 2*ttl
	m.upkeep.flapping = nil
	for _, n := range s.Ring.Nodes() {
		if !n.Stateless || !s.isServing(n.ID) {
			continue
		}
		current := s.Leases[n.ID].ID
		history, seen := m.upkeep.leases[n.ID]
		recent := filter(history.replaced, func(at time.Time) bool { return now.Sub(at) < flapLeases*ttl })
		if seen && steady && history.lease != current {
			recent = append(recent, now)
		}
		m.upkeep.leases[n.ID] = leaseHistory{lease: current, replaced: recent}
		if len(recent) >= flapLosses {
			m.upkeep.flapping = append(m.upkeep.flapping, n.ID)
		}
	}
}

// keptOnDisk returns the ranges that some changes must leave where they are. On a ring
// with both kinds of node, the comings and goings of stateless nodes take no range from a
// node that keeps data: with the next crash, that data would be gone. removed are the
// members that the changes remove.
func (s *State) keptOnDisk(changes []Change, removed map[string]bool) (spans ring.Spans) {
	var arrivals []string
	for i := range changes {
		c := &changes[i]
		if !c.isAutomatic() && !s.isReturn(&c.Batch) {
			return nil
		}
		arrivals = append(arrivals, c.Batch.Arrivals()...)
	}
	statelessArrivals := countFunc(arrivals, s.isStateless)
	bringsADisk := statelessArrivals < len(arrivals)
	if bringsADisk || statelessArrivals == 0 && !s.hasStatelessMember() {
		return nil
	}
	for rg := range s.Ring.All() {
		if slices.ContainsFunc(rg.Owners, s.hasData) && !anyIn(rg.Owners, removed) {
			spans = spans.Add(rg.Span)
		}
	}
	return spans
}

func (s *State) hasStatelessMember() bool {
	for _, n := range s.Ring.Nodes() {
		if n.Stateless {
			return true
		}
	}
	return false
}

// isReturn reports whether a batch is only the join of a node that may come back by itself.
func (s *State) isReturn(b *change.Batch) bool {
	otherParts := *b
	otherParts.Join = nil
	if len(b.Join) != 1 || !otherParts.Empty() {
		return false
	}
	d, _ := s.departure(b.Join[0].ID)
	return d.Return != nil
}
