package transition

import (
	"iter"
	"slices"
	"sort"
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
	// Open are the changes that have not ended, oldest first. Those that are part
	// of the Active transition are running, and the others are pending.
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
	// inOneWave is for a forecast, and has each wave take all that is left.
	inOneWave bool
	// openIndex may be nil, or belong to an Open that has been replaced.
	openIndex *openIndex
}

// Head is what the state machine keeps between epochs, apart from the ring.
type Head struct {
	Active *Transition `json:"active,omitempty"`
	// DownWhenPlaced are the nodes that kept the last placement from being even,
	// because they were down. When one is no longer down, the ring is placed again.
	DownWhenPlaced []string `json:"skewed,omitempty"`
	// Corrections keep a change that is tried again from undoing newer addresses.
	Corrections []Correction `json:"corrections,omitempty"`
	// Begun has the open changes that have had a wave, sorted by id.
	Begun  []Begun `json:"begun,omitempty"`
	Target *Target `json:"target,omitempty"`
	// Before has the owners that finished waves have replaced, for taking them back. It is
	// dropped once another change is done, which those owners take no account of.
	Before  ring.Ranges `json:"before,omitempty"`
	LeftOut []LeftOut   `json:"left_out,omitempty"`
	// CopiesTakeLong says that the last change had much to copy, so the next starts with a small wave.
	CopiesTakeLong bool `json:"copies_take_long,omitempty"`
	// Cordons are those of the changes that are done. CordonsInForce has the others too.
	Cordons Cordons `json:"cordons,omitempty"`
	// MarkedByCheck are the members of a timed ring that were last marked down by a health
	// check, sorted. A check may bring up only these.
	MarkedByCheck []string `json:"marked_by_check,omitempty"`
	// Failures say on which nodes a span could not be acquired.
	Failures Failures `json:"failures,omitempty"`
	// Silent are the members that failovers avoid for a while.
	Silent []Silent `json:"silent,omitempty"`
	// HeldBack says which down members the leader does not fail over or evict, and why.
	HeldBack []change.HeldBack `json:"held_back,omitempty"`
	// Paced is carried forward by every step. Pace reads it.
	Paced PaceRecord `json:"pace,omitzero"`
}

// Transition is the record of the transition that is running, which is one wave of its changes.
type Transition struct {
	// Changes are the ids of the changes that it carries out, sorted.
	Changes []uint64 `json:"changes"`
	// Newest is the newest change that was open when the transition began.
	Newest uint64 `json:"newest"`
	// Began is the announce epoch.
	Began uint64 `json:"began"`
	// Entered is the epoch at which the present phase began. Later epochs may have
	// the same phase.
	Entered uint64 `json:"entered"`
	// Since is when the present phase began. The leader keeps it in step with its own clock.
	Since time.Time   `json:"since"`
	Took  change.Took `json:"took"`
	// Moved is the fraction of all replicas that the transition copies.
	Moved float64 `json:"moved"`
	// Bytes is how much the nodes have copied, once transfer has ended.
	Bytes uint64 `json:"bytes,omitempty"`
	// Wave counts from 1, and is zero if the changes take only this one. More says that others follow.
	Wave int  `json:"wave,omitempty"`
	More bool `json:"more,omitempty"`
	// Trial says that nothing was known of how long it would take.
	Trial bool `json:"trial,omitempty"`
	// SkipsOverlap makes a timed ring's phases end at once.
	SkipsOverlap bool `json:"hurried,omitempty"`
	// DownWhenPlaced becomes the head's with the last wave.
	DownWhenPlaced []string `json:"skewed,omitempty"`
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

	// These are set only in what is left of a change that is half done. reverses says that the
	// batch takes it back, and heirs has its replacements, which the batch has as leaves and joins.
	reverses bool
	heirs    map[string]string
}

// NewState returns the state of a ring with nothing under way.
func NewState(r *ring.Ring) *State { return &State{Ring: r, Index: lease.NewIndex(r)} }

// After returns the state once a step is stored.
func (s *State) After(step *Step) *State {
	next := *s
	next.Head = step.Head
	if step.Ring != nil {
		next.Ring = step.Ring
		next.Index = lease.NewIndex(step.Ring)
	}
	if step.Departed != nil {
		next.Departed = step.Departed
	}
	next.Open = slices.DeleteFunc(slices.Clone(s.Open), func(c Change) bool { return step.ends(c.ID) })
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

// Abortable reports whether an open change can still be undone. That ends with the cutover of its last wave.
func (s *State) Abortable(id uint64) bool {
	return !s.Runs(id) || s.Ring.Phase() != ring.Cutover || s.Active.More || s.isTakenBack(id)
}

// beingAborted reports whether a change is still open, but its batch will not be carried
// out: it is being taken back, or somebody asked in time for it to be aborted.
func (s *State) beingAborted(c *Change) bool {
	return !c.reverses && (s.isTakenBack(c.ID) || c.Abort != "" && s.Abortable(c.ID))
}

func (s *State) running() (changes []Change) {
	if s.Active == nil {
		return nil
	}
	for _, id := range s.Active.Changes {
		if at, isOpen := s.FindOpen(id); isOpen {
			changes = append(changes, *s.restOf(&s.Open[at]))
		}
	}
	return changes
}

// FindOpen returns where a change is in Open, or where it would be.
func (s *State) FindOpen(id uint64) (at int, isOpen bool) {
	at = sort.Search(len(s.Open), func(i int) bool { return s.Open[i].ID >= id })
	return at, at < len(s.Open) && s.Open[at].ID == id
}

// pending yields the open changes that do not run. There may be thousands.
func (s *State) pending() iter.Seq[*Change] {
	return func(yield func(*Change) bool) {
		for c := range s.changes() {
			if !s.Runs(c.ID) && !yield(c) {
				return
			}
		}
	}
}

// isPending reports whether a change is open and does not run.
func (s *State) isPending(id uint64) bool {
	return !s.Runs(id) && slices.ContainsFunc(s.Open, func(c Change) bool { return c.ID == id })
}

// openChange returns what is left of the change with an id, which must be open.
func (s *State) openChange(id uint64) Change {
	return *s.restOf(&s.Open[slices.IndexFunc(s.Open, func(c Change) bool { return c.ID == id })])
}
