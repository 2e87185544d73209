package transition

import (
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
)

// An eviction removes a member that is not stateless, once it has been down for evict_after.
// It is held back wherever the ring would be no better off, or much would be copied.

const whyCordonedStays = "a cordoned node is never evicted: uncordon it, or use leave"

// judgeEvictions sorts the members whose time is up into those that may be evicted,
// and those that may not.
func (m *Machine) judgeEvictions(s *State, down []string, held *holds) (ready []string) {
	evictAfter := time.Duration(s.Ring.Settings().EvictAfter)
	if evictAfter <= 0 {
		return nil
	}
	dead := filter(down, func(id string) bool { return !s.isStateless(id) && !s.holdsLease(id) })
	if len(dead) == 0 {
		return nil
	}
	removers := s.removers()
	fleet := m.upkeep.losses.survey(s, dead, removers)
	slowTurn := m.nextSlowEviction(s, dead, removers, fleet)
	for _, id := range dead {
		eviction := removers.automatic[id]
		hasBegun := eviction != nil && (s.Runs(eviction.ID) || s.isHalfDone(eviction.ID))
		isDue := eviction != nil || m.reached(m.downSince(id).Add(evictAfter))
		if removers.decided[id] || hasBegun || !isDue {
			continue
		}
		n, _ := s.Ring.Node(id)
		why := s.whyEvictionHarms(n, fleet)
		if why == "" && id != slowTurn {
			why = s.whyEvictionCopiesTooMuch(n, fleet)
		}
		switch {
		case why != "":
			held.add(why, id)
		case eviction == nil:
			ready = append(ready, id)
		}
	}
	return ready
}

// whyEvictionHarms says how evicting a node would leave the ring no better off, or returns "".
func (s *State) whyEvictionHarms(n ring.Node, fleet *fleet) string {
	replicas := s.Ring.Settings().Replicas
	zoneIsDown := fleet.zones[zoneOf(n)].up == 0
	switch {
	case s.isCordoned(n.ID):
		return whyCordonedStays
	case s.rules().protectsData && !s.canCopyRangesOf(n.ID, map[string]bool{n.ID: true}):
		return "eviction would lose data, since too few other owners are up to copy from: bring a node back, or use leave with force"
	case fleet.all.up < replicas:
		return fmt.Sprintf("eviction would lower the number of copies, since fewer nodes are up than replicas (%d): join another node", replicas)
	case fleet.staying < replicas:
		return fmt.Sprintf("eviction would lower the number of copies, since open changes leave fewer nodes up than replicas (%d): join another node, or abort them", replicas)
	case fleet.hasStateless:
		return "eviction could move data to members that keep none: bring the node back, or use replace or leave"
	case zoneIsDown && fleet.zonesUp < min(replicas, len(fleet.zones)):
		return fmt.Sprintf("eviction would lower the spread over zones, since no node is up in zone %q: bring one back, join one there, or use leave", n.Zone)
	}
	return ""
}

// whyEvictionCopiesTooMuch says why the nodes that are left should not be given more, or returns "".
func (s *State) whyEvictionCopiesTooMuch(n ring.Node, fleet *fleet) string {
	const advice = "so only one is evicted every %s: bring nodes back, join new ones, or use leave"
	// With no more zones than replicas each zone has its own copy, so a node's ranges stay in its zone.
	rangesStayInZone := len(fleet.zones) <= s.Ring.Settings().Replicas
	switch {
	case fleet.all.lostMoreThanOneIn(3):
		return fmt.Sprintf("more than a third of the nodes are down or were just evicted, "+advice, ring.Duration(s.lossWindow()))
	case rangesStayInZone && fleet.zones[zoneOf(n)].lostMoreThanOneIn(2):
		return fmt.Sprintf("more than half of the nodes in zone %q are down or were just evicted, "+advice, n.Zone, ring.Duration(s.lossWindow()))
	}
	return ""
}

// evictsWithoutReceivers reports whether an eviction would take a range's owner away and give it
// no other. One that is half done is not held back, and nodes may have gone down since it began.
func (p *proposal) evictsWithoutReceivers() bool {
	evicts := func(c Change) bool { return c.isAutomatic() && slices.ContainsFunc(c.Batch.Leave, p.from.hasData) }
	getsShort := func(rg ring.Range) bool {
		return rg.Moving && len(rg.Next) < min(len(rg.Owners), p.wanted.settings.Replicas)
	}
	isTakenBack := p.changes[0].reverses
	return !isTakenBack && slices.ContainsFunc(p.changes, evicts) && slices.ContainsFunc(p.ranges, getsShort)
}

// lossWindow is for how long an eviction counts as part of the present outage.
func (s *State) lossWindow() time.Duration {
	const longest = 365 * 24 * time.Hour // so that ten times as much cannot overflow
	return max(time.Hour, 10*min(time.Duration(s.Ring.Settings().EvictAfter), longest))
}

// nextSlowEviction returns the one node that may be evicted although much is lost, or "".
// An outage that has lasted a whole lossWindow is not passing, and must not leave ranges
// short of a copy for ever.
func (m *Machine) nextSlowEviction(s *State, dead []string, removers removers, fleet *fleet) string {
	if evicted := m.upkeep.losses.evicted; len(evicted) > 0 {
		m.WakeBy(evicted[0].at.Add(s.lossWindow()))
		return ""
	}
	candidates := filter(dead, func(id string) bool { return removers.automatic[id] != nil })
	if len(candidates) == 0 {
		candidates = dead
	}
	for _, id := range candidates {
		n, _ := s.Ring.Node(id)
		if !removers.decided[id] && m.reached(m.downSince(id).Add(s.lossWindow())) && s.whyEvictionHarms(n, fleet) == "" {
			return id
		}
	}
	return ""
}

func (m *Machine) downSince(id string) time.Time { return m.countFrom(m.upkeep.losses.downSince[id]) }
