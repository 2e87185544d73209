package transition

import (
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ring/placement"
)

// proposal is the transition that some changes would start from a stable ring.
// Plans and real transitions both come from here, so they cannot differ.
type proposal struct {
	from    *State
	changes []Change
	wanted  *wanted
	force   bool
	layout  []change.Assignment
	// removed are the members whose present disk goes, rebuilt ones included.
	removed, rebuilt map[string]bool

	target placement.Target
	// ranges cover the hash space; those that would move are marked.
	ranges []ring.Range
	atRisk []change.Assignment
	waits  []change.Wait
}

func (s *State) propose(changes []Change) (*proposal, error) {
	p := &proposal{from: s, changes: changes, wanted: wantedOf(s.Ring), removed: map[string]bool{}, rebuilt: map[string]bool{}}
	place := false
	for _, c := range changes {
		b := &c.Batch
		if err := p.wanted.apply(b); err != nil {
			return nil, err
		}
		s.correct(p.wanted.nodes, c.ID)
		p.force, p.layout = b.Force, b.Layout // either comes alone
		for _, id := range b.Removals() {
			_, stays := p.wanted.nodes[id]
			p.rebuilt[id] = stays && s.wiped(id)
			p.removed[id] = !stays || p.rebuilt[id]
		}
		place = place || s.places(b)
	}
	if err := p.wanted.check(); err != nil {
		return nil, err
	}
	if err := p.wanted.checkLayout(p.layout); err != nil {
		return nil, err
	}
	p.bindDisks()
	switch {
	case p.layout != nil:
		p.target.Ranges = layoutRanges(p.layout)
	case place:
		var err error
		if p.target, err = placement.Place(p.request()); err != nil {
			return nil, err
		}
	default:
		p.target = placement.Target{Ranges: s.Ring.Ranges(), Inherited: true}
	}
	p.mark()
	p.target.Ranges = nil // ranges has all that they say
	return p, nil
}

// places reports whether a batch gives placement anything new to go by.
func (s *State) places(b *change.Batch) bool {
	return b.Rebalance || b.Replicas != 0 || b.Rollback != 0 || len(b.Arrivals()) > 0 ||
		slices.ContainsFunc(b.Leave, func(id string) bool { _, member := s.Ring.Node(id); return member }) ||
		slices.ContainsFunc(b.Members(), s.movesBy)
}

// movesBy reports whether what is said of a node can move ranges. nginx hashes
// a server's address, and sends a down server's keys elsewhere.
func (s *State) movesBy(m change.Member) bool {
	return m.Placing() || m.Reachability() && s.Ring.Settings().Placement == ring.Nginx
}

// bindDisks records which disk each new or rebuilt node has.
func (p *proposal) bindDisks() {
	for id, n := range p.wanted.nodes {
		if _, member := p.from.Ring.Node(id); member && !p.rebuilt[id] {
			continue
		}
		n.State = ring.Joining
		if l, ok := p.from.Leases[id]; ok {
			n.Storage, n.Stateless, n.Up = l.Claim.Storage, l.Claim.Stateless, true
		}
		p.wanted.nodes[id] = n
	}
}

func (p *proposal) request() placement.Request {
	s := p.from
	req := placement.Request{Ring: s.Ring, Nodes: p.wanted.sorted(), Replicas: p.wanted.settings.Replicas, Heirs: p.wanted.heirs, Load: s.loadFor(p.changes)}
	req.Stop = s.Stop
	req.Rebalance = slices.ContainsFunc(p.changes, func(c Change) bool { return c.Batch.Rebalance || c.Batch.Rollback != 0 })
	if s.Ring.Settings().Leased() && len(s.down()) > 0 {
		for rg := range s.Ring.All() {
			if !p.mustMove(rg) && !s.survives(rg, p.removed) {
				req.Pinned = req.Pinned.Add(rg.Span)
			}
		}
	}
	return req
}

func (p *proposal) mustMove(rg ring.Range) bool {
	return slices.ContainsFunc(rg.Owners, func(id string) bool { return p.removed[id] })
}

// mark works out which ranges move, and whether they can.
func (p *proposal) mark() {
	leased, blocking := p.wanted.settings.Leased(), map[string]bool{}
	count := 0 // growing a list of two million would take twice its memory
	for range p.from.Ring.Zip(p.target.Ranges) {
		count++
	}
	p.ranges = make([]ring.Range, 0, count)
	for rg, target := range p.from.Ring.Zip(p.target.Ranges) {
		if !slices.Equal(rg.Owners, target.Owners) || leased && p.mustMove(rg) {
			rg.Next, rg.Moving = target.Owners, true
		}
		if rg.Moving && leased && len(rg.Owners) > 0 {
			safe, absent := p.assess(rg)
			switch {
			case safe:
			case !p.mustMove(rg) && p.layout == nil:
				rg.Next, rg.Moving, p.target.Constrained = nil, false, true
			default:
				p.atRisk = append(p.atRisk, change.Assignment{Span: rg.Span, Owners: rg.Owners})
				for _, id := range absent {
					blocking[id] = true
				}
			}
		}
		p.ranges = append(p.ranges, rg)
	}
	for _, id := range p.from.down() {
		if blocking[id] {
			p.waits = append(p.waits, waitFor(id, "is down, and ranges cannot move safely without it: bring it back, remove it, or join another node"))
		}
	}
}

// assess reports whether a range can move without risk to its data, and which
// down nodes it must wait for.
func (p *proposal) assess(rg ring.Range) (safe bool, absent []string) {
	var downNext []string
	for _, id := range rg.Next {
		if !p.wanted.nodes[id].Up {
			if downNext = append(downNext, id); !slices.Contains(rg.Owners, id) {
				absent = append(absent, id) // not even force makes a down node incoming
			}
		}
	}
	var doubt []string
	if len(rg.Next) != len(rg.Owners) && len(rg.Next)-len(downNext) < lease.Majority(len(rg.Next)) {
		doubt = downNext
	}
	if !p.from.survives(rg, p.removed) {
		doubt = append(doubt, rg.Owners...)
	}
	abandoned := len(rg.Next) == 0 && slices.ContainsFunc(rg.Owners, func(id string) bool {
		owner, _ := p.from.Ring.Node(id)
		return !owner.Stateless
	})
	safe = len(absent)+len(doubt) == 0 && !abandoned
	if !p.force {
		absent = append(absent, doubt...)
	}
	return safe, absent
}

// moved returns the fraction of all replicas that would be copied.
func (p *proposal) moved() float64 {
	var copied, total float64
	for _, rg := range p.ranges {
		total += rg.Fraction() * float64(len(rg.Final()))
		for _, id := range rg.Next {
			if len(rg.Owners) > 0 && (p.rebuilt[id] || !slices.Contains(rg.Owners, id)) {
				copied += rg.Fraction()
			}
		}
	}
	if total == 0 {
		return 0
	}
	return copied / total
}
