package restore

import (
	"math"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

// Why a restore aborts a transition or a change.
const (
	whyRunning = "a backup was restored while the change was running"
	whyUnknown = "the ring was restored from a newer ring file, which does not say how the change ended"
	whyResume  = "the ring was restored again, and ranges may have moved since this was asked"
)

// settle returns a step to the source's newest ring, made stable. The step has
// all the former members, and ends the changes that cannot go on.
func (s *Source) settle(now time.Time) (*transition.Step, error) {
	if s.file != nil {
		return settleFile(&s.saved.State, s.file, now)
	}
	return settleBackup(&s.saved.State, now)
}

// settleBackup ends the changes that were in their first wave. The others go on, except a
// resume, whose asker vouched only for what had moved by then.
func settleBackup(saved *transition.State, now time.Time) (*transition.Step, error) {
	step := &transition.Step{Ring: saved.Ring, Head: saved.Head}
	if saved.Active != nil {
		var err error
		step, err = saved.Undo(whyRunning, now)
		if err != nil {
			return nil, err
		}
	}
	if step.Departed == nil {
		step.Departed = saved.Departed
	}
	for _, c := range saved.Open {
		if c.Batch.Resume && !saved.Runs(c.ID) {
			step.Ended = append(step.Ended, c.Ended(change.Aborted, whyResume, 0, now))
		}
	}
	return step, nil
}

// settleFile ends every open change of the backup, since any of them may have
// been carried out before the file was written.
func settleFile(saved *transition.State, file *ring.Ring, now time.Time) (*transition.Step, error) {
	state := transition.NewState(file)
	state.Departed = departedBy(file, saved)
	// A ring file has neither of these.
	state.Paced = saved.Paced
	state.Cordons = saved.Cordons
	step := &transition.Step{Ring: file, Head: state.Head}
	betweenWaves := slices.ContainsFunc(file.Nodes(), func(n ring.Node) bool { return n.State == ring.Leaving })
	if file.Phase() != ring.Stable || betweenWaves {
		var err error
		step, err = state.UndoUnrecorded(transitionIn(file), whyRunning, now)
		if err != nil {
			return nil, err
		}
	}
	if step.Departed == nil {
		step.Departed = state.Departed
	}
	for _, c := range saved.Open {
		step.Ended = append(step.Ended, c.Ended(change.Aborted, whyUnknown, 0, now))
	}
	return step, nil
}

// departedBy returns the backup's former members, and the members that the file
// no longer has. One that was still joining counts as a join that was aborted.
func departedBy(file *ring.Ring, saved *transition.State) []transition.Departure {
	departed := slices.Clone(saved.Departed)
	if !file.Settings().Leased() {
		return departed
	}
	for _, n := range saved.Ring.Nodes() {
		if _, stays := file.Node(n.ID); stays {
			continue
		}
		departed = slices.DeleteFunc(departed, func(d transition.Departure) bool { return d.ID == n.ID })
		departed = append(departed, transition.Departure{ID: n.ID, Storage: n.Storage, Removed: n.State != ring.Joining})
	}
	return departed
}

// transitionIn reads from a ring's ranges what its transition does.
func transitionIn(file *ring.Ring) transition.Unrecorded {
	// A ring's settings change only as a transition ends. Left with fewer
	// replicas than its ranges have, it would give up the new copies at its next change.
	// Left with more than the ranges of later waves have, it would take no writes for those.
	fewestOwners := math.MaxInt
	isOldOwner := map[string]bool{}
	for rg := range file.All() {
		fewestOwners = min(fewestOwners, len(rg.Final()))
		for _, id := range rg.Owners {
			isOldOwner[id] = true
		}
	}
	t := transition.Unrecorded{Replicas: max(file.Settings().Replicas, fewestOwners)}
	// A joining node that is among the old owners is not new. It is being rebuilt.
	for _, n := range file.Nodes() {
		if n.State == ring.Joining && !isOldOwner[n.ID] {
			t.Arrivals = append(t.Arrivals, n.ID)
		}
	}
	return t
}
