package coordinator

import (
	"fmt"
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/transition"
)

// source is what one ring is restored from.
type source struct {
	saved *ringstore.Saved
	// backedUp is the ring's highest epoch or change id in the backup, or zero if that lacks it.
	backedUp uint64
	// kept, unless nil, is the newest ring that a client or a node kept.
	kept *ring.Ring
}

// sources returns one for each ring of the backup, and then one for each that
// is known only from a ring file.
func sources(b *ringstore.Backup, kept []*ring.Ring) ([]source, error) {
	var all []source
	for _, saved := range b.Rings {
		all = append(all, source{saved: &saved, backedUp: max(saved.Ring.Epoch(), saved.LastChange)})
	}
	for _, r := range kept {
		i := slices.IndexFunc(all, func(s source) bool { return s.saved.Ring.Name() == r.Name() })
		if i < 0 {
			i, all = len(all), append(all, source{saved: &ringstore.Saved{State: *transition.NewState(r)}, kept: r})
		}
		switch s, saved := &all[i], all[i].saved.Ring; {
		case r.UID() != saved.UID():
			return nil, fmt.Errorf("a ring file has ring %s with uid %s, and the backup or another file has it with uid %s: the file is from another fleet, or the ring was deleted and made again", r.Name(), r.UID(), saved.UID())
		case s.backedUp == 0:
			if knows(r) > knows(saved) {
				s.saved.State, s.kept = *transition.NewState(r), r
			}
		case knows(r) < knows(saved):
			return nil, fmt.Errorf("a ring file has ring %s as of epoch %d, which is older than the backup's %d: leave it out", r.Name(), knows(r), knows(saved))
		case r.Held() != 0 && knows(r) == knows(saved) && saved.Held() == 0:
			return nil, fmt.Errorf("a ring file has ring %s as an earlier restore of this backup left it: use the file beside it whose name ends in .before-restore", r.Name())
		case s.kept != nil && knows(r) <= knows(s.kept):
		// A backup of a held ring has a higher epoch than files that know more.
		case knows(r) > knows(saved) || r.Epoch() > saved.Epoch():
			s.kept = r
		}
	}
	return all, nil
}

// knows returns the last epoch whose moves a ring is sure to have.
func knows(r *ring.Ring) uint64 {
	if r.Held() != 0 {
		return r.Held()
	}
	return r.Epoch()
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
	owners, replicas := map[string]bool{}, kept.Settings().Replicas
	for rg := range kept.All() {
		for _, id := range rg.Owners {
			owners[id] = true
		}
		replicas = max(replicas, len(rg.Next))
	}
	// Settings follow at a transition's end. Left at fewer replicas than the
	// ranges have, the ring would give up the new copies with its next change.
	running := transition.Change{Cause: change.Cause{ID: 1}, Batch: change.Batch{Replicas: replicas}}
	for _, n := range kept.Nodes() {
		if n.State == ring.Joining && !owners[n.ID] {
			running.Batch.Join = append(running.Batch.Join, change.Member{ID: n.ID})
		}
	}
	s.Open, s.Active = []transition.Change{running}, &transition.Transition{Changes: []uint64{running.ID}, Since: kept.Time()}
	return s
}
