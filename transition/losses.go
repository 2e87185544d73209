package transition

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
)

// zone tells zones apart. As in placement, a node without a zone is one of its own.
type zone struct{ name, onlyNode string }

func zoneOf(n ring.Node) zone {
	if n.Zone == "" {
		return zone{onlyNode: n.ID}
	}
	return zone{name: n.Zone}
}

// losses is what a leader has seen of members that went down, were evicted, or joined.
type losses struct {
	last      *ring.Ring
	downSince map[string]time.Time // by member
	joined    map[string]time.Time // by member, for those that it has seen join
	// evicted are the evictions of the last lossWindow, oldest first.
	evicted []eviction
	// evicting are the nodes that automatic changes removed, as of the last look.
	evicting map[string]*Change
}

type eviction struct {
	id            string
	zone          zone
	downSince, at time.Time
}

func (l *losses) observe(s *State, now time.Time) {
	l.evicted = filter(l.evicted, func(e eviction) bool { return now.Sub(e.at) < s.lossWindow() })
	if l.last != s.Ring {
		l.noteEvictions(s, now)
		l.noteMembers(s, now)
		l.forgetReturned(s)
		l.last = s.Ring
	}
	l.evicting = s.removers().automatic
}

func (l *losses) noteEvictions(s *State, now time.Time) {
	for id, since := range l.downSince {
		n, _ := l.last.Node(id)
		if l.evicting[id] != nil && !n.Stateless && !s.isMember(id) {
			l.evicted = append(l.evicted, eviction{id: id, zone: zoneOf(n), downSince: since, at: now})
		}
	}
}

func (l *losses) noteMembers(s *State, now time.Time) {
	downSince, joined := map[string]time.Time{}, map[string]time.Time{}
	for _, n := range s.Ring.Nodes() {
		if !n.Up {
			downSince[n.ID] = cmp.Or(l.downSince[n.ID], now)
		}
		if l.last == nil {
			continue
		}
		at, seenJoining := l.joined[n.ID]
		_, wasMember := l.last.Node(n.ID)
		switch {
		case seenJoining:
			joined[n.ID] = at
		case !wasMember:
			joined[n.ID] = now
		}
	}
	l.downSince, l.joined = downSince, joined
}

// forgetReturned takes a node that has rejoined for one that was never evicted.
func (l *losses) forgetReturned(s *State) {
	for _, e := range l.evicted {
		delete(l.joined, e.id)
	}
	l.evicted = filter(l.evicted, func(e eviction) bool { return !s.isMember(e.id) })
}

// fleet counts a ring's nodes, in all and by zone.
type fleet struct {
	all     tally
	zones   map[zone]tally
	zonesUp int
	// staying are those of the members that are up which no open change removes.
	staying      int
	hasStateless bool
}

// tally counts what an outage has done to a group of nodes.
type tally struct {
	// up are the members that could be given ranges, and stand-ins those of them that
	// have joined since the outage began.
	up, standIns int
	// lost are the members that are down, and those that were evicted lately.
	lost int
}

// lostMoreThanOneIn compares the group with what it was before the outage. Each node that
// has joined since makes up for a lost one, so a rollout to new ids is no loss. Nor is a single node.
func (t tally) lostMoreThanOneIn(n int) bool {
	missing := t.lost - t.standIns
	return missing > 1 && n*missing > t.up+missing
}

// survey counts the fleet. dead are the members that evict_after applies to.
func (l *losses) survey(s *State, dead []string, removers removers) *fleet {
	f := &fleet{zones: map[zone]tally{}, hasStateless: s.hasStatelessMember()}
	add := func(z zone, more tally) {
		f.all = f.all.plus(more)
		f.zones[z] = f.zones[z].plus(more)
	}
	var starts []time.Time
	for _, id := range dead {
		n, _ := s.Ring.Node(id)
		add(zoneOf(n), tally{lost: 1})
		starts = append(starts, l.downSince[id])
	}
	for _, e := range l.evicted {
		starts = append(starts, e.downSince)
	}
	began := slices.MinFunc(starts, time.Time.Compare)
	for _, n := range s.Ring.Nodes() {
		isBackTooLate := n.Up && !n.Stateless && l.evicting[n.ID] != nil
		if isBackTooLate {
			add(zoneOf(n), tally{lost: 1})
		}
		if isBackTooLate || !n.Up || n.State != ring.Active {
			continue
		}
		if f.zones[zoneOf(n)].up == 0 {
			f.zonesUp++
		}
		add(zoneOf(n), tally{up: 1})
		if !removers.remove(n.ID) {
			f.staying++
		}
		if l.joined[n.ID].After(began) {
			add(zoneOf(n), tally{standIns: 1})
		}
	}
	for _, e := range l.evicted {
		f.all.lost++
		// A zone that has no member left is no zone of the ring.
		if t, exists := f.zones[e.zone]; exists {
			f.zones[e.zone] = t.plus(tally{lost: 1})
		}
	}
	return f
}

func (t tally) plus(other tally) tally {
	return tally{up: t.up + other.up, standIns: t.standIns + other.standIns, lost: t.lost + other.lost}
}
