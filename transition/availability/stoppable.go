package availability

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/health"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

// NodesOf returns the ids that a stop names, sorted. It refuses an id or a zone that the
// ring does not know: to say yes to a misspelt one would let the real node be stopped.
func NodesOf(s *transition.State, stop health.Stop) ([]string, error) {
	if (len(stop.Nodes) == 0) == (stop.Zone == "") {
		return nil, refusal.Invalid.Errorf("name either nodes or a zone")
	}
	if stop.Zone != "" {
		return s.MembersOfZone(stop.Zone)
	}
	ids := slices.Compact(slices.Sorted(slices.Values(stop.Nodes)))
	for _, id := range ids {
		if err := ring.CheckID(id); err != nil {
			return nil, refusal.Invalid.Wrap(err)
		}
		if !isKnown(s, id) {
			return nil, refusal.NotFound.Errorf("ring %s knows no node %q: 'ringward ring show %[1]s' lists its members", s.Ring.Name(), id)
		}
	}
	return ids, nil
}

// isKnown reports whether a node is a member, runs, is about to join, or has left.
func isKnown(s *transition.State, id string) bool {
	_, isMember := s.Ring.Node(id)
	_, runs := s.Leases[id]
	if isMember || runs {
		return true
	}
	return slices.ContainsFunc(s.Departed, func(d transition.Departure) bool { return d.ID == id }) ||
		slices.ContainsFunc(s.Open, func(c transition.Change) bool { return c.Batch.Adds(id) })
}

// Stoppable says whether nodes can all stop now. They can if each range in which a
// running one has a part is served without them, or is handed over as they stop.
//
// It errs on the safe side. It counts only on nodes that have caught up and have
// acknowledged the range's version, whether or not that is due. And it takes a node
// that is starting or lagging to be needed like any other, since it is about to serve.
func (f *Facts) Stoppable(ids []string) health.Verdict {
	t := &trial{Facts: f, stopping: map[string]bool{}, needed: map[string]bool{}, unfit: findings{}}
	for _, id := range ids {
		if m := f.members[id]; m != nil && f.runs(m) {
			t.stopping[id] = true
		}
	}
	// Nothing can interrupt a cutover, so one that is stuck would keep a handover from starting.
	t.handsOver = f.canTakeOver(t.stopping) && f.ring.Phase() != ring.Cutover
	isStopping := func(id string) bool { return t.stopping[id] }
	for rg := range f.ring.All() {
		if slices.ContainsFunc(rg.Owners, isStopping) || slices.ContainsFunc(rg.Next, isStopping) {
			t.judge(rg)
		}
	}
	return health.Verdict{
		Stoppable: len(t.lost) == 0,
		Nodes:     ids,
		Needed:    t.lost.Fraction(),
		Reasons:   t.reasons(),
		Notes:     t.notes(ids),
	}
}

// runs reports whether a member serves, or may be about to.
func (f *Facts) runs(m *member) bool {
	mayBeAboutTo := m.fault == health.Starting || m.fault == health.NewAddress || m.fault == health.Lapsed
	return f.serves(m) || mayBeAboutTo
}

// serves reports whether a member serves, or would if it had ranges. One that fails to
// acquire all that it owns does not.
func (f *Facts) serves(m *member) bool {
	const roundingError = 1e-9
	acquiresNothing := m.unacquired != nil && m.unacquired.Fraction >= f.ring.Share(m.ID)-roundingError
	return m.fault == "" && !acquiresNothing
}

// canTakeOver reports whether the ranges of stateless nodes have somewhere to go, if
// those in stopping are left out.
func (f *Facts) canTakeOver(stopping map[string]bool) bool {
	takers := 0
	for id, m := range f.members {
		if !stopping[id] && f.takesRanges(m) {
			takers++
		}
	}
	return !f.held() && takers >= lease.Majority(f.ring.Settings().Replicas)
}

// takesRanges reports whether a member would be given more ranges, and would serve them.
func (f *Facts) takesRanges(m *member) bool {
	return f.serves(m) && m.State == ring.Active && !m.departing && !m.cordoned
}

// trial is what would happen if some nodes stopped.
type trial struct {
	*Facts
	// stopping are those of the nodes that run. To stop any other changes nothing.
	stopping map[string]bool
	// handsOver says that the stateless ones among them can hand their ranges over.
	handsOver bool

	// lost are the spans that would not be served.
	lost ring.Spans
	// needed are the stopping nodes that have a part in those.
	needed map[string]bool
	// unfit are the other nodes of those spans that cannot be counted on.
	unfit findings
	// lostWhileMoving says that a lost span would be served if it were not moving.
	lostWhileMoving bool
	// lostAtRest says that one would not.
	lostAtRest bool
	// interruptsCopy says that a stopping node receives a range.
	interruptsCopy bool
}

