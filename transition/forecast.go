package transition

import (
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/ring/change"
)

// A forecast looks only so far ahead, since each step builds a ring and each
// transition that it starts runs placement.
const (
	maxForecastSteps  = 32
	maxForecastStarts = 4
)

// forecast is the state from which a change will start, if the nodes that are
// up do their duties and those that are down stay down. It comes from running
// the machine's own steps on a copy of the state.
type forecast struct {
	*State
	// subject is the change that the forecast is for.
	subject Change
	// starts counts the transitions that have been started before the subject's.
	starts int
	// notes say what happens to other changes first.
	notes []string
	// waits are what holds the change up meanwhile, and may do so for good.
	waits []change.Wait
}

// forecast runs the ring up to the start of a change: an open one, or one without
// an id, which is taken to be stored now.
func (s *State) forecast(subject Change) (*forecast, error) {
	// The waves of a change end where one would, and there may be thousands.
	inOneWave := *s
	inOneWave.inOneWave = true
	f := &forecast{State: &inOneWave, subject: subject}
	if subject.ID == 0 {
		f.storeSubject()
	}
	for steps := 0; ; steps++ {
		outOfSteps := steps >= maxForecastSteps
		if f.Active == nil && (outOfSteps || f.starts >= maxForecastStarts) {
			f.notes = append(f.notes, "more changes may come first than this plan takes into account")
			return f, nil
		}
		next := f.nextStep
		if outOfSteps {
			next = f.endPhase // a change can be planned only from a stable ring
		}
		step, err := next()
		if err != nil || step == nil {
			return f, err
		}
		f.take(step)
	}
}

// storeSubject makes the subject the newest open change, in a copy of the state.
func (f *forecast) storeSubject() {
	f.subject.ID = 1
	if len(f.Open) > 0 {
		f.subject.ID = f.Open[len(f.Open)-1].ID + 1
	}
	stored := *f.State
	stored.Open = append(slices.Clip(f.Open), f.subject)
	f.State = &stored
}

func (f *forecast) isSubject(c Change) bool { return c.ID == f.subject.ID }

func (f *forecast) withoutSubject(changes []Change) []Change {
	return filter(changes, func(c Change) bool { return !f.isSubject(c) })
}

// nextStep follows Machine.Next. It returns the step that comes before the subject, or
// nil once it is the subject's turn.
func (f *forecast) nextStep() (*Step, error) {
	now := f.Ring.Time()
	// A restored ring's nodes have yet to ask for their leases.
	up, down := f.unpublished()
	if len(up)+len(down) > 0 && f.Ring.Held() == 0 {
		return f.publish(up, down, now)
	}
	cancelled := f.cancelPending(now)
	if cancelled != nil && !cancelled.ends(f.subject.ID) {
		return cancelled, nil
	}
	q := f.queue()
	otherInstant := f.withoutSubject(q.instant)
	switch {
	case q.withdrawn != nil && !f.isSubject(*q.withdrawn):
		return f.endStep([]Change{*q.withdrawn}, change.Aborted, "it is withdrawn, since its node is removed", now), nil
	case len(otherInstant) > 0:
		return f.applyInstant(otherInstant, now)
	case len(q.instant) > 0:
		return nil, nil // the subject itself is instant
	case f.Active != nil:
		return f.endPhase()
	}
	return f.startAnother(&q)
}

// endPhase aborts the running transition if the machine would, at once or
// after waiting in vain for a node that is down. Otherwise it moves it on.
func (f *forecast) endPhase() (*Step, error) {
	now := f.Ring.Time()
	m := Machine{clock: Clock{Now: now}}
	step, err := m.drive(f.State)
	if err != nil {
		return nil, err
	}
	if step != nil {
		f.noteInterruption(step)
		return step, nil
	}
	if inVain := f.waitsForDownNodes(); len(inVain) > 0 {
		f.waits = append(f.waits, inVain...)
		for _, waited := range []time.Duration{f.patience(0), time.Duration(f.Ring.Settings().PhaseTimeout)} {
			m.clock.Now = now.Add(waited)
			step, err = m.drive(f.State)
			if err != nil || step != nil {
				return step, err
			}
		}
	}
	return f.advance(now)
}

