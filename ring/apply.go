package ring

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
)

func (r *Ring) apply(d *Delta) (*Ring, error) {
	if d.Prev != r.epoch || d.Epoch <= r.epoch {
		return nil, fmt.Errorf("it follows epoch %d, not %d", d.Prev, r.epoch)
	}
	next := &Ring{
		index: r.index, name: r.name, uid: r.uid, settings: r.settings, members: r.members, numbered: r.numbered,
		epoch: d.Epoch, time: d.Time.UTC(), phase: d.Phase, held: d.Held,
	}
	if err := next.applyHeader(d); err != nil {
		return nil, err
	}
	stale, err := next.applyNodes(d)
	if err != nil {
		return nil, err
	}
	if len(d.Ranges) > 0 || stale != 0 || next.phase != r.phase {
		if err := next.applyRanges(d.Ranges, stale); err != nil {
			return nil, err
		}
	}
	next.checksum = next.sumAll()
	return next, nil
}

func (r *Ring) applyHeader(d *Delta) error {
	if err := oneOf("phase", d.Phase, Announce, Transfer, Cutover, Stable); err != nil {
		return err
	}
	if d.Prev == 0 {
		if d.UID == "" || d.Settings == nil {
			return errors.New("a snapshot needs a uid and settings")
		}
		if err := errors.Join(CheckName(d.Name), CheckText("uid", d.UID, MaxText)); err != nil {
			return err
		}
		r.name, r.uid = d.Name, d.UID
	}
	if d.Settings != nil {
		if err := d.Settings.Validate(); err != nil {
			return err
		}
		r.settings = *d.Settings
	}
	r.plain = r.settings.Hash == XXH64 && r.settings.HashTag == ""
	return nil
}

// applyNodes returns the mask of the nodes that left or changed address:
// groups that name them cannot be carried over.
func (r *Ring) applyNodes(d *Delta) (stale uint64, err error) {
	if len(d.Nodes) == 0 && len(d.Gone) == 0 {
		return 0, nil
	}
	if len(d.Nodes) > MaxNodes {
		return 0, errTooManyNodes
	}
	r.members = append(make([]member, 0, len(r.members)+len(d.Nodes)), r.members...)
	r.numbered = append(make([]Owner, 0, len(r.numbered)+len(d.Nodes)+1), r.numbered...)
	var added []member
	free := 0
	for _, n := range d.Nodes {
		if err := n.Validate(); err != nil {
			return 0, err
		}
		switch m := r.member(n.ID); {
		case m == nil:
			for free++; free < len(r.numbered) && r.numbered[free].ID != ""; {
				free++
			}
			r.numbered = r.numbered[:max(len(r.numbered), free+1)]
			r.numbered[free] = Owner{n.ID, n.Addr}
			added = append(added, newMember(n, uint16(free)))
		case m.Addr == n.Addr:
			m.Node, m.sum = n, sumNode(&n)
		default:
			*m = newMember(n, m.alone.number)
			r.numbered[m.alone.number] = m.alone.first
			stale |= m.alone.mask
		}
	}
	for _, id := range d.Gone {
		if m := r.member(id); m != nil && m.alone != nil {
			stale |= m.alone.mask
			r.numbered[m.alone.number], m.alone = Owner{}, nil
		}
	}
	if len(d.Gone) > 0 {
		r.members = slices.DeleteFunc(r.members, func(m member) bool { return m.alone == nil })
	}
	return stale, r.insert(added)
}

var errTooManyNodes = fmt.Errorf("a ring may have at most %d nodes", MaxNodes)

// insert merges new members in from the back, so that each moves once.
func (r *Ring) insert(added []member) error {
	slices.SortFunc(added, func(a, b member) int { return cmp.Compare(a.ID, b.ID) })
	old := len(r.members) - 1
	r.members = append(r.members, added...)
	if len(r.members) > MaxNodes {
		return errTooManyNodes
	}
	for i := len(added) - 1; i >= 0; i-- {
		if i > 0 && added[i].ID == added[i-1].ID {
			return fmt.Errorf("node %q is listed twice", added[i].ID)
		}
		for ; old >= 0 && r.members[old].ID > added[i].ID; old-- {
			r.members[old+i+1] = r.members[old]
		}
		r.members[old+i+1] = added[i]
	}
	return nil
}

// splice builds an epoch's entries from the last epoch's and a delta's.
type splice struct {
	groups
	old   index
	stale uint64
	out   []entry
}

func (r *Ring) applyRanges(ranges []Range, stale uint64) error {
	s := splice{
		groups: groups{r, make(map[uint64]*group, min(len(ranges), 256))}, old: r.index, stale: stale,
		out: make([]entry, 0, len(r.entries)+len(ranges)+min(len(ranges), len(r.entries))),
	}
	from, covered := uint64(0), false
	for _, rg := range ranges {
		switch {
		case covered || rg.First < from || rg.Last < rg.First:
			return errors.New("ranges are out of order")
		case rg.Version > r.epoch || len(rg.Owners) > MaxReplicas || len(rg.Next) > MaxReplicas || len(rg.Next) > 0 && !rg.Moving:
			return fmt.Errorf("the range at %d is malformed", rg.First)
		case rg.Moving && r.phase == Stable:
			return errors.New("a range moves in a stable epoch")
		}
		if rg.First > from {
			if err := s.keep(from, rg.First-1); err != nil {
				return err
			}
		}
		g, err := s.of(rg)
		if err != nil {
			return err
		}
		s.add(entry{rg.Last, rg.Version, g})
		from, covered = rg.Last+1, rg.Last == math.MaxUint64
	}
	if !covered {
		if err := s.keep(from, math.MaxUint64); err != nil {
			return err
		}
	}
	if len(s.out) > MaxRanges {
		return fmt.Errorf("a ring may have at most %d ranges", MaxRanges)
	}
	r.index = newIndex(s.out)
	return nil
}

// keep carries the old entries from first to last over.
func (s *splice) keep(first, last uint64) error {
	if len(s.old.entries) == 0 {
		return fmt.Errorf("no range covers hash %d", first)
	}
	from, to := s.old.position(first), s.old.position(last)
	for i := from; i <= to; i++ {
		e := s.old.entries[i]
		if e.group.move != nil && e.group.move.phase != s.ring.phase {
			return errors.New("the phase changed without touching a moving range")
		}
		if e.group.mask&s.stale != 0 {
			var err error
			if e.group, err = s.of(s.old.rangeAt(i)); err != nil {
				return err
			}
		}
		e.last = min(e.last, last)
		s.add(e)
		// Old neighbours are not alike, so those that need no care go in one copy.
		run := i + 1
		for run < to && s.old.entries[run].group.move == nil && s.old.entries[run].group.mask&s.stale == 0 {
			run++
		}
		s.out, i = append(s.out, s.old.entries[i+1:run]...), run-1
	}
	return nil
}

// add joins neighbours that are alike, so that a ring has one form and one
// checksum however it was reached.
func (s *splice) add(e entry) {
	if n := len(s.out) - 1; n >= 0 && s.out[n].version == e.version && s.out[n].group.equal(e.group) {
		s.out[n].last = e.last
		return
	}
	s.out = append(s.out, e)
}
