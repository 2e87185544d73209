package transition

import (
	"slices"
	"time"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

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

// checkResume refuses to end a hold when that is known to lose data.
func (s *State) checkResume(b *change.Batch) error {
	if !b.Resume || b.Force && covers(acceptedBy(b), ring.Spans{ring.Everything}) {
		return nil
	}
	if ahead := s.Ahead(); len(ahead) > 0 {
		return refusal.Conflict.Errorf("node %s has seen ranges move after the backup, and resuming loses their data: restore again with its ring file, or use force", change.Some(ahead))
	}
	return nil
}

// hearing is how long running nodes have to ask a restored ring for a lease. One
// that joined after the backup is not waited for by name, and may be the only
// one to know of a move.
const hearing = 5 * time.Second

// heardBy returns when the hearing is over, for a leader that is steady since then.
func (s *State) heardBy(steady time.Time) time.Time {
	switch settings := s.Ring.Settings(); settings.Handoff {
	case ring.Timed:
		return steady
	case ring.Exclusive:
		return steady.Add(time.Duration(settings.LeaseTTL) + hearing)
	default:
		return steady.Add(hearing)
	}
}

// vouchedFor reports whether the nodes have shown a restored ring to be
// current: all that keep data are back, and no disk has seen a later move.
// A timed ring has no disks to be older than.
func (s *State) vouchedFor() bool {
	if !s.Ring.Settings().Leased() {
		return true
	}
	// With no members, nobody can tell whether some came after the backup.
	if s.Ring.NumNodes() == 0 || len(s.Ahead()) > 0 {
		return false
	}
	for _, n := range s.Ring.Nodes() {
		if _, serving := s.serving(n.ID); !serving && !n.Stateless {
			return false
		}
	}
	return true
}

func (s *State) release(now time.Time) (*Step, error) {
	draft := s.Ring.Draft(now)
	draft.Held = 0
	step, err := s.seal(draft, nil)
	if err != nil {
		return nil, err
	}
	step.Entry.Summary = "every node agrees with the restored ring"
	return step, nil
}
