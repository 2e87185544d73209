package transition

import (
	"maps"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// heaviestToLightest is how many times lighter than the heaviest member a member
// may be made before it counts as removed. It then holds next to nothing.
const heaviestToLightest = 100

// CheckRole refuses a batch that takes more out of the ring than its asker may.
// An operator may take all. But every node of a fleet holds the role node, so with
// that role one faulty script or one lost token must not be able to empty the ring.
//
// What only has to wait for other changes is refused as a Limit, which the node
// library asks for again. So nodes that all leave at once go a third at a time.
func (s *State) CheckRole(b change.Batch, by Asker) error {
	if !by.Node {
		return nil
	}
	before := s.afterOpenChangesFor(&b).nodes
	after := withBatch(before, &b)
	leaving := filter(b.Leave, func(id string) bool {
		_, memberLater := before[id]
		return memberLater || s.isMember(id)
	})
	if len(after) == 0 && slices.ContainsFunc(leaving, s.isMember) {
		return errLastMember
	}
	requestsSayWhoIsUp := !s.rules().nodesHoldLeases
	takesLastUp := s.Ring.NumNodes() > 0 && anyUp(before) && !anyUp(after)
	if requestsSayWhoIsUp && takesLastUp {
		return refusal.Forbidden.Errorf("no member would be up, and the role node never takes out the last: bring another up first, or ask an operator")
	}
	if b.Stopping != "" {
		return s.checkAbortsNoOperator(leaving)
	}
	if err := s.checkAtMostAThird(leaving, before, after); err != nil {
		return err
	}
	return s.checkAbortsNoOperator(leaving)
}

// checkAtMostAThird limits how many nodes a batch removes or nearly empties, alone and
// with the open changes. before and after are the members that the open changes will
// leave, without the batch and with it.
func (s *State) checkAtMostAThird(leaving []string, before, after map[string]ring.Node) error {
	removed := setOf(leaving)
	emptiedBefore := s.nearlyEmptied(before)
	for id := range s.nearlyEmptied(after) {
		if !emptiedBefore[id] {
			removed[id] = true
		}
	}
	if len(removed) == 0 {
		return nil
	}
	members := s.establishedMembers()
	allowed := change.MostRemovals(members)
	if len(removed) > allowed {
		return refusal.Forbidden.Errorf("the change removes %d nodes, or leaves them next to no keys (%s), and the role node may do that to %d of this ring's %d at once: ask for fewer, or ask an operator",
			len(removed), change.Some(slices.Sorted(maps.Keys(removed))), allowed, members)
	}
	// Changes that are open together can run as one transition, so they count as one.
	others := s.removedByNodes(emptiedBefore)
	maps.Copy(removed, others)
	if len(removed) > allowed {
		return refusal.Limit.Errorf("open changes remove %s already, and the role node may remove %d of this ring's %d members at once: ask again when they have ended, or ask an operator",
			change.Some(slices.Sorted(maps.Keys(others))), allowed, members)
	}
	return nil
}

var errLastMember = refusal.Forbidden.Errorf("the ring would have no members, and the role node never removes the last: join another node first, or ask an operator")

// checkLeavesAMember repeats a rule of CheckRole as a change starts, since the
// members that were to stay may have been removed, or may never have joined.
func (s *State) checkLeavesAMember(w *wanted, c *Change) error {
	if (c.ByNode || c.isAutomatic()) && len(w.nodes) == 0 && slices.ContainsFunc(c.Batch.Leave, s.isMember) {
		return errLastMember
	}
	return nil
}

// checkAbortsNoOperator holds back the leave of a node that an operator's open
// change adds or alters. The leave could abort that change, which the role node may not.
func (s *State) checkAbortsNoOperator(leaving []string) error {
	leaves := setOf(leaving)
	for i := range s.Open {
		c := &s.Open[i]
		byOperator := !c.ByNode && c.By != Coordinator
		if !byOperator || s.beingAborted(c) {
			continue
		}
		for _, m := range c.Batch.Members() {
			if leaves[m.ID] {
				return refusal.Limit.Errorf("removing %q could abort change %d, which an operator asked for: ask again when it has ended, or ask an operator", m.ID, c.ID)
			}
		}
	}
	return nil
}

// removedByNodes returns the nodes that open changes of the role node remove,
// and those of the nearly emptied ones that no other open change accounts for.
func (s *State) removedByNodes(nearlyEmptied map[string]bool) map[string]bool {
	removed := maps.Clone(nearlyEmptied)
	var leaving []string
	for i := range s.Open {
		c := &s.Open[i]
		switch {
		case s.beingAborted(c) || c.Batch.Stopping != "":
		case c.ByNode:
			leaving = append(leaving, c.Batch.Leave...)
		default:
			for _, id := range c.Batch.Nodes() {
				delete(removed, id)
			}
		}
	}
	maps.Copy(removed, setOf(leaving))
	return removed
}

// nearlyEmptied returns the present members that stay among nodes, but may be left
// with next to no keys: by their own weight or another's, or by other tokens.
func (s *State) nearlyEmptied(nodes map[string]ring.Node) map[string]bool {
	present := s.Ring.Nodes()
	floorNow := weightFloor(present)
	floorThen := weightFloor(slices.Collect(maps.Values(nodes)))
	ids := map[string]bool{}
	for _, now := range present {
		then, stays := nodes[now.ID]
		outweighed := now.Weight >= floorNow && then.Weight < floorThen
		if stays && (outweighed || !slices.Equal(now.Tokens, then.Tokens)) {
			ids[now.ID] = true
		}
	}
	return ids
}

// weightFloor returns the weight below which one of these nodes counts as removed.
func weightFloor(nodes []ring.Node) float64 {
	heaviest := 0.0
	for _, n := range nodes {
		heaviest = max(heaviest, n.Weight)
	}
	return heaviest / heaviestToLightest
}

// withBatch returns nodes after a batch's joins, updates and leaves. Unlike
// wanted.apply it passes over what does not apply, so that such a part cannot
// hide the rest of the batch from the rules.
func withBatch(nodes map[string]ring.Node, b *change.Batch) map[string]ring.Node {
	after := maps.Clone(nodes)
	for _, m := range b.Join {
		if _, known := after[m.ID]; !known {
			after[m.ID] = ring.Node{ID: m.ID, Weight: 1, Up: true}
		}
	}
	for _, m := range b.Members() {
		if n, known := after[m.ID]; known {
			after[m.ID] = m.Onto(n)
		}
	}
	for _, id := range b.Leave {
		delete(after, id)
	}
	return after
}

// establishedMembers counts the members that are not still joining, so that
// asking for joins does not raise how many may be removed.
func (s *State) establishedMembers() (count int) {
	for _, n := range s.Ring.Nodes() {
		if n.State != ring.Joining {
			count++
		}
	}
	return count
}

func anyUp(nodes map[string]ring.Node) bool {
	for _, n := range nodes {
		if n.Up {
			return true
		}
	}
	return false
}
