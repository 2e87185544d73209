package transition

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// A new pace waits for nothing, since it is most wanted while a long move runs. So
// the pace in a batch is set at once, even if the rest of the batch must wait.

// PaceRecord is the part of the head that holds the ring's pace.
type PaceRecord struct {
	// Set is nil while the ring has the default pace.
	Set *ring.Pace `json:"set,omitempty"`
	// Through is the newest change whose pace has been set.
	Through uint64 `json:"through,omitempty"`
}

// Pace returns the ring's pace, with the defaults filled in.
func (h *Head) Pace() ring.Pace {
	if h.Paced.Set == nil {
		return ring.DefaultPace()
	}
	return *h.Paced.Set
}

// hasPaceToSet reports whether an open change has a pace that is still to take effect.
func (s *State) hasPaceToSet(c *Change) bool {
	return c.ID > s.Paced.Through && c.Batch.SetsPace() && c.Abort == "" && s.checkEpoch(&c.Batch) == nil
}

// setPace returns the step that sets the oldest pace which is still to be set, or nil.
func (s *State) setPace(now time.Time) (*Step, error) {
	for c := range s.pending() {
		if !s.hasPaceToSet(c) {
			continue
		}
		step := &Step{Head: s.Head}
		// The epoch differs in nothing from the last. It puts the change into history,
		// and tells watchers of it. A batch with more to do gets its epochs later.
		if c.Batch.OnlySetsPace() {
			var err error
			step, err = s.epochStep(s.Ring.Draft(now), []Change{*c})
			if err != nil {
				return nil, err
			}
			step.end([]Change{*c}, change.Done, "")
		}
		step.Head.Paced = PaceRecord{Set: new(c.Batch.Pacing().Onto(s.Pace())), Through: c.ID}
		return step, nil
	}
	return nil, nil
}

// paceAfterOpenChanges returns the pace that the ring is about to have.
func (s *State) paceAfterOpenChanges() ring.Pace {
	pace := s.Pace()
	for c := range s.pending() {
		if s.hasPaceToSet(c) {
			pace = c.Batch.Pacing().Onto(pace)
		}
	}
	return pace
}

// altersPace reports whether a batch asks for another pace than the ring is about to have.
func (s *State) altersPace(b *change.Batch) bool {
	pace := s.paceAfterOpenChanges()
	return b.Pacing().Onto(pace) != pace
}

// paceEffects lists what a batch changes in the pace.
func (s *State) paceEffects(b *change.Batch) (list []change.Effect) {
	before := s.Pace()
	after := b.Pacing().Onto(before)
	add := func(name, from, to, text string) {
		if from != to {
			text = cmp.Or(text, fmt.Sprintf("Sets %s from %s to %s.", name, from, to))
			list = append(list, change.Effect{Kind: change.Sets, Field: name, From: from, To: to, Text: text})
		}
	}
	add("copy_rate", before.CopyRate.String(), after.CopyRate.String(), "")
	add("max_moving", fractionOrNone(before.MaxMoving), fractionOrNone(after.MaxMoving), "")
	add("repair_every", before.RepairEvery.String(), after.RepairEvery.String(), "")
	pausing := "Lets the ring start waves again."
	if after.Paused {
		pausing = "Pauses the ring: no new wave starts, except for repairs."
	}
	add("paused", strconv.FormatBool(before.Paused), strconv.FormatBool(after.Paused), pausing)
	return list
}

func fractionOrNone(fraction float64) string {
	if fraction == 0 {
		return "none"
	}
	return strconv.FormatFloat(fraction, 'f', -1, 64)
}
