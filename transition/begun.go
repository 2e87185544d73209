package transition

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Between its waves a change is pending again, and takes its turn like any other. Once
// a wave has finished it is half done: its new nodes are active members, and those that
// it removes are leaving. What is left of it is again a batch, and so is taking it back.
// So the rest of the package treats both as it would a new request.

// Begun is the record of an open change that has had a wave, finished or not.
type Begun struct {
	Change uint64 `json:"change"`
	// Began is the announce epoch of the first wave that counts. Changes that have the same one go on together.
	Began uint64 `json:"began"`
	// Since is when the first wave began.
	Since time.Time `json:"since"`
	// WaveEnded is when the last wave finished.
	WaveEnded time.Time `json:"wave_ended,omitzero"`
	// Newest is the newest change that was open at Began.
	Newest uint64 `json:"newest"`
	// Added are the nodes that the change makes members, and Replicas is the setting before it.
	Added    []string `json:"added,omitempty"`
	Replicas int      `json:"replicas"`

	// Waves, Finished, Bytes and Took add up the waves that have finished. Planned and
	// Finished are fractions of all replicas, and start again when the change is taken back.
	Waves    int         `json:"waves,omitempty"`
	Planned  float64     `json:"planned"`
	Finished float64     `json:"finished,omitempty"`
	Bytes    uint64      `json:"bytes,omitempty"`
	Took     change.Took `json:"took,omitzero"`

	// Lost is how long the transfers lasted that repairs have interrupted since a wave finished.
	Lost ring.Duration `json:"lost,omitempty"`
	// Stalls and Blocks count the waves that were given up for nodes that stalled, and that blocked writes.
	Stalls int `json:"stalls,omitempty"`
	Blocks int `json:"blocks,omitempty"`

	// TakingBack is how the change will end once its finished waves are taken back, or nil.
	TakingBack *Ending `json:"taking_back,omitempty"`
}

// Ending says how a change ends that is not carried out.
type Ending struct {
	State change.State `json:"state"`
	Why   string       `json:"why"`
}

// BegunOf returns a change's record, or nil if it has had no wave.
func (h *Head) BegunOf(id uint64) *Begun {
	i, found := slices.BinarySearchFunc(h.Begun, id, func(b Begun, id uint64) int { return cmp.Compare(b.Change, id) })
	if !found {
		return nil
	}
	return &h.Begun[i]
}

// alterBegun alters the records of some changes, in a list that no other head shares.
func (h *Head) alterBegun(ids []uint64, alter func(*Begun)) {
	h.Begun = slices.Clone(h.Begun)
	for _, id := range ids {
		if b := h.BegunOf(id); b != nil {
			alter(b)
		}
	}
}

// isHalfDone reports whether an open change has finished a wave.
func (h *Head) isHalfDone(id uint64) bool {
	b := h.BegunOf(id)
	return b != nil && b.Waves > 0
}

// AnyHalfDone reports whether the ring shows a part of some change, and not yet all of it.
func (h *Head) AnyHalfDone() bool {
	return slices.ContainsFunc(h.Begun, func(b Begun) bool { return b.Waves > 0 })
}

func (h *Head) isTakenBack(id uint64) bool {
	b := h.BegunOf(id)
	return b != nil && b.TakingBack != nil
}

// isNewcomer reports whether a node is a member through a change that is half done.
func (h *Head) isNewcomer(id string) bool {
	return slices.ContainsFunc(h.Begun, func(b Begun) bool { return b.Waves > 0 && slices.Contains(b.Added, id) })
}

// changes yields the open changes, oldest first, each with the batch that is left to do.
func (s *State) changes() iter.Seq[*Change] {
	return func(yield func(*Change) bool) {
		for i := range s.Open {
			if !yield(s.restOf(&s.Open[i])) {
				return
			}
		}
	}
}

// halfDoneApartFrom returns what is left of the changes that are half done, other than the given ones.
func (s *State) halfDoneApartFrom(changes []Change) (others []Change) {
	if !s.AnyHalfDone() {
		return nil
	}
	ids := changeIDs(changes)
	for c := range s.changes() {
		if s.isHalfDone(c.ID) && !slices.Contains(ids, c.ID) {
			others = append(others, *c)
		}
	}
	return others
}

// leaversOf returns the nodes that some changes remove. A half done change names them all in Leave.
func leaversOf(halfDone []Change) map[string]bool {
	var ids []string
	for i := range halfDone {
		ids = append(ids, halfDone[i].Batch.Leave...)
	}
	return setOf(ids)
}

// restOf returns a stored change with the batch that is left to do.
func (s *State) restOf(c *Change) *Change {
	switch {
	case !s.isHalfDone(c.ID) && len(c.Batch.Replace) > 0:
		late := *c
		late.Batch = s.withLateReplacementsAsJoins(c.Batch, s.formerFields, func() *wanted { return wantedOf(s.Ring) })
		return &late
	case !s.isHalfDone(c.ID):
		return c
	case s.isTakenBack(c.ID):
		return s.reverseOf(c)
	}
	rest := *c
	b := &rest.Batch
	b.Join, b.Update = withoutAddresses(b.Join), withoutAddresses(b.Update)
	b.Leave, b.Replace = slices.Clone(b.Leave), nil
	rest.heirs = map[string]string{}
	for _, r := range c.Batch.Replace {
		if r.Rebuilds() {
			b.Update = append(b.Update, withoutAddresses([]change.Member{r.New})...)
			continue
		}
		// The heir is a member by now, with all that it has inherited.
		b.Join = append(b.Join, change.Member{ID: r.New.ID})
		b.Leave = append(b.Leave, r.Old)
		rest.heirs[r.Old] = r.New.ID
	}
	return &rest
}

