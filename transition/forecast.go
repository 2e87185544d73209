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
	subject Change
	starts  int
	// notes say what happens to other changes first.
	notes []string
	// waits are what holds the change up meanwhile, and may do so for good.
	waits []change.Wait
}

// forecast runs the ring up to the start of a change: an open one, or one that
// is taken to be stored now.
func (s *State) forecast(subject Change) (*forecast, error) {
	f := &forecast{State: s, subject: subject}
	if subject.ID == 0 {
		f.subject.ID = 1
		if len(s.Open) > 0 {
			f.subject.ID += s.Open[len(s.Open)-1].ID
		}
		stored := *s
		stored.Open = append(slices.Clip(s.Open), f.subject)
		f.State = &stored
	}
	for steps := 0; ; steps++ {
		if f.Active == nil && (steps >= maxForecastSteps || f.starts >= maxForecastStarts) {
			f.notes = append(f.notes, "more changes may come first than this plan takes into account")
			return f, nil
		}
		step, err := f.next(steps >= maxForecastSteps)
		if err != nil || step == nil {
			return f, err
		}
		f.take(step)
	}
}

// next returns the step that comes before the subject, or nil at its turn. In a
// hurry it only ends the running transition.
func (f *forecast) next(hurry bool) (*Step, error) {
	if hurry {
		return f.endPhase()
	}
	now := f.Ring.Time()
	// A restored ring's nodes have yet to ask for their leases.
	up, down := f.unpublished()
	if len(up)+len(down) > 0 && f.Ring.Held() == 0 {
		return f.publish(up, down, now)
	}
	cancelled := f.cancel(now)
	if cancelled != nil && cancelled.Ended[0].ID != f.subject.ID {
		return cancelled, nil
	}
	v := f.survey()
	otherInstant := slices.DeleteFunc(slices.Clone(v.instant), f.isSubject)
	switch {
	case v.withdrawn != nil && !f.isSubject(*v.withdrawn):
		return f.end([]Change{*v.withdrawn}, change.Aborted, "it is withdrawn, since its node is removed", now), nil
	case len(otherInstant) > 0:
		return f.applyInstant(otherInstant, now)
	case len(v.instant) > 0:
		return nil, nil
	case f.Active != nil:
		return f.endPhase()
	}
	return f.startAnother(&v)
}

func (f *forecast) isSubject(c Change) bool { return c.ID == f.subject.ID }

// subjectWithCompanions returns the subject, and then any changes without which it cannot run.
func (f *forecast) subjectWithCompanions() []Change {
	changes := []Change{f.subject}
	last := f.lastRemovals(f.survey().ready)
	if slices.ContainsFunc(last, f.isSubject) {
		changes = append(changes, slices.DeleteFunc(last, f.isSubject)...)
	}
	return changes
}

// endPhase aborts the running transition if the machine would, at once or
// after waiting in vain for a node that is down. Otherwise it moves it on.
func (f *forecast) endPhase() (*Step, error) {
	now := f.Ring.Time()
	m := Machine{clock: Clock{Now: now}}
	step, err := m.drive(f.State)
	if err == nil && step == nil && f.Ring.Settings().Leased() {
		stuck := slices.DeleteFunc(f.barrier().waits(), func(w change.Wait) bool {
			n, _ := f.Ring.Node(w.Node)
			return n.Up
		})
		if len(stuck) > 0 {
			f.waits = append(f.waits, stuck...)
			m.clock.Now = now.Add(time.Duration(f.Ring.Settings().PhaseTimeout))
			step, err = m.drive(f.State)
		}
	}
	if err != nil || step != nil {
		return step, err
	}
	return f.advance(now)
}

// startAnother starts what goes before the subject. Changes that would share
// its transition count as that too, so that its plan shows only its own effects.
func (f *forecast) startAnother(v *survey) (*Step, error) {
	var earlier []Change
	for _, group := range f.groups(v.ready) {
		earlier = append(earlier, slices.DeleteFunc(slices.Clone(group), f.isSubject)...)
		if slices.ContainsFunc(group, f.isSubject) {
			break
		}
	}
	v.ready = earlier
	step := f.start(v, f.Ring.Time())
	if step != nil {
		return step, nil
	}
	first, waits := v.behind[f.subject.ID], v.waits[f.subject.ID]
	if len(waits) == 0 {
		waits, _ = f.awaitCopies([]Change{f.subject}) // an error shows when the subject starts
		if len(waits) > 0 {
			first = f.countedOn(f.subject.ID)
		}
	}
	if first == 0 {
		return nil, nil
	}
	// The subject is queued behind a change that waits. It will not start before
	// that one is done, so take it to be.
	for v.behind[first] != 0 {
		first = v.behind[first]
	}
	f.waits = append(f.waits, waits...)
	f.starts++
	p, err := f.propose([]Change{f.open(first)})
	if err != nil {
		return f.end([]Change{f.open(first)}, change.Failed, err.Error(), f.Ring.Time()), nil
	}
	return p.atOnce(p.draft(f.Ring.Time()))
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
	f.State = f.After(step)
}

// open returns an open change by its id.
func (s *State) open(id uint64) Change {
	return s.Open[slices.IndexFunc(s.Open, func(c Change) bool { return c.ID == id })]
}
