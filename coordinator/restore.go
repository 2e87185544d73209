package coordinator

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition"
)

// Backup writes every ring with its history, as of one instant.
func (c *Coordinator) Backup(ctx context.Context, to io.Writer, by string) error {
	err := c.store.Err()
	if err == nil {
		err = c.gate.ReserveBackup(ctx)
	}
	if err == nil {
		err = c.store.BackupInTurns(ctx, to, func(name string) (func(), error) { return c.backupTurn(ctx, name) })
	}
	if err == nil {
		c.log.Info("backup taken", "by", by)
	}
	return err
}

// Restoration is a backup to put in a store on which no coordinator runs.
type Restoration struct {
	Store  ringstore.Config
	Backup *ringstore.Backup
	// Kept are rings that clients or nodes kept. The newest of each takes the
	// place of the backup's, or is added if the backup lacks it.
	Kept []*ring.Ring
	// Confirm is asked before existing data is replaced, and refuses with an error.
	Confirm func() error
}

// Restored is what a restore did.
type Restored struct {
	Rings []*ring.Ring
	// Aside is where an embedded etcd's old data now is.
	Aside string
}

// Restore writes nothing unless all of it can be worked out. Each ring goes on
// from an epoch and a change id that are the Unix time in milliseconds, and so
// above any that were handed out after the backup.
func Restore(ctx context.Context, r Restoration) (done Restored, err error) {
	from, err := sources(r.Backup, r.Kept)
	if err != nil {
		return done, err
	}
	if err := checkClock("the backup was taken", r.Backup.Taken); err != nil {
		return done, err
	}
	target, err := ringstore.OpenTarget(ctx, r.Store)
	if err != nil {
		return done, err
	}
	defer target.Close()
	if err := checkClock("the data directory was in use", target.Used); err != nil {
		return done, fmt.Errorf("%w; if it is right, restore into another directory", err)
	}
	if target.Occupied {
		if err := r.Confirm(); err != nil {
			return done, err
		}
	}
	now := time.Now()
	var leaps []ringstore.Leap
	for _, s := range from {
		floor := max(s.floor(r.Backup.Taken, now), target.Highest+1)
		step, err := leap(s.saved, s.kept, floor, r.Backup.Taken, now)
		if err != nil {
			return done, fmt.Errorf("ring %s: %w", s.saved.Ring.Name(), err)
		}
		leaps = append(leaps, ringstore.Leap{From: &s.saved.State, Step: step, LastChange: max(floor, s.saved.LastChange)})
		done.Rings = append(done.Rings, step.Ring)
	}
	done.Aside, err = target.Restore(ctx, r.Backup, leaps)
	return done, err
}

// checkClock refuses a clock that is plainly behind.
func checkClock(event string, at time.Time) error {
	if time.Until(at) > time.Minute {
		return fmt.Errorf("%s at %s, which by this machine's clock is yet to come: set the clock, since the new epochs are taken from it", event, at.UTC().Format(time.RFC3339))
	}
	return nil
}

// floor returns the time in milliseconds. A ring that a restore under a fast
// clock has put ahead of that keeps its lead, so that its numbers still rise.
func (s source) floor(taken, now time.Time) uint64 {
	floor, highest := uint64(now.UnixMilli()), s.backedUp
	if s.kept != nil && s.kept.Epoch() >= floor {
		highest = max(highest, s.kept.Epoch())
	}
	return max(floor, highest+uint64(max(now.Sub(taken).Milliseconds(), 0)))
}

// leap returns the one step from a backup's state to a stable ring whose epoch
// and range versions are at least floor. kept, unless nil, is the ring to leap to.
func leap(saved *ringstore.Saved, kept *ring.Ring, floor uint64, taken, now time.Time) (*transition.Step, error) {
	summary := fmt.Sprintf("restore the backup of %s", taken.Format(time.RFC3339))
	from := &saved.State
	if kept != nil {
		summary += fmt.Sprintf(", with epoch %d from a ring file", kept.Epoch())
		from = adopt(from, kept)
	}
	step := &transition.Step{Ring: from.Ring, Head: from.Head}
	if from.Active != nil {
		var err error
		if step, err = from.Undo("a backup was restored while the change was running", now); err != nil {
			return nil, err
		}
	}
	if step.Departed == nil {
		step.Departed = from.Departed
	}
	if kept != nil {
		step.Ended = nil
	}
	for _, c := range saved.Open {
		if kept != nil {
			step.Ended = append(step.Ended, c.Ended(change.Aborted, "the ring was restored from a newer ring file, which does not say how the change ended", 0, now))
		} else if c.Batch.Resume && !saved.Runs(c.ID) {
			step.Ended = append(step.Ended, c.Ended(change.Aborted, "the ring was restored again, and ranges may have moved since this was asked", 0, now))
		}
	}

	to, draft := step.Ring.Snapshot(), saved.Ring.Draft(now)
	draft.Epoch, draft.Phase = max(floor, draft.Epoch, to.Epoch+1), ring.Stable
	draft.Settings, draft.Nodes, draft.Ranges = to.Settings, to.Nodes, to.Ranges
	for i := range draft.Ranges {
		draft.Ranges[i].Version = draft.Epoch
	}
	for _, n := range saved.Ring.Nodes() {
		if _, stays := step.Ring.Node(n.ID); !stays {
			draft.Gone = append(draft.Gone, n.ID)
		}
	}
	// The ring waits one lease_ttl for the owners from before to stop.
	if longest := max(saved.LongestLease, saved.Ring.Settings().LeaseTTL); to.Settings.Handoff == ring.Exclusive && longest > to.Settings.LeaseTTL {
		draft.Settings.LeaseTTL = longest
		summary += fmt.Sprintf(", and a lease_ttl of %s, which leases may still have", longest)
	}
	if to.Settings.Leased() {
		draft.Held = knows(from.Ring)
	}
	for i := range step.Ended {
		step.Ended[i].Epoch = draft.Epoch
	}
	step.Delta = draft
	step.Entry = change.Entry{Epoch: draft.Epoch, Phase: draft.Phase, Time: draft.Time, Summary: summary, Nodes: step.Entry.Nodes, Aborted: step.Entry.Aborted}
	var err error
	step.Ring, err = saved.Ring.Next(draft)
	return step, err
}
