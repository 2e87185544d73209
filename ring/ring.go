// Package ring is one immutable epoch of a ring: its nodes, its ranges and
// their owners, the lookup table, and the delta that leads to the next epoch.
// It does no I/O and never decides who should own what.
//
// A lookup (lookup.go) hashes a key, and finds in the index (index.go) the group
// of owners (group.go) for that hash. Every epoch is made by applying a Delta to
// the one before (apply.go), and is verified by its checksum (checksum.go).
//
// Slices that a Ring hands out are shared with it and must not be modified.
package ring

import (
	"iter"
	"slices"
	"strings"
	"sync"
	"time"
)

// Phase is the step of a transition that an epoch belongs to.
type Phase string

// The phases, in the order in which a transition passes through them.
const (
	Announce Phase = "announce"
	Transfer Phase = "transfer"
	Cutover  Phase = "cutover"
	Stable   Phase = "stable"
)

// Ring is one epoch. It is safe for concurrent use.
type Ring struct {
	index
	// defaultHash says that a key's position is XXH64 of all its bytes.
	defaultHash bool
	// byNumber lists the members by a small number, which the index stores in
	// place of a node. A member keeps its number from epoch to epoch, so that
	// epochs can share groups and indexes. No member has the number 0.
	byNumber []Owner

	name, uid string
	epoch     uint64
	time      time.Time
	phase     Phase
	settings  Settings
	held      uint64
	members   []member // sorted by id
	numDown   int
	checksum  uint64

	sharesOnce sync.Once
	shares     map[string]float64
	// partitionKeys are found when first asked for.
	partitionKeys *partitionKeys
}

// New returns the first epoch of a ring that has no members.
func New(name, uid string, settings Settings, now time.Time) (*Ring, error) {
	return Build(&Delta{
		Name: name, UID: uid, Epoch: 1, Time: now, Phase: Stable, Settings: &settings,
		Ranges: Ranges{{Span: Everything, Version: 1}},
	})
}

// Name returns the ring's name.
func (r *Ring) Name() string { return r.name }

// UID tells this ring apart from any other that has, or had, the same name.
func (r *Ring) UID() string { return r.uid }

// Epoch returns the epoch's number. Numbers rise and are never reused.
func (r *Ring) Epoch() uint64 { return r.epoch }

// Time returns when the epoch was made.
func (r *Ring) Time() time.Time { return r.time }

// Phase returns the phase that the moving ranges are in.
func (r *Ring) Phase() Phase { return r.phase }

// Settings returns the ring's settings.
func (r *Ring) Settings() Settings { return r.settings }

// Held is zero unless the ring was restored from a backup and may be older
// than its nodes' disks. It is then the epoch that the backup held, and
// nothing moves or is dropped.
func (r *Ring) Held() uint64 { return r.held }

// Checksum covers everything that decides a lookup or a node's duties.
func (r *Ring) Checksum() uint64 { return r.checksum }

// NumNodes returns the number of members.
func (r *Ring) NumNodes() int { return len(r.members) }

// NumDown returns the number of members that are not up.
func (r *Ring) NumDown() int { return r.numDown }

// Nodes returns a copy of the members, sorted by id.
func (r *Ring) Nodes() []Node {
	nodes := make([]Node, len(r.members))
	for i := range r.members {
		nodes[i] = r.members[i].Node
	}
	return nodes
}

// Node returns the member with this id.
func (r *Ring) Node(id string) (Node, bool) {
	if m := r.member(id); m != nil {
		return m.Node, true
	}
	return Node{}, false
}

func (r *Ring) member(id string) *member {
	low, high := 0, len(r.members)
	for low < high {
		mid := (low + high) / 2
		switch strings.Compare(r.members[mid].ID, id) {
		case 0:
			return &r.members[mid]
		case -1:
			low = mid + 1
		default:
			high = mid
		}
	}
	return nil
}

// NumRanges returns the number of ranges.
func (r *Ring) NumRanges() int { return len(r.entries) }

// NumMoving counts the ranges that move.
func (r *Ring) NumMoving() (count int) {
	if r.phase == Stable {
		return 0
	}
	for _, e := range r.entries {
		if e.group.moving != nil {
			count++
		}
	}
	return count
}

// All yields the ranges in order. They cover the whole hash space; a ring with
// no members has ranges with no owners.
func (r *Ring) All() iter.Seq[Range] { return r.Within(Everything) }

// Within yields the ranges that overlap s, in order and cut down to it.
func (r *Ring) Within(s Span) iter.Seq[Range] {
	return func(yield func(Range) bool) {
		for i := r.position(s.First); i < len(r.entries); i++ {
			rg := r.rangeAt(i)
			rg.First, rg.Last = max(rg.First, s.First), min(rg.Last, s.Last)
			if !yield(rg) || rg.Last == s.Last {
				return
			}
		}
	}
}

// Ranges returns what All yields.
func (r *Ring) Ranges() []Range {
	return slices.AppendSeq(make([]Range, 0, len(r.entries)), r.All())
}

// RangeOf returns the range that holds a hash.
func (r *Ring) RangeOf(hash uint64) Range { return r.rangeAt(r.position(hash)) }

// Share returns the fraction of the hash space for which a node serves reads.
func (r *Ring) Share(id string) float64 {
	r.sharesOnce.Do(func() {
		r.shares = make(map[string]float64, len(r.members))
		for rg := range r.All() {
			for _, owner := range rg.Readers(r.phase) {
				r.shares[owner] += rg.Fraction()
			}
		}
	})
	return min(r.shares[id], 1)
}
