package ring

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
)

// apply returns the epoch that a delta leads to. It shares with r whatever the
// delta leaves alone, and does not compare checksums.
func (r *Ring) apply(d *Delta) (*Ring, error) {
	if d.Prev != r.epoch || d.Epoch <= r.epoch {
		return nil, fmt.Errorf("it follows epoch %d, not %d", d.Prev, r.epoch)
	}
	next := &Ring{
		index: r.index, name: r.name, uid: r.uid, settings: r.settings, members: r.members, byNumber: r.byNumber,
		epoch: d.Epoch, time: d.Time.UTC(), phase: d.Phase, held: d.Held, partitionKeys: r.partitionKeys,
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
	for i := range next.members {
		if !next.members[i].Up {
			next.numDown++
		}
	}
	next.checksum = next.computeChecksum()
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
		r.partitionKeys = new(partitionKeys)
	}
	r.defaultHash = r.settings.Hash == XXH64 && r.settings.HashTag == ""
	return nil
}

// applyNodes returns the nodeBit of every node that left or changed its address.
// Groups that name such a node are stale, and cannot be carried over.
func (r *Ring) applyNodes(d *Delta) (stale uint64, err error) {
	if len(d.Nodes) == 0 && len(d.Gone) == 0 {
		return 0, nil
	}
	if len(d.Nodes) > MaxNodes {
		return 0, errTooManyNodes
	}
	r.members = append(make([]member, 0, len(r.members)+len(d.Nodes)), r.members...)
	r.byNumber = append(make([]Owner, 0, len(r.byNumber)+len(d.Nodes)+1), r.byNumber...)
	var added []member
	number := 0
	for _, n := range d.Nodes {
		if err := n.Validate(); err != nil {
			return 0, err
		}
		m := r.member(n.ID)
		switch {
		case m == nil:
			number = r.nextFreeNumber(number)
			r.byNumber = r.byNumber[:max(len(r.byNumber), number+1)]
			r.byNumber[number] = Owner{n.ID, n.Addr}
			added = append(added, newMember(n, uint16(number)))
		case m.Addr == n.Addr:
			m.Node, m.sum = n, nodeChecksum(&n)
		default:
			*m = newMember(n, m.soleOwner.number)
			r.byNumber[m.soleOwner.number] = Owner{n.ID, n.Addr}
			stale |= m.soleOwner.mask
		}
	}
	for _, id := range d.Gone {
		if m := r.member(id); m != nil && m.soleOwner != nil {
			stale |= m.soleOwner.mask
			r.byNumber[m.soleOwner.number], m.soleOwner = Owner{}, nil // marks it for deletion below
		}
	}
	if len(d.Gone) > 0 {
		r.members = slices.DeleteFunc(r.members, func(m member) bool { return m.soleOwner == nil })
	}
	return stale, r.insert(added)
}

// nextFreeNumber returns the lowest number above after that no member has.
func (r *Ring) nextFreeNumber(after int) int {
	number := after + 1
	for number < len(r.byNumber) && r.byNumber[number].ID != "" {
		number++
	}
	return number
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

// entryBuilder builds an epoch's entries from the last epoch's and a delta's.
type entryBuilder struct {
	groupCache
	stale uint64 // as applyNodes returns it
	out   []entry
}

func (r *Ring) applyRanges(ranges []Range, stale uint64) error {
	b := entryBuilder{
		groupCache: groupCache{ring: r, old: r.index, bySum: make(map[uint64]*group, min(len(ranges), 256))}, stale: stale,
		out: make([]entry, 0, len(r.entries)+len(ranges)+min(len(ranges), len(r.entries))),
	}
	from, covered := uint64(0), false
	for _, rg := range ranges {
		switch {
		case covered || rg.First < from || rg.Last < rg.First:
			return errors.New("ranges are out of order")
		case rg.Version > r.epoch || !rg.hasValidLists():
			return fmt.Errorf("the range at %d is malformed", rg.First)
		case rg.Moving && r.phase == Stable:
			return errors.New("a range moves in a stable epoch")
		}
		if rg.First > from {
			if err := b.keep(from, rg.First-1); err != nil {
				return err
			}
		}
		g, err := b.groupOf(rg)
		if err != nil {
			return err
		}
		b.add(entry{rg.Last, rg.Version, g})
		from, covered = rg.Last+1, rg.Last == math.MaxUint64
	}
	if !covered {
		if err := b.keep(from, math.MaxUint64); err != nil {
			return err
		}
	}
	if len(b.out) > MaxRanges {
		return fmt.Errorf("a ring may have at most %d ranges", MaxRanges)
	}
	if cap(b.out) > len(b.out)*3/2 {
		b.out = slices.Clone(b.out) // the delta replaced many entries, and the epoch would keep the room for both
	}
	r.index = newIndex(b.out, r.settings.Replicas)
	return nil
}

// hasValidLists reports whether neither list of owners is too long, and only a
// moving range has new owners.
func (rg Range) hasValidLists() bool {
	return len(rg.Owners) <= MaxReplicas && len(rg.Next) <= MaxReplicas && (rg.Moving || len(rg.Next) == 0)
}

// keep carries over the old entries for the hashes from first to last.
func (b *entryBuilder) keep(first, last uint64) error {
	if len(b.old.entries) == 0 {
		return fmt.Errorf("no range covers hash %d", first)
	}
	from, to := b.old.position(first), b.old.position(last)
	for i := from; i <= to; i++ {
		e := b.old.entries[i]
		if e.group.moving != nil && e.group.moving.phase != b.ring.phase {
			return errors.New("the phase changed without touching a moving range")
		}
		if e.group.mask&b.stale != 0 {
			g, err := b.groupOf(b.old.rangeAt(i))
			if err != nil {
				return err
			}
			e.group = g
		}
		e.last = min(e.last, last)
		b.add(e)
		// add would join none of the old entries with the one before it. So those that
		// stay as they are can be copied at once, up to the last, which may be cut.
		end := i + 1
		for end < to && b.staysAsItIs(b.old.entries[end].group) {
			end++
		}
		b.out = append(b.out, b.old.entries[i+1:end]...)
		i = end - 1
	}
	return nil
}

func (b *entryBuilder) staysAsItIs(g *group) bool { return g.moving == nil && g.mask&b.stale == 0 }

// add joins neighbours that have the same version and owners, so that a ring has
// one form and one checksum however it was reached.
func (b *entryBuilder) add(e entry) {
	n := len(b.out) - 1
	if n >= 0 && b.out[n].version == e.version && b.out[n].group.equal(e.group) {
		b.out[n].last = e.last
		return
	}
	b.out = append(b.out, e)
}
