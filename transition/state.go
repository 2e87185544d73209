// Package transition is the state machine that takes a ring from one epoch to
// the next: which changes run together, when a phase may end, when to abort,
// and whom it waits for. It does no I/O and reads no clock, so it can be
// simulated; the caller stores each Step and shows it the result.
package transition

import (
	"iter"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// State is all that is stored about a ring at one instant. It is never
// modified: whoever changes it makes a copy.
type State struct {
	Ring  *ring.Ring
	Index *lease.Index // of Ring
	Head
	// Open are the changes that have not ended, oldest first.
	Open []Change
	// Leases are by node id. Nodes that are not members may hold one.
	Leases map[string]lease.Lease
	// Departed are the nodes that were members most recently, oldest first.
	Departed []Departure
	// Load is each partition's rate, if the ring is balanced by load and it is known.
	Load []float64
	// Stop is not stored. Once it is closed, placement gives up, and whatever is
	// being worked out from this state is wrong and must be thrown away.
	Stop <-chan struct{}
}

// Head is what the state machine keeps between epochs, apart from the ring.
type Head struct {
	Active *Transition `json:"active,omitempty"`
	// Skewed are the nodes that were down when placement last had to make
	// allowances. When one of them is no longer down, the ring is placed again.
	Skewed []string `json:"skewed,omitempty"`
	// Corrections keep a change that is tried again from undoing newer addresses.
	Corrections []Correction `json:"corrections,omitempty"`
}

// Transition is the one that is running.
type Transition struct {
	Changes []uint64 `json:"changes"`
	// Newest is the newest change that was open when the transition began.
	Newest uint64 `json:"newest"`
	// Began is the announce epoch. Entered and Since are the epoch and the time
	// at which the present phase began; later epochs may have the same phase.
	// The leader keeps Since in step with its own clock.
	Began   uint64      `json:"began"`
	Entered uint64      `json:"entered"`
	Since   time.Time   `json:"since"`
	Took    change.Took `json:"took"`
	Moved   float64     `json:"moved"`
	// Hurried transitions skip a timed ring's overlap.
	Hurried bool `json:"hurried,omitempty"`
	// Skewed becomes the head's when the transition completes.
	Skewed []string `json:"skewed,omitempty"`
}

// Change is a request that has been stored and has not ended.
type Change struct {
	change.Cause
	Batch change.Batch `json:"batch"`
	Asked time.Time    `json:"asked"`
	// ByNode says that whoever asked had only the role node.
	ByNode bool `json:"by_node,omitempty"`
	// Load is set for a change with if_epoch that is placed by load.
	Load *PinnedLoad `json:"load,omitempty"`
	// Abort names who asked for the change to be aborted. It is stored apart.
	Abort string `json:"-"`
}

// Departure remembers a former member, so that it may be told to drop its data.
// A node that the ring has never known is told no such thing.
type Departure struct {
	ID      string `json:"id"`
	Storage string `json:"storage_id,omitempty"`
	// Removed is false for a node whose join was aborted.
	Removed bool `json:"removed,omitempty"`
}

// maxDeparted is how many former members a ring remembers.
const maxDeparted = ring.MaxNodes

// Step is what must be stored, whole or not at all, to move a ring on.
type Step struct {
	// Ring is the new epoch, with its Delta and history Entry. It is nil if the
	// step only ends changes or alters the head.
	Ring  *ring.Ring
	Delta *ring.Delta
	Entry change.Entry
	Head  Head
	Ended []change.Status
	// Departed, unless nil, replaces the state's.
	Departed []Departure
}

// NewState returns the state of a ring with nothing under way.
func NewState(r *ring.Ring) *State { return &State{Ring: r, Index: lease.NewIndex(r)} }

// After returns the state once a step is stored.
func (s *State) After(step *Step) *State {
	next := *s
	next.Head = step.Head
	if step.Ring != nil {
		next.Ring, next.Index = step.Ring, lease.NewIndex(step.Ring)
	}
	if step.Departed != nil {
		next.Departed = step.Departed
	}
	next.Open = slices.DeleteFunc(slices.Clone(s.Open), func(c Change) bool {
		return slices.ContainsFunc(step.Ended, func(ended change.Status) bool { return ended.ID == c.ID })
	})
	return &next
}

// Runs reports whether a change is part of the running transition.
func (s *State) Runs(id uint64) bool {
	if s.Active == nil {
		return false
	}
	_, found := slices.BinarySearch(s.Active.Changes, id)
	return found
}

func (s *State) running() (changes []Change) {
	for i := range s.Open {
		if s.Runs(s.Open[i].ID) {
			changes = append(changes, s.Open[i])
		}
	}
	return changes
}

// pending yields the open changes that do not run. There may be thousands.
func (s *State) pending() iter.Seq[*Change] {
	return func(yield func(*Change) bool) {
		for i := range s.Open {
			if c := &s.Open[i]; !s.Runs(c.ID) && !yield(c) {
				return
			}
		}
	}
}

// serving returns the lease under which a member may serve, if it has one.
func (s *State) serving(id string) (lease.Lease, bool) {
	l, held := s.Leases[id]
	_, member := l.Claim.Member(s.Ring, id)
	return l, held && member
}

// wiped reports whether a member holds a lease for another disk than its own.
func (s *State) wiped(id string) bool {
	l, held := s.Leases[id]
	member, ok := s.Ring.Node(id)
	return held && ok && !l.Claim.Matches(member)
}

func (s *State) down() (ids []string) {
	for _, n := range s.Ring.Nodes() {
		if !n.Up {
			ids = append(ids, n.ID)
		}
	}
	return ids
}

func setOf(ids []string) map[string]bool {
	set := make(map[string]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}