func (t *trial) judge(rg ring.Range) {
	if t.outlasts(rg) {
		t.interruptsCopy = t.interruptsCopy || t.hasStoppingReceiver(rg)
		return
	}
	t.lost = t.lost.Add(rg.Span)
	atRest := ring.Range{Span: rg.Span, Owners: rg.Final()}
	if rg.Moving && t.outlasts(atRest) {
		t.lostWhileMoving = true
	} else {
		t.lostAtRest = true
	}
	for _, id := range rg.Writers(t.ring.Phase()) {
		m := t.members[id]
		cause := t.problemOf(m, rg, everyVersion)
		switch {
		case t.stopping[id]:
			t.needed[id] = true
		case cause != "":
			t.unfit.add(cause, m)
		}
	}
}

// outlasts reports whether a range is served once the nodes have stopped, in this
// phase and in those to come.
func (t *trial) outlasts(rg ring.Range) bool {
	remains := func(m *member) bool {
		if t.stopping[m.ID] {
			return m.Stateless && t.handsOver
		}
		return m.silence(rg, everyVersion) == "" && !m.catchingUp
	}
	// A timed ring's phases pass whoever is down. The other rules need the new owners as it is.
	finalOwnerRemains := len(rg.Final()) == 0 || t.count(rg.Final(), remains) > 0
	return t.served(rg, remains) && finalOwnerRemains
}

func (t *trial) hasStoppingReceiver(rg ring.Range) bool {
	if !t.ring.Settings().Leased() || t.ring.Phase() == ring.Cutover {
		return false
	}
	return t.count(rg.Next, func(m *member) bool { return t.stopping[m.ID] && lease.RoleOf(t.ring, m.Node, rg).Incoming }) > 0
}

func (t *trial) reasons() []string {
	if len(t.lost) == 0 {
		return nil
	}
	needed := slices.Sorted(maps.Keys(t.needed))
	reasons := []string{sentence(needed, "{is} needed to serve "+change.Percent(t.lost.Fraction())+" of the keys.")}
	var unfit []string
	for _, found := range t.unfit {
		unfit = append(unfit, t.whatIsWrong(found))
	}
	slices.Sort(unfit)
	reasons = append(reasons, unfit...)
	return append(reasons, change.Inflect(needed, t.wayToStop(needed)))
}

func (t *trial) wayToStop(needed []string) string {
	name := t.ring.Name()
	allStateless := t.count(needed, func(m *member) bool { return m.Stateless }) == len(needed)
	switch {
	case t.lostWhileMoving && !t.lostAtRest:
		return "Those keys are moving. Wait until they have moved."
	case len(t.unfit) > 0:
		return "Wait until the other owners of those keys are well."
	case t.held():
		return fmt.Sprintf("The ring is held after a restore, so no other node can take over: see 'ringward status %s'.", name)
	case allStateless && t.canTakeOver(t.stopping):
		return "Wait until the running cutover has ended, so that {it} can hand {its} ranges over."
	case allStateless:
		return "Too few other nodes are ready to take {its} ranges over. Start more first."
	case t.handoff() == ring.Timed:
		return fmt.Sprintf("Move the keys away first, with 'ringward leave %s ID...'.", name)
	case len(needed) > 1 && t.ring.Settings().Replicas > 2:
		return fmt.Sprintf("Stop fewer nodes at a time, or move {its} ranges away first, with 'ringward cordon %s ID... --drain'.", name)
	}
	return fmt.Sprintf("Move {its} ranges away first, with 'ringward cordon %s ID... --drain'. That needs other nodes to take them.", name)
}

func (t *trial) notes(ids []string) []string {
	var outside, idle, stateless []string
	for _, id := range ids {
		m := t.members[id]
		switch {
		case m == nil:
			outside = append(outside, id)
		case !t.runs(m):
			idle = append(idle, id)
		case m.Stateless && t.handsOver:
			stateless = append(stateless, id)
		}
	}
	var notes []string
	note := func(ids []string, rest string) {
		if len(ids) > 0 {
			notes = append(notes, sentence(ids, rest))
		}
	}
	note(outside, "{is} outside the ring, and own{s} nothing.")
	note(idle, "serve{s} nothing as it is, so stopping {them} changes nothing.")
	note(stateless, "hand{s} {its} ranges over when closed. Do not kill {them}.")
	if t.interruptsCopy {
		notes = append(notes, "Stopping interrupts a copy, which must then be made again.")
	}
	return notes
}
