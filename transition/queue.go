package transition

import (
	"fmt"

	"github.com/ringward/ringward/ring/change"
)

// queue is the pending changes, sorted by what can be done about them now.
type queue struct {
	// instant changes move no range, so they need not wait for a transition.
	instant []Change
	// ready changes may start a transition, as far as can be told without placing them.
	ready []Change
	// waits says what each of the other changes waits for.
	waits map[uint64][]change.Wait
	// behind names, for a change that waits its turn, the change that comes first.
	behind map[uint64]uint64
	// withdrawn is a waiting join of a node that a later change, withdrawnBy, removes.
	withdrawn   *Change
	withdrawnBy uint64
}

// queue keeps the changes to one node or setting in order. But neither a removal nor
// a new address waits for a change that may never be able to run.
func (s *State) queue() queue { return s.queueOf(s.Open) }

// queueOf is the queue of some of the open changes. It is right for each whose related changes are among them.
func (s *State) queueOf(open []Change) queue {
	q := queue{waits: make(map[uint64][]change.Wait, len(open)), behind: map[uint64]uint64{}}
	earlier := earlierChanges{
		naming:     make(map[string]uint64, len(open)),
		adding:     make(map[string]*Change, len(open)),
		addressing: make(map[string]uint64, len(open)),
		cordoning:  map[string]uint64{},
	}
	for i := range open {
		c := s.restOf(&open[i])
		if !s.Runs(c.ID) {
			s.enqueue(&q, c, &earlier)
			earlier.noteAddresses(c)
		}
		earlier.note(c)
	}
	return q
}

// earlierChanges has, for each node or setting, the last of the open changes so far that concerns it.
type earlierChanges struct {
	naming map[string]uint64
	adding map[string]*Change
	// addressing has the pending change that says where or whether a node answers.
	// A running one has said so already.
	addressing map[string]uint64
	cordoning  map[string]uint64
	// replicasOrLayout and settings are the changes to the whole ring.
	replicasOrLayout, settings uint64
}

func (e *earlierChanges) note(c *Change) {
	b := &c.Batch
	for _, id := range b.Nodes() {
		e.naming[id] = c.ID
	}
	for _, id := range b.Cordoned() {
		e.cordoning[id] = c.ID
	}
	for _, id := range b.Arrivals() {
		e.adding[id] = c
	}
	if setsReplicasOrLayout(b) {
		e.replicasOrLayout = c.ID
	}
	if b.SetsEpochSettings() {
		e.settings = c.ID
	}
}

func (e *earlierChanges) noteAddresses(c *Change) {
	for _, m := range c.Batch.Members() {
		if m.AffectReachability() {
			e.addressing[m.ID] = c.ID
		}
	}
}

func setsReplicasOrLayout(b *change.Batch) bool { return b.Replicas != 0 || b.Layout != nil }

// onlyMarksAMember reports whether an update says no more than that a member is up or
// down. Where that moves ranges, it still need not wait for the member's new weight.
func (s *State) onlyMarksAMember(m change.Member, earlier *earlierChanges) bool {
	onlyUp := m.Up != nil && m.Addr == "" && !m.AffectPlacement()
	return onlyUp && s.placesByUp() && s.isMember(m.ID) && earlier.adding[m.ID] == nil
}

// enqueue puts one pending change into the queue.
func (s *State) enqueue(q *queue, c *Change, earlier *earlierChanges) {
	b := &c.Batch
	instant := s.isInstant(b) && !s.isHalfDone(c.ID)
	var behind uint64 // the newest change that must come first
	if setsReplicasOrLayout(b) {
		behind = earlier.replicasOrLayout
	}
	if b.SetsEpochSettings() {
		behind = max(behind, earlier.settings)
	}
	for _, m := range b.Update {
		if instant || s.onlyMarksAMember(m, earlier) {
			behind = max(behind, earlier.addressing[m.ID])
		} else {
			behind = max(behind, earlier.naming[m.ID])
		}
	}
	for _, id := range b.Cordoned() {
		behind = max(behind, earlier.cordoning[id])
	}
	for _, id := range b.Arrivals() {
		behind = max(behind, earlier.naming[id])
	}
	for _, id := range b.Removals() {
		join := earlier.adding[id]
		if join == nil || b.Rebuilds(id) {
			continue
		}
		behind = max(behind, join.ID)
		// A removal that was asked for before the join began waits for its end.
		comesMidway := s.isHalfDone(join.ID) && !s.Runs(join.ID) && c.ID > s.BegunOf(join.ID).Newest
		withdraws := (len(q.waits[join.ID]) > 0 || comesMidway) && !s.replacesNewcomer(b, id)
		if withdraws && q.withdrawn == nil {
			q.withdrawn = join
			q.withdrawnBy = c.ID
		}
	}

	switch {
	case behind != 0 && !s.isHalfDone(c.ID):
		q.behind[c.ID] = behind
		q.waits[c.ID] = []change.Wait{{Why: fmt.Sprintf("change %d concerns the same node or setting and comes first", behind), Behind: behind}}
	case instant:
		q.instant = append(q.instant, *c)
	default:
		if waits := s.obstacles(b); len(waits) > 0 {
			q.waits[c.ID] = waits
		} else {
			q.ready = append(q.ready, *c)
		}
	}
}
