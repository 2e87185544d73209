package coordinator

import (
	"context"
	"fmt"
	"io"
	"slices"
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
		err = c.store.Backup(ctx, to)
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
	// place of the backup's.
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
	kept, err := newestKept(r.Backup, r.Kept)
	if err != nil {
		return done, err
	}
	if time.Until(r.Backup.Taken) > time.Minute {
		return done, fmt.Errorf("the backup was taken at %s, which by this machine's clock is yet to come: set the clock, since the new epochs are taken from it", r.Backup.Taken.Format(time.RFC3339))
	}
	target, err := ringstore.OpenTarget(ctx, r.Store)
	if err != nil {
		return done, err
	}
	defer target.Close()
	if target.Occupied {
		if err := r.Confirm(); err != nil {
			return done, err
		}
	}
	now := time.Now()
	var leaps []ringstore.Leap
	for _, saved := range r.Backup.Rings {
		floor := max(uint64(now.UnixMilli()), target.Highest+1)
		step, err := leap(&saved.State, kept[saved.Ring.Name()], floor, r.Backup.Taken, now)
		if err != nil {
			return done, fmt.Errorf("ring %s: %w", saved.Ring.Name(), err)
		}
		leaps = append(leaps, ringstore.Leap{Step: step, LastChange: max(floor, saved.LastChange)})
		done.Rings = append(done.Rings, step.Ring)
	}
	done.Aside, err = target.Restore(ctx, r.Backup, leaps)
	return done, err
}

// newestKept returns, by name, the kept rings that are newer than the backup's.
func newestKept(b *ringstore.Backup, kept []*ring.Ring) (map[string]*ring.Ring, error) {
	newest := map[string]*ring.Ring{}
	for _, r := range kept {
		i := slices.IndexFunc(b.Rings, func(saved ringstore.Saved) bool { return saved.Ring.Name() == r.Name() })
		if i < 0 || b.Rings[i].Ring.UID() != r.UID() {
			return nil, fmt.Errorf("the backup has no ring %s with uid %s, which a ring file holds: use a file from this fleet, and a backup taken after the ring was created", r.Name(), r.UID())
		}
		switch saved, other := b.Rings[i].Ring, newest[r.Name()]; {
		case knows(r) < knows(saved):
			return nil, fmt.Errorf("a ring file has ring %s as of epoch %d, which is older than the backup's %d: leave it out", r.Name(), knows(r), knows(saved))
		case r.Held() != 0 && knows(r) == knows(saved) && saved.Held() == 0:
			return nil, fmt.Errorf("a ring file has ring %s as an earlier restore of this backup left it: use the file beside it whose name ends in .before-restore", r.Name())
		case r.Epoch() > saved.Epoch() && (other == nil || knows(r) > knows(other)):
			newest[r.Name()] = r
		}
	}
	return newest, nil
}

// knows returns the last epoch whose moves a ring is sure to have.
func knows(r *ring.Ring) uint64 {
	if r.Held() != 0 {
		return r.Held()
	}
	return r.Epoch()
}

// leap returns the one step from a backup's state to a stable ring whose epoch
// and range versions are at least floor. kept, unless nil, is the ring to leap to.
func leap(saved *transition.State, kept *ring.Ring, floor uint64, taken, now time.Time) (*transition.Step, error) {
	summary := fmt.Sprintf("restore the backup of %s", taken.Format(time.RFC3339))
	from := saved
	if kept != nil {
		summary += fmt.Sprintf(", with epoch %d from a ring file", kept.Epoch())
		from = adopt(saved, kept)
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
		for _, c := range saved.Open {
			step.Ended = append(step.Ended, c.Ended(change.Aborted, "the ring was restored from a newer ring file, which does not say how the change ended", 0, now))
		}
	}

	to, draft := step.Ring.Snapshot(), saved.Ring.Draft(now)
	draft.Epoch, draft.Phase = max(floor, to.Epoch+1), ring.Stable
	draft.Settings, draft.Nodes, draft.Ranges = to.Settings, to.Nodes, to.Ranges
	for i := range draft.Ranges {
		draft.Ranges[i].Version = draft.Epoch
	}
	for _, n := range saved.Ring.Nodes() {
		if _, stays := step.Ring.Node(n.ID); !stays {
			draft.Gone = append(draft.Gone, n.ID)
		}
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

// adopt returns the state that a kept ring implies, as far as it can be told.
func adopt(saved *transition.State, kept *ring.Ring) *transition.State {
	s := transition.NewState(kept)
	s.Departed = slices.Clone(saved.Departed)
	for _, n := range saved.Ring.Nodes() {
		if _, stays := kept.Node(n.ID); !stays && kept.Settings().Leased() {
			s.Departed = slices.DeleteFunc(s.Departed, func(d transition.Departure) bool { return d.ID == n.ID })
			s.Departed = append(s.Departed, transition.Departure{ID: n.ID, Storage: n.Storage, Removed: n.State != ring.Joining})
		}
	}
	if kept.Phase() == ring.Stable {
		return s
	}
	// A joining node that is among the old owners is being rebuilt, and stays.
	owners := map[string]bool{}
	for rg := range kept.All() {
		for _, id := range rg.Owners {
			owners[id] = true
		}
	}
	running := transition.Change{Cause: change.Cause{ID: 1}}
	for _, n := range kept.Nodes() {
		if n.State == ring.Joining && !owners[n.ID] {
			running.Batch.Join = append(running.Batch.Join, change.Member{ID: n.ID})
		}
	}
	s.Open, s.Active = []transition.Change{running}, &transition.Transition{Changes: []uint64{running.ID}, Since: kept.Time()}
	return s
}
