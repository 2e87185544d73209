package transition

import (
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// A ring that is restored from a backup is held: no range moves and no node drops
// anything, since the nodes may have seen moves that the backup lacks. The hold ends
// when the nodes confirm that the backup is current, or an operator resumes the ring.

// Ahead returns the running nodes whose disks have seen moves that a restored
// ring has not. They need not be members.
func (s *State) Ahead() (ids []string) {
	if s.Ring.Held() == 0 {
		return nil
	}
	for id, l := range s.Leases {
		if l.Claim.AheadOf(s.Ring) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// WhyHeld says what a held ring waits for, and the way out. It is empty for any other ring.
func (s *State) WhyHeld() string {
	if s.Ring.Held() == 0 {
		return ""
	}
	held := fmt.Sprintf("the ring was restored from a backup of epoch %d", s.Ring.Held())
	resume := "'ringward resume " + s.Ring.Name() + "'"
	ahead := s.Ahead()
	switch {
	case len(ahead) > 0:
		return held + ", but ranges moved after it, as " + change.AboutNodes(ahead, "{has} seen: restore again, with {its} ring {file} as --ring-file")
	case s.Ring.NumNodes() == 0:
		return held + ", which has no members: if none has joined since, " + resume
	}
	return held + ", and is held until every node is back, or " + resume
}

// checkResume refuses to end a hold when that is known to lose data.
func (s *State) checkResume(b *change.Batch) error {
	if !b.Resume {
		return nil
	}
	acceptsAnyLoss := b.Force && acceptedBy(b).Covers(ring.Everything)
	ahead := s.Ahead()
	if len(ahead) > 0 && !acceptsAnyLoss {
		return refusal.Conflict.Errorf("%s, or use force", change.AboutNodes(ahead,
			"{has} seen ranges move after the backup, and resuming loses their data: restore again with {its} ring {file}"))
	}
	return nil
}

// timeToAskForLeases is how long running nodes have to ask a restored ring for a lease.
// One that joined after the backup is not waited for by name, and may be the only
// one to know of a move.
const timeToAskForLeases = 5 * time.Second

// earliestEndOfHold returns by when every running node has had its chance to ask for a
// lease, given since when the leader is steady.
func (s *State) earliestEndOfHold(steady time.Time) time.Time {
	switch {
	case !s.rules().nodesHoldLeases:
		return steady
	case s.rules().servingEndsWithLease:
		firstGrant := steady.Add(time.Duration(s.Ring.Settings().LeaseTTL))
		return firstGrant.Add(timeToAskForLeases)
	}
	return steady.Add(timeToAskForLeases)
}

// confirmedByNodes reports whether the nodes have shown a restored ring to be
// current: all that keep data are back, and no disk has seen a later move.
func (s *State) confirmedByNodes() bool {
	if !s.rules().protectsData {
		return true
	}
	// With no members, nobody can tell whether some came after the backup.
	if s.Ring.NumNodes() == 0 || len(s.Ahead()) > 0 {
		return false
	}
	for _, n := range s.Ring.Nodes() {
		if !n.Stateless && !s.isServing(n.ID) {
			return false
		}
	}
	return true
}

func (s *State) endHold(now time.Time) (*Step, error) {
	draft := s.Ring.Draft(now)
	draft.Held = 0
	step, err := s.epochStep(draft, nil)
	if err != nil {
		return nil, err
	}
	step.Entry.Summary = "every node agrees with the restored ring"
	return step, nil
}