// withoutAddresses leaves out the two fields that took effect at once, and may have changed since.
func withoutAddresses(members []change.Member) []change.Member {
	members = slices.Clone(members)
	for i := range members {
		members[i].Addr = ""
		members[i].Up = nil
	}
	return members
}

// reverseOf returns the change that takes back the finished waves of another. Weights,
// zones and tokens need no undoing, since they take effect only with the last wave.
func (s *State) reverseOf(c *Change) *Change {
	begun := s.BegunOf(c.ID)
	reverse := &Change{Cause: c.Cause, Asked: c.Asked, reverses: true}
	reverse.Batch = change.Batch{Leave: begun.Added, Rebalance: len(begun.Added) == 0}
	if c.Batch.Replicas != 0 {
		reverse.Batch.Replicas = begun.Replicas
	}
	return reverse
}

// begin records that a wave of the proposal's changes is announced.
func (p *proposal) begin(step *Step) {
	s := p.from
	planned := p.moved()
	records := slices.Clone(s.Begun)
	for i := range p.changes {
		if s.BegunOf(p.changes[i].ID) == nil {
			records = append(records, Begun{Change: p.changes[i].ID, Since: step.Ring.Time()})
		}
	}
	slices.SortFunc(records, func(a, b Begun) int { return cmp.Compare(a.Change, b.Change) })
	step.Head.Begun = records
	for i := range p.changes {
		b := step.Head.BegunOf(p.changes[i].ID)
		b.Planned = b.Finished + planned
		if b.Waves == 0 {
			b.Began = step.Ring.Epoch()
			b.Newest = s.Open[len(s.Open)-1].ID
			b.Added = slices.DeleteFunc(p.changes[i].Batch.Arrivals(), s.isMember)
			b.Replicas = s.Ring.Settings().Replicas
		}
	}
}

// giveUp has a step end changes that will not be carried out. One that is half done
// stays open until it has been taken back.
func (s *State) giveUp(step *Step, changes []Change, ending Ending, now time.Time) {
	epoch := s.Ring.Epoch()
	if step.Ring != nil {
		epoch = step.Ring.Epoch()
	}
	for _, c := range changes {
		switch {
		case !s.isHalfDone(c.ID):
			step.Ended = append(step.Ended, c.Ended(ending.State, ending.Why, epoch, now))
		case !s.isTakenBack(c.ID):
			step.Head.alterBegun([]uint64{c.ID}, func(b *Begun) {
				b.TakingBack = &Ending{State: ending.State, Why: shortWhy(ending.Why)}
				b.Planned, b.Finished = b.Finished, 0
			})
			step.Head.Target = nil
		}
	}
	step.forgetEnded()
}

// conclude has changes end with a step's epoch, in which nothing of them is left to do.
func (s *State) conclude(step *Step, changes []Change) {
	outcome := change.Done
	for _, c := range changes {
		ending := Ending{State: change.Done}
		if s.isTakenBack(c.ID) {
			ending = *s.BegunOf(c.ID).TakingBack
			outcome = change.Aborted
			step.Entry.Aborted = ending.Why
		}
		step.Ended = append(step.Ended, c.Ended(ending.State, ending.Why, step.Ring.Epoch(), step.Ring.Time()))
	}
	step.Departed = s.departures(step.Delta, outcome)
	if b := s.BegunOf(changes[0].ID); b != nil && b.Waves > 0 {
		step.Entry.Moved += b.Finished
		step.Entry.Took = step.Entry.Took.Plus(b.Took)
	}
	step.forgetEnded()
}

// forgetEnded takes out of a step's head what was kept for the changes that the step ends.
func (step *Step) forgetEnded() {
	h := &step.Head
	if len(h.Begun) == 0 {
		return
	}
	h.Begun = filter(h.Begun, func(b Begun) bool { return !step.ends(b.Change) })
	if h.Target != nil && slices.ContainsFunc(h.Target.Changes, step.ends) {
		h.Target = nil
	}
	if !h.AnyHalfDone() {
		h.Before = nil
	}
	if len(h.Begun) == 0 {
		h.LeftOut = nil
	}
}

// whyGiveUp says why a pending change has lost its point, or returns "". One that is half
// done goes on for as long as it can.
func (s *State) whyGiveUp(c *Change) string {
	switch {
	case c.reverses:
		return ""
	case !s.isHalfDone(c.ID):
		return s.whyObsolete(c)
	}
	gone := filter(s.BegunOf(c.ID).Added, func(id string) bool { return !s.isMember(id) })
	if len(gone) == 0 {
		return ""
	}
	return change.AboutNodes(gone, "{was} removed before {it} had joined")
}

// endWithoutTakingBack ends a change whose finished waves cannot be taken back, say
// because the nodes that it added are the only ones left. The ranges stay where they are.
func (s *State) endWithoutTakingBack(c Change, cause error, now time.Time) (*Step, error) {
	w := wantedOf(s.Ring)
	w.settle(leaversOf(s.halfDoneApartFrom([]Change{c})))
	draft := s.Ring.Draft(now)
	s.setNodes(draft, w.sorted())
	step, err := s.epochStep(draft, []Change{c})
	if err != nil {
		return nil, err
	}
	why := s.BegunOf(c.ID).TakingBack.Why + "; its finished waves stay, since they cannot be taken back: " + cause.Error()
	step.Entry.Aborted = why
	step.Ended = []change.Status{c.Ended(change.Failed, why, draft.Epoch, now)}
	step.Head.Before = nil
	step.forgetEnded()
	return step, nil
}

func changeIDs(changes []Change) []uint64 {
	ids := make([]uint64, len(changes))
	for i := range changes {
		ids[i] = changes[i].ID
	}
	return ids
}
