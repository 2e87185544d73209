package transition_test

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

// The functions here print what the scripts in testdata expect.

func (s *script) span(span ring.Span) string {
	name := func(hash uint64) string {
		settings := s.state.Ring.Settings()
		if settings.Placement == ring.Balanced {
			return strconv.Itoa(ring.Partition(hash, settings.Partitions))
		}
		if hash == math.MaxUint64 {
			return "max"
		}
		return strconv.FormatUint(hash, 10)
	}
	return name(span.First) + "-" + name(span.Last)
}

func (s *script) ranges(ranges []ring.Range) string {
	if s.state.Ring.Settings().Adopted() {
		return s.shares() // such a ring has hundreds of ranges
	}
	var parts []string
	for _, rg := range ranges {
		owners := cmp.Or(strings.Join(rg.Owners, ","), "nobody")
		if rg.Moving {
			owners += ">" + cmp.Or(strings.Join(rg.Next, ","), "nobody")
		}
		parts = append(parts, fmt.Sprintf("%s %s v%d", s.span(rg.Span), owners, rg.Version))
	}
	return strings.Join(parts, " | ")
}

func (s *script) shares() string {
	var parts []string
	for _, n := range s.state.Ring.Nodes() {
		parts = append(parts, fmt.Sprintf("%s %.0f%%", n.ID, 100*s.state.Ring.Share(n.ID)))
	}
	return strings.Join(parts, " | ")
}

func (s *script) sayStep(step *transition.Step) {
	if step.Ring != nil {
		s.say("epoch %d %s: %s", step.Ring.Epoch(), step.Ring.Phase(), step.Entry.Summary)
		if step.Entry.Aborted != "" {
			s.say("  undone: %s", step.Entry.Aborted)
		}
		beginsOrEnds := step.Ring.Phase() == ring.Announce || step.Ring.Phase() == ring.Stable
		if beginsOrEnds && len(step.Delta.Ranges) > 0 {
			s.say("  %s", s.ranges(step.Ring.Ranges()))
		}
	}
	for _, status := range step.Ended {
		if status.Error == step.Entry.Aborted {
			s.say("change %d %s", status.ID, status.State)
		} else {
			s.say("change %d %s: %s", status.ID, status.State, status.Error)
		}
	}
}

// sayHeldBack prints the removals that are held back, when they differ from the last.
func (s *script) sayHeldBack() {
	if reflect.DeepEqual(s.heldBack, s.state.HeldBack) {
		return
	}
	s.heldBack = s.state.HeldBack
	for _, held := range s.heldBack {
		s.say("held back, %s: %s", strings.Join(held.Nodes, ", "), held.Why)
	}
}

func (s *script) sayWaits(waits []change.Wait) {
	for _, wait := range waits {
		if wait.Until.IsZero() {
			s.say("  waits: %s", wait.Why)
		} else {
			s.say("  waits: %s, until %s", wait.Why, wait.Until.Format(time.RFC3339))
		}
	}
}

func (s *script) show() {
	for _, n := range s.state.Ring.Nodes() {
		s.say("%s at %s: %s, up=%t", n.ID, n.Addr, n.State, n.Up)
	}
}

func (s *script) plan(b change.Batch) {
	plan, err := s.state.Plan(b)
	if err != nil {
		s.say("refused: %v", err)
		return
	}
	s.say("from epoch %d, %.0f%% moves", plan.Epoch, 100*plan.Moved)
	for _, effect := range plan.Effects {
		s.say("  %s", strings.TrimSpace(effect.Node+" "+effect.Text))
	}
	if plan.NothingToDo {
		s.say("  nothing to do")
	}
	if plan.UnderWay != 0 {
		s.say("  under way as change %d", plan.UnderWay)
	}
	if plan.Refusal != "" {
		s.say("  would be refused")
	}
	for _, risk := range plan.AtRisk {
		s.say("  at risk: %s %v", s.span(risk.Span), risk.Owners)
	}
	for _, note := range plan.Notes {
		s.say("  note: %s", note)
	}
	s.sayWaits(plan.WaitingOn)
}

func (s *script) duties(id string) {
	d := s.state.Duties(id, s.state.Leases[id].Claim, s.state.Unsettled())
	s.say("%s (%s)", id, d.Standing)
	for _, serve := range d.Serve {
		text := "  serve " + s.span(serve.Span)
		for i, does := range []bool{serve.Read, serve.Write, serve.Source, serve.Receive} {
			if does {
				text += []string{" read", " write", " source", " receive"}[i]
			}
		}
		if serve.Forward != nil {
			text += " forward to " + serve.Forward.ID
		}
		s.say("%s", text)
	}
	for _, c := range d.Clear {
		s.say("  clear %s", s.span(c.Span))
	}
	for _, c := range d.Copy {
		var ids []string
		for _, source := range c.Sources {
			ids = append(ids, source.ID)
		}
		s.say("  copy %s from %d of %v", s.span(c.Span), c.Need, ids)
	}
	for _, span := range d.Drop {
		s.say("  drop %s", s.span(span))
	}
}
