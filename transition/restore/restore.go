// Package restore holds the rules of restoring a backup: which of the backup
// and the ring files that clients kept is newest, how a transition that was
// under way ends, and which numbers a ring goes on from. It does no I/O and
// reads no clock.
//
// Sources pairs a backup's rings with their ring files, and Source.Restore
// works out what is stored for each.
package restore

import (
	"fmt"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

// Conditions are the facts about a restore that hold for all its rings.
type Conditions struct {
	// Taken is when the backup was taken.
	Taken time.Time
	Now   time.Time
	// Highest is the highest epoch or change id in the store that is replaced, if that is known.
	Highest uint64
}

// Result is what a restore stores for one ring.
type Result struct {
	From *transition.State
	// Step leads from From to a stable ring in one epoch.
	Step *transition.Step
	// LastChange is the id that the ring's next change follows.
	LastChange uint64
}

// Restore works out the ring's next epoch. The epoch, every range's version and
// the next change's id are above any that were handed out before, so that
// clients take the ring and no fence goes back.
func (s *Source) Restore(c Conditions) (Result, error) {
	first := s.firstNumber(c)
	step, err := s.step(first, c)
	if err != nil {
		return Result{}, fmt.Errorf("ring %s: %w", s.saved.Ring.Name(), err)
	}
	return Result{From: &s.saved.State, Step: step, LastChange: max(first, s.saved.LastChange)}, nil
}

// step returns the step from the saved ring to the settled one, at an epoch of at least first.
func (s *Source) step(first uint64, c Conditions) (*transition.Step, error) {
	settled, err := s.settle(c.Now)
	if err != nil {
		return nil, err
	}
	summary := "restore the backup of " + c.Taken.Format(time.RFC3339)
	if s.file != nil {
		summary += fmt.Sprintf(", with epoch %d from a ring file", s.file.Epoch())
	}

	draft := draftBetween(s.saved.Ring, settled.Ring, first, c.Now)
	settings := settled.Ring.Settings()
	// An exclusive ring waits one lease_ttl for the owners from before the
	// restore to stop, so that must be as long as any lease that they may hold.
	longest := max(s.saved.LongestLease, s.saved.Ring.Settings().LeaseTTL)
	if settings.Handoff == ring.Exclusive && longest > settings.LeaseTTL {
		draft.Settings.LeaseTTL = longest
		summary += fmt.Sprintf(", and a lease_ttl of %s, which leases may still have", longest)
	}
	// Data may have moved since. The ring is held until its nodes show that it has not.
	if settings.Leased() {
		draft.Held = knownEpoch(s.newest())
	}
	restored, err := s.saved.Ring.Next(draft)
	if err != nil {
		return nil, err
	}

	for i := range settled.Ended {
		settled.Ended[i].Epoch = draft.Epoch
	}
	return &transition.Step{
		Ring:     restored,
		Delta:    draft,
		Head:     settled.Head,
		Ended:    settled.Ended,
		Departed: settled.Departed,
		Entry: change.Entry{
			Epoch:   draft.Epoch,
			Phase:   draft.Phase,
			Time:    draft.Time,
			Summary: summary,
			Nodes:   settled.Entry.Nodes,
			Aborted: settled.Entry.Aborted,
		},
	}, nil
}

// draftBetween drafts the epoch after from that has the settings, members and
// owners of to. Its number is at least first, and is the version of every range.
func draftBetween(from, to *ring.Ring, first uint64, now time.Time) *ring.Delta {
	whole := to.Snapshot()
	draft := from.Draft(now)
	draft.Epoch = max(first, draft.Epoch, to.Epoch()+1)
	draft.Phase = ring.Stable
	draft.Settings = whole.Settings
	draft.Nodes = whole.Nodes
	draft.Ranges = whole.Ranges
	for i := range draft.Ranges {
		draft.Ranges[i].Version = draft.Epoch
	}
	for _, n := range from.Nodes() {
		if _, stays := to.Node(n.ID); !stays {
			draft.Gone = append(draft.Gone, n.ID)
		}
	}
	return draft
}
