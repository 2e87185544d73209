package transition

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Departure remembers a former member: whether it may come back by itself, and that
// it may be told to drop its data. A node that the ring has never known is told no such thing.
type Departure struct {
	ID        string `json:"id"`
	Storage   string `json:"storage_id,omitempty"`
	Stateless bool   `json:"stateless,omitempty"`
	// NewStorage is the disk that the node ran with, if the ring knew it by another.
	NewStorage string `json:"new_storage_id,omitempty"`
	// Removed is false for a node whose join was aborted.
	Removed bool `json:"removed,omitempty"`
	// Epoch and Time are those of the removal.
	Epoch uint64    `json:"epoch,omitempty"`
	Time  time.Time `json:"time,omitzero"`
	// Return is set if nobody decided that the node should go: it was failed over or
	// evicted, or it handed its ranges over as it stopped.
	Return *Return `json:"return,omitempty"`
	// Had takes the place of Return for such a node while an open change replaces it.
	Had *change.Fields `json:"had,omitempty"`
}

// Every departure rewrites the whole list. Stateless nodes come and go all day, often
// under new ids, so they are forgotten early, and never push out a node with a disk.
const (
	maxDeparted          = ring.MaxNodes
	maxStatelessDeparted = 1000
	maxRememberedTokens  = 100_000
	forgetStatelessAfter = 24 * time.Hour
)

// departure returns what is remembered of a node.
func (s *State) departure(id string) (d Departure, remembered bool) {
	i := slices.IndexFunc(s.Departed, func(d Departure) bool { return d.ID == id })
	if i < 0 {
		return Departure{}, false
	}
	return s.Departed[i], true
}

// isAutomatic reports whether a change comes from the running of the fleet, and is
// nobody's decision about who belongs to the ring.
func (c *Change) isAutomatic() bool { return c.By == Coordinator || c.Batch.Stopping != "" }

// removers says, by node, who the open changes that remove it come from.
type removers struct {
	automatic map[string]*Change
	decided   map[string]bool
}

func (s *State) removers() removers {
	r := removers{automatic: map[string]*Change{}, decided: map[string]bool{}}
	open := s.unusualChanges()
	for i := range open {
		c := &open[i]
		if s.beingAborted(c) {
			continue
		}
		for _, id := range c.Batch.Removals() {
			switch {
			case c.Batch.Rebuilds(id):
			case c.isAutomatic():
				r.automatic[id] = c
			default:
				r.decided[id] = true
			}
		}
	}
	return r
}

// remove reports whether any open change removes a node.
func (r removers) remove(id string) bool { return r.decided[id] || r.automatic[id] != nil }

// departures returns the state's departures as a draft leaves them, or nil if it alters
// none. outcome is how the changes behind the draft end: Done or Aborted. They must still be open.
func (s *State) departures(draft *ring.Delta, outcome change.State) []Departure {
	if !s.rules().protectsData {
		return nil
	}
	removers := s.removers()
	gone := setOf(draft.Gone)
	altered := len(gone) > 0
	earlier := map[string]Departure{}
	list := make([]Departure, 0, len(s.Departed)+len(gone))
	for _, d := range s.Departed {
		if d.Return != nil && removers.decided[d.ID] && !s.isMember(d.ID) {
			if s.isBeingReplaced(d.ID) {
				d.Had = &d.Return.Node
			}
			d.Return, d.Epoch, d.Time = nil, draft.Epoch, draft.Time
			altered = true
		}
		if gone[d.ID] {
			earlier[d.ID] = d
		} else {
			list = append(list, d)
		}
	}
	if !altered {
		return nil
	}
	for _, id := range draft.Gone {
		n, _ := s.Ring.Node(id)
		d := Departure{ID: id, Storage: n.Storage, Stateless: n.Stateless, Removed: true, Epoch: draft.Epoch, Time: draft.Time}
		if s.wiped(id) {
			d.NewStorage = s.Leases[id].Claim.Storage
		}
		before := earlier[id]
		switch {
		case removers.decided[id]:
			d.Removed = outcome == change.Done || before.Removed
			if removers.automatic[id] != nil && s.isBeingReplaced(id) {
				d.Had = new(fieldsOf(n))
			}
		case removers.automatic[id] != nil:
			d.Return = newReturn(n, removers.automatic[id], before.Return, draft.Time)
		case outcome == change.Aborted:
			// An aborted join leaves the node where it stood. If it had come back as a
			// new process or with a new disk, it may ask again as that.
			d.Removed = before.Removed && before.Storage == d.Storage
			d.Epoch = cmp.Or(before.Epoch, d.Epoch)
			d.Return = before.Return
		}
		list = append(list, d)
	}
	return s.forgetOldest(list, draft.Time)
}

// forgetOldest keeps a list of departures within its limits. A node that runs is
// forgotten last, since it would take that as leave to join.
func (s *State) forgetOldest(list []Departure, now time.Time) []Departure {
	kept := make([]Departure, 0, len(list))
	stateless, tokens := 0, 0
	for _, d := range slices.Backward(list) {
		if d.Return != nil {
			tokens += len(d.Return.Node.Tokens)
		}
		if d.Stateless {
			stateless++
		}
		isStale := d.Stateless && (stateless > maxStatelessDeparted || now.Sub(d.Time) > forgetStatelessAfter)
		isTooLarge := d.Return != nil && len(d.Return.Node.Tokens) > 0 && tokens > maxRememberedTokens
		if s.holdsLease(d.ID) || !isStale && !isTooLarge {
			kept = append(kept, d)
		}
	}
	kept = kept[:min(len(kept), maxDeparted)]
	slices.Reverse(kept)
	return kept
}

// keepsOut reports whether a leave adds something, although the node is gone or going
// already: without it, the node could come back by itself.
func (s *State) keepsOut(b *change.Batch, id string, removers removers) bool {
	if b.Stopping != "" || removers.decided[id] {
		return false
	}
	if s.isMember(id) {
		return removers.automatic[id] != nil && s.rules().nodesHoldLeases
	}
	return s.mayComeBack(id)
}

// mayComeBack reports whether a node is a former member that may rejoin by itself.
func (s *State) mayComeBack(id string) bool {
	d, _ := s.departure(id)
	return d.Return != nil && !s.isMember(id)
}

// recordLeaveOfFormerMembers carries out a leave whose nodes are gone already, but could
// come back. It makes an epoch, which tells the processes that run from later ones.
func (s *State) recordLeaveOfFormerMembers(now time.Time) (*Step, error) {
	for c := range s.pending() {
		b := &c.Batch
		if c.isAutomatic() || !onlyLeaves(*b) || s.checkEpoch(b) != nil {
			continue
		}
		if slices.ContainsFunc(b.Leave, s.isMember) || slices.ContainsFunc(b.Leave, s.isExpected) {
			continue
		}
		draft := s.Ring.Draft(now)
		departed := s.departures(draft, change.Done)
		if departed == nil {
			return nil, nil
		}
		step, err := s.epochStep(draft, []Change{*c})
		if err != nil {
			return nil, err
		}
		step.Departed = departed
		step.end([]Change{*c}, change.Done, "")
		return step, nil
	}
	return nil, nil
}
