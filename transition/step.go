package transition

import (
	"slices"
	"strings"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// seal makes the step that commits a draft on behalf of some changes.
func (s *State) seal(draft *ring.Delta, causes []Change) (*Step, error) {
	next, err := s.Ring.Next(draft)
	if err != nil {
		return nil, err
	}
	const maxCauses = 20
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
	return &Step{Ring: next, Delta: draft, Entry: entry, Head: s.Head}, nil
}

// end returns a step that ends changes and makes no epoch.
func (s *State) end(changes []Change, state change.State, why string, now time.Time) *Step {
	step := &Step{Head: s.Head}
	for _, c := range changes {
		step.Ended = append(step.Ended, c.Ended(state, why, s.Ring.Epoch(), now))
	}
	return step
}

// ending adds changes that end with the step's epoch.
func (step *Step) ending(changes []Change, state change.State, why string) *Step {
	for _, c := range changes {
		step.Ended = append(step.Ended, c.Ended(state, why, step.Ring.Epoch(), step.Ring.Time()))
	}
	return step
}

// Ended returns the status of the change once it has ended.
func (c *Change) Ended(state change.State, why string, epoch uint64, now time.Time) change.Status {
	// Hundreds of changes can end in one etcd transaction, whose size is limited.
	const maxWhy = 700
	if len(why) > maxWhy {
		why = strings.ToValidUTF8(why[:maxWhy], "") + "..."
	}
	return change.Status{Cause: c.Cause, State: state, WaitingOn: []change.Wait{}, Error: why, Epoch: epoch, Asked: c.Asked, Ended: now.UTC()}
}

// setNodes makes a draft lead to exactly these members, which are sorted by id.
func (s *State) setNodes(draft *ring.Delta, nodes []ring.Node) {
	for _, n := range nodes {
		old, was := s.Ring.Node(n.ID)
		_, differs := change.Between(old, n)
		if !was || differs || old.State != n.State || old.Storage != n.Storage || old.Stateless != n.Stateless || old.Waived != n.Waived {
			draft.Nodes = append(draft.Nodes, n)
		}
	}
	for _, old := range s.Ring.Nodes() {
		if _, kept := slices.BinarySearchFunc(nodes, old, byID); !kept {
			draft.Gone = append(draft.Gone, old.ID)
		}
	}
}

func (s *State) setSettings(draft *ring.Delta, settings ring.Settings) {
	if settings != s.Ring.Settings() {
		draft.Settings = &settings
	}
}

// departures returns the state's, with the nodes that a draft removes.
func (s *State) departures(draft *ring.Delta, removed bool) []Departure {
	if len(draft.Gone) == 0 || !s.Ring.Settings().Leased() {
		return nil
	}
	gone := setOf(draft.Gone)
	var list []Departure
	stayOut := map[string]bool{}
	for _, d := range s.Departed {
		if gone[d.ID] {
			stayOut[d.ID] = d.Removed
		} else {
			list = append(list, d)
		}
	}
	for _, id := range draft.Gone {
		n, _ := s.Ring.Node(id)
		list = append(list, Departure{id, n.Storage, removed || stayOut[id]})
	}
	return list[max(0, len(list)-maxDeparted):]
}

func byID(a, b ring.Node) int { return strings.Compare(a.ID, b.ID) }