// noteInterruption says what it costs the running changes, if a step undoes them for
// another attempt or ends their overlap early.
func (f *forecast) noteInterruption(step *Step) {
	undone := step.Entry.Aborted != ""
	var cost string
	switch {
	case undone:
		cost = "loses its running wave, and goes on by itself afterwards"
	case !f.rules().phasesAwaitNodes && f.overlap() > 0:
		cost = "skips the rest of its overlap"
	default:
		return
	}
	for _, c := range f.running() {
		isGivenUp := step.ends(c.ID) || step.Head.isTakenBack(c.ID) && !c.reverses
		if !undone || !isGivenUp {
			f.notes = append(f.notes, fmt.Sprintf("change %d (%s) %s", c.ID, c.Summary, cost))
		}
	}
}

func (f *forecast) waitsForDownNodes() []change.Wait {
	if !f.rules().phasesAwaitNodes {
		return nil
	}
	return filter(f.barrier().waits(), func(w change.Wait) bool { return !f.isUp(w.Node) })
}

// startAnother starts what goes before the subject, or returns nil if nothing does.
// Changes that would share its transition count as that too, so that its plan shows
// only its own effects.
func (f *forecast) startAnother(q *queue) (*Step, error) {
	var earlier []Change
	for _, group := range f.groups(q.ready) {
		earlier = append(earlier, f.withoutSubject(group)...)
		if slices.ContainsFunc(group, f.isSubject) {
			break
		}
	}
	q.ready = earlier
	now := f.Ring.Time()
	if step := f.start(q, now); step != nil {
		return step, nil
	}

	first, waits := f.changeInTheWay(q)
	if first == 0 {
		return nil, nil
	}
	// The subject will not start before that change is done, so take it to be.
	f.waits = append(f.waits, waits...)
	f.starts++
	c := f.openChange(first)
	p, err := f.propose([]Change{c})
	if err != nil {
		return f.failStep(c, err, now), nil
	}
	return p.completeAtOnce(p.draft(now))
}

// changeInTheWay returns the waiting change at the front of the line that the subject
// is in, or zero, and what the subject's status would say.
func (f *forecast) changeInTheWay(q *queue) (first uint64, waits []change.Wait) {
	first = q.behind[f.subject.ID]
	waits = q.waits[f.subject.ID]
	if len(waits) == 0 {
		waits, _ = f.awaitCopies([]Change{f.subject}) // an error shows when the subject starts
		if len(waits) > 0 {
			first = f.earlierChangeThatMayHelp(f.subject.ID)
		}
	}
	if paused := f.pausedChangeUndoneBy([]Change{f.subject}); paused != 0 && len(waits) == 0 {
		return paused, f.waitsOf(f.LeftOut)
	}
	for q.behind[first] != 0 {
		first = q.behind[first]
	}
	return first, waits
}

func (f *forecast) take(step *Step) {
	if f.Active == nil && step.Head.Active != nil {
		f.starts++
	}
	for _, ended := range step.Ended {
		if ended.State == change.Done {
			f.notes = append(f.notes, fmt.Sprintf("change %d (%s) comes first", ended.ID, ended.Summary))
		} else {
			f.notes = append(f.notes, fmt.Sprintf("change %d (%s) would not be carried out: %s", ended.ID, ended.Summary, ended.Error))
		}
	}
	f.recordCordons(step)
	f.State = f.After(step)
}

// subjectWithCompanions returns the subject, and then any changes without which it cannot run.
func (f *forecast) subjectWithCompanions() []Change {
	changes := []Change{f.subject}
	last := f.lastRemovals(f.queue().ready)
	if slices.ContainsFunc(last, f.isSubject) {
		changes = append(changes, f.withoutSubject(last)...)
	}
	return changes
}
