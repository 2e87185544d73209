package transition

import (
	"slices"
	"strings"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Step is what must be stored, whole or not at all, to move a ring on.
type Step struct {
	// Ring is the new epoch, with its Delta and history Entry. It is nil if the
	// step only ends changes or alters the head.
	Ring  *ring.Ring
	Delta *ring.Delta
	Entry change.Entry
	Head  Head
	Ended []change.Status
	// Departed, unless nil, replaces the state's.
	Departed []Departure
}

// maxCauses is how many of an epoch's changes its history entry lists.
const maxCauses = 20

// epochStep returns the step that commits a draft as the next epoch, on behalf of some changes.
func (s *State) epochStep(draft *ring.Delta, causes []Change) (*Step, error) {
	next, err := s.Ring.Next(draft)
	if err != nil {
		return nil, err
	}
	entry := change.Entry{Epoch: draft.Epoch, Phase: draft.Phase, Time: draft.Time}
	var summaries []string
	for i, c := range causes {
		if i < maxCauses {
			entry.Changes = append(entry.Changes, c.Cause)
		}
		summaries = append(summaries, c.Summary)
		entry.Nodes = append(entry.Nodes, c.Batch.Nodes()...)
	}
	entry.Summary = change.Some(summaries)
	slices.Sort(entry.Nodes)
	entry.Nodes = slices.Compact(entry.Nodes)
	step := &Step{Ring: next, Delta: draft, Entry: entry, Head: s.Head}
	step.Head.MarkedByCheck = s.markedByCheckAfter(causes)
	return step, nil
}

// endStep returns a step that ends changes and makes no epoch. Any that are half done are taken back first.
func (s *State) endStep(changes []Change, state change.State, why string, now time.Time) *Step {
	step := &Step{Head: s.Head}
	s.giveUp(step, changes, Ending{State: state, Why: why}, now)
	return step
}

// failStep returns a step that ends one change as failed.
func (s *State) failStep(c Change, err error, now time.Time) *Step {
	if c.reverses {
		// If not even that epoch can be made, the change stays open and is tried again.
		step, _ := s.endWithoutTakingBack(c, err, now)
		return step
	}
	return s.endStep([]Change{c}, change.Failed, err.Error(), now)
}

// end has changes end with the step's epoch.
func (step *Step) end(changes []Change, state change.State, why string) {
	for _, c := range changes {
		step.Ended = append(step.Ended, c.Ended(state, why, step.Ring.Epoch(), step.Ring.Time()))
	}
	step.forgetEnded()
}

// ends reports whether the step ends a change.
func (step *Step) ends(id uint64) bool {
	return slices.ContainsFunc(step.Ended, func(ended change.Status) bool { return ended.ID == id })
}

// Ended returns the status of the change once it has ended.
func (c *Change) Ended(state change.State, why string, epoch uint64, now time.Time) change.Status {
	return change.Status{Cause: c.Cause, State: state, WaitingOn: []change.Wait{}, Error: shortWhy(why), Epoch: epoch, Asked: c.Asked, Ended: now.UTC()}
}

// shortWhy cuts a reason short. Hundreds of changes can end in one etcd transaction, whose size is limited.
func shortWhy(why string) string {
	const maxWhy = 700
	if len(why) <= maxWhy {
		return why
	}
	return strings.ToValidUTF8(why[:maxWhy], "") + "..."
}

// setNodes makes a draft lead to exactly these members, which are sorted by id.
func (s *State) setNodes(draft *ring.Delta, nodes []ring.Node) {
	for _, n := range nodes {
		old, wasMember := s.Ring.Node(n.ID)
		if !wasMember || nodesDiffer(old, n) {
			draft.Nodes = append(draft.Nodes, n)
		}
	}
	for _, old := range s.Ring.Nodes() {
		if _, kept := slices.BinarySearchFunc(nodes, old, byID); !kept {
			draft.Gone = append(draft.Gone, old.ID)
		}
	}
}

func nodesDiffer(a, b ring.Node) bool {
	_, fieldsDiffer := change.Between(a, b)
	disksDiffer := a.Storage != b.Storage || a.Stateless != b.Stateless
	return fieldsDiffer || disksDiffer || a.State != b.State || a.Waived != b.Waived
}

func (s *State) setSettings(draft *ring.Delta, settings ring.Settings) {
	if settings != s.Ring.Settings() {
		draft.Settings = &settings
	}
}

func byID(a, b ring.Node) int { return strings.Compare(a.ID, b.ID) }
