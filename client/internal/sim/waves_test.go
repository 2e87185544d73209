package sim

import (
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

// waveStats counts what has happened between waves.
type waveStats struct {
	// finished counts the waves that others followed, and cut the changes that were tried whole first.
	finished, cut int
	// takenBack counts the changes that were, and exactly those of them that nothing else had disturbed.
	takenBack, exactly int
	// interrupted counts the waves that were undone for a repair, and overtaken the waves that ran
	// while another change was half done.
	interrupted, overtaken int
	// leftOut counts the waves that were given up for a node that hung, and held those of them in cutover.
	leftOut, held, pauses int
}

func (s *waveStats) add(other waveStats) {
	s.finished += other.finished
	s.cut += other.cut
	s.takenBack += other.takenBack
	s.exactly += other.exactly
	s.interrupted += other.interrupted
	s.overtaken += other.overtaken
	s.leftOut += other.leftOut
	s.held += other.held
	s.pauses += other.pauses
}

// choosePace gives most schedules a reason to move in waves, since their copies take next to no time.
func (w *world) choosePace() {
	pace := w.coordinator.state.Pace()
	switch w.IntN(5) {
	case 0, 1:
		pace.MaxMoving = pick(w, 0.13, 0.3, 0.5)
	case 2:
		pace.CopyRate = 1 << 20 // the first wave is small, and measures
	}
	w.log("max_moving %v, copy_rate %v", pace.MaxMoving, pace.CopyRate)
	w.coordinator.write(func(s *transition.State) { s.Paced.Set = &pace })
}

// betweenWaves may have an operator step in while a change is half done.
func (w *world) betweenWaves() {
	c := w.coordinator
	if !w.disturbing || len(c.state.Open) == 0 {
		return
	}
	switch w.IntN(10) {
	case 0, 1:
		c.abort(w.IntN(len(c.state.Open)))
	case 2:
		w.stats.waves.pauses++
		c.submit(change.Pausing(true), "operator")
		w.after(w.upTo(2*ttl), nil, func() { c.submit(change.Pausing(false), "operator") })
	case 3:
		w.makeChange()
	case 4:
		if !w.plannedOnly {
			w.causeFault()
		}
	case 5:
		w.changeCordons()
	}
}

// checkWaves checks an epoch against what waves promise.
func (w *world) checkWaves(before *transition.State, step *transition.Step) {
	w.countWaves(before, step)
	r := step.Ring
	if r.Phase() == ring.Announce && before.Active == nil {
		w.checkWaveStart(before, step)
	}
	if r.Phase() != ring.Stable {
		return
	}
	for _, n := range r.Nodes() {
		if n.State == ring.Joining || n.State == ring.Leaving && !step.Head.AnyHalfDone() {
			w.fail("half done: node %s is %s in a stable epoch", n.ID, n.State)
		}
	}
	for rg := range r.All() {
		if len(rg.Owners) == 0 && r.NumNodes() > 0 {
			w.fail("half done: the ring has members, and a range without an owner")
		}
	}
	if step.Entry.Unfinished {
		w.after(w.upTo(pick(w, 5*ms, 40*ms)), nil, w.betweenWaves)
	}
}

func (w *world) countWaves(before *transition.State, step *transition.Step) {
	if before.Active == nil || step.Head.Active != nil {
		return
	}
	stats := &w.stats.waves
	isNew := func(out transition.LeftOut) bool { return out.Epoch == step.Ring.Epoch() }
	begun := step.Head.BegunOf(before.Active.Changes[0])
	switch {
	case slices.ContainsFunc(step.Head.LeftOut, isNew) && before.Ring.Phase() == ring.Cutover:
		stats.held++
	case slices.ContainsFunc(step.Head.LeftOut, isNew):
		stats.leftOut++
	case step.Head.CopiesTakeLong && !before.CopiesTakeLong:
		stats.cut++
	case begun != nil && begun.Lost > before.BegunOf(begun.Change).Lost:
		stats.interrupted++
	case step.Entry.Unfinished && step.Entry.Aborted == "":
		stats.finished++
	}
}

func (w *world) checkWaveStart(before *transition.State, step *transition.Step) {
	runs := func(id uint64) bool { return slices.Contains(step.Head.Active.Changes, id) }
	if slices.ContainsFunc(before.Begun, func(b transition.Begun) bool { return b.Waves > 0 && !runs(b.Change) }) {
		w.stats.waves.overtaken++
	}
	isRepair, moving := false, 0.0
	for _, c := range before.Open {
		isRepair = isRepair || runs(c.ID) && (c.Batch.Stopping != "" || c.Batch.Relocate)
	}
	for _, n := range step.Ring.Nodes() {
		was, wasMember := before.Ring.Node(n.ID)
		isRepair = isRepair || wasMember && !was.Up && n.State != ring.Active
	}
	for rg := range step.Ring.All() {
		if rg.Moving {
			moving += rg.Fraction()
		}
	}
	pace := before.Pace()
	limit := max(pace.MaxMoving, 1/float64(w.settings.Partitions)) + 1e-6
	allAreUp := len(before.DownNodes()) == 0
	staysAMember := func(n ring.Node) bool { return n.State != ring.Leaving }
	switch {
	case pace.Paused && !isRepair:
		w.fail("pace not kept: %s starts on a paused ring", step.Entry.Summary)
	case pace.MaxMoving != 0 && moving > limit && allAreUp && slices.ContainsFunc(step.Ring.Nodes(), staysAMember):
		w.fail("pace not kept: %s moves %.2f of the ring at once", step.Entry.Summary, moving)
	}
}

// checkEnds checks that the changes which a step ends are carried out whole, or not at all.
func (w *world) checkEnds(before *transition.State, step *transition.Step) {
	r := w.ring()
	isMember := func(id string) bool {
		_, member := r.Node(id)
		return member
	}
	for _, ended := range step.Ended {
		c := before.Open[slices.IndexFunc(before.Open, func(c transition.Change) bool { return c.ID == ended.ID })]
		begun := before.BegunOf(c.ID)
		switch {
		case begun == nil || begun.Waves == 0:
		case ended.State == change.Done:
			allJoined := !slices.ContainsFunc(c.Batch.Arrivals(), func(id string) bool { return !isMember(id) })
			if !allJoined || slices.ContainsFunc(c.Batch.Leave, isMember) {
				w.fail("half done: change %d (%s) is done, and the members are otherwise", c.ID, c.Summary)
			}
		case ended.State == change.Aborted:
			w.stats.waves.takenBack++
			if slices.ContainsFunc(begun.Added, isMember) {
				w.fail("half done: change %d (%s) is aborted, and its nodes are members", c.ID, c.Summary)
			}
			w.checkOwnersFromBefore(begun)
		}
	}
}

// checkOwnersFromBefore checks the owners after an abort, if the change had the ring to itself.
func (w *world) checkOwnersFromBefore(begun *transition.Begun) {
	c := w.coordinator
	first := c.history[slices.IndexFunc(c.history, func(r *ring.Ring) bool { return r.Epoch() == begun.Began-1 })]
	if c.lastDisturbed[begun.Change] >= first.Epoch() {
		return
	}
	w.stats.waves.exactly++
	moves, _ := ring.Diff(first.Ranges(), w.ring().Ranges())
	if len(moves) > 0 || first.Settings() != w.ring().Settings() {
		w.fail("half done: change %d is aborted, and the ring is not as it was in epoch %d", begun.Change, first.Epoch())
	}
}

// noteDisturbances notes, for each open change, the last epoch that had a node down or another change under way.
func (c *coordinator) noteDisturbances(before *transition.State, step *transition.Step) {
	if c.lastDisturbed == nil {
		c.lastDisturbed = map[uint64]uint64{}
	}
	for _, open := range before.Open {
		anotherEnds := slices.ContainsFunc(step.Ended, func(s change.Status) bool { return s.ID != open.ID && s.Summary != "change settings" })
		anotherBegun := slices.ContainsFunc(step.Head.Begun, func(b transition.Begun) bool { return b.Change != open.ID })
		// An abort gives nothing back to a node that is drained, or that has been cordoned since.
		anotherCordons := slices.ContainsFunc(before.Open, func(other transition.Change) bool { return other.ID != open.ID && other.Batch.ChangesCordons() })
		cordonsInterfere := anotherCordons || len(before.Cordons.Drained()) > 0
		if anotherEnds || anotherBegun || cordonsInterfere || len(c.state.DownNodes()) > 0 {
			c.lastDisturbed[open.ID] = c.ring().Epoch()
		}
	}
}
