package transition

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// The nodes carry out a change.Repair among themselves. The coordinator only passes
// it on, adds up their reports, and records the end. last is the ring's latest
// repair as it is stored, or the zero value.

// AdmitRepair returns the repair that a request stands for. That is last if it is
// running and covers what is asked.
func (s *State) AdmitRepair(last change.Repair, of []string, by string, now time.Time) (change.Repair, error) {
	name := s.Ring.Name()
	if handoff := s.Ring.Settings().Handoff; handoff != ring.Shared && !s.anyNodePurges() {
		return last, refusal.Conflict.Errorf("ring %s is %s, and only the nodes of a shared ring keep replicas that can be compared: none of its running nodes purges deletes either", name, handoff)
	}
	for _, id := range of {
		if _, member := s.Ring.Node(id); !member {
			return last, refusal.NotFound.Errorf("ring %s has no node %.80q: name its members, or none to repair them all", name, id)
		}
	}
	of = slices.Compact(slices.Sorted(slices.Values(of)))
	if last.State != change.RepairRunning {
		return change.Repair{ID: last.ID + 1, Of: of, By: by, Asked: now, Epoch: s.Ring.Epoch(), State: change.RepairRunning}, nil
	}
	if !repairCovers(last, of) {
		return last, refusal.Conflict.Errorf("repair %d of %s is running: wait for it, or stop it with 'ringward repair %s --abort'", last.ID, change.Some(last.Of), name)
	}
	return last, nil
}

func (s *State) anyNodePurges() bool {
	for _, l := range s.Leases {
		if l.Claim.Purges {
			return true
		}
	}
	return false
}

func repairCovers(r change.Repair, of []string) bool {
	isLeftOut := func(id string) bool { return !slices.Contains(r.Of, id) }
	return len(r.Of) == 0 || len(of) > 0 && !slices.ContainsFunc(of, isLeftOut)
}

// RepairOrder returns what to tell the nodes, or nil.
func RepairOrder(last change.Repair) *lease.RepairOrder {
	if last.State != change.RepairRunning {
		return nil
	}
	return &lease.RepairOrder{ID: last.ID, Nodes: last.Of}
}

// RepairProgress returns a repair with what its nodes have reported.
func (s *State) RepairProgress(last change.Repair) change.Repair {
	progress, _ := s.addUpRepair(last)
	return progress
}

// EndOfRepair returns the record of a running repair for which no node has more to do.
func (s *State) EndOfRepair(last change.Repair, now time.Time) (ended change.Repair, ok bool) {
	ended, working := s.addUpRepair(last)
	if last.State != change.RepairRunning || working {
		return last, false
	}
	s.noteMissedPurges(&ended)
	s.noteMoves(&ended)
	ended.Ended = now
	ended.State = change.RepairDone
	if slices.ContainsFunc(ended.Nodes, func(n change.NodeRepair) bool { return n.Problem != "" }) {
		ended.State = change.RepairIncomplete
	}
	return ended, true
}

// noteMissedPurges finds the first owners that have purged without one of their ranges, because
// it moved. Its former first owner may have lost it before it came to purge, so no node can tell.
func (s *State) noteMissedPurges(r *change.Repair) {
	order := RepairOrder(*r)
	for i := range r.Nodes {
		node := &r.Nodes[i]
		l := s.Leases[node.ID]
		if node.Problem != "" || !l.Claim.Purges {
			continue
		}
		member, _ := s.Ring.Node(node.ID)
		for rg := range s.Index.Of(node.ID) {
			isFirstOwner := len(rg.Owners) > 0 && rg.Owners[0] == node.ID
			wasPurged := rg.Version <= l.Report.Repair.PurgedAt && lease.RoleOf(s.Ring, member, rg).Read
			if isFirstOwner && order.Covers(rg) && !wasPurged {
				node.Problem = "may have kept some deletes, since their range was moving: repair again when no change is running"
				break
			}
		}
	}
}

// noteMoves finds the owners of ranges that have moved during a repair. A new owner may have
// copied from a replica that was yet to be mended, after it had reported its own part as finished.
// In a repair of named nodes every move counts, since a range does not show that it has left one.
func (s *State) noteMoves(r *change.Repair) {
	onlyPurges := s.Ring.Settings().Handoff != ring.Shared
	if onlyPurges && len(r.Of) == 0 {
		return
	}
	for _, member := range s.Ring.Nodes() {
		if !s.hasRangeMovedSince(member.ID, r.Epoch) {
			continue
		}
		i, listed := slices.BinarySearchFunc(r.Nodes, member.ID, func(n change.NodeRepair, id string) int { return cmp.Compare(n.ID, id) })
		if !listed {
			r.Nodes = slices.Insert(r.Nodes, i, change.NodeRepair{ID: member.ID})
		}
		r.Nodes[i].Problem = cmp.Or(r.Nodes[i].Problem, "may have missed a range that moved meanwhile: repair again when no change is running")
	}
}

func (s *State) hasRangeMovedSince(id string, epoch uint64) bool {
	for rg := range s.Index.Of(id) {
		if rg.Moving || rg.Version > epoch {
			return true
		}
	}
	return false
}

func (s *State) addUpRepair(r change.Repair) (_ change.Repair, working bool) {
	if r.State != change.RepairRunning {
		return r, false
	}
	r.Nodes = []change.NodeRepair{}
	done := 0.0
	for _, id := range s.repairers(r) {
		node, finished := s.partInRepair(id, r.ID)
		r.Nodes = append(r.Nodes, node)
		r.Bytes += node.Bytes
		r.Purged += node.Purged
		done += node.Done
		working = working || !finished
	}
	r.Done = 1
	if len(r.Nodes) > 0 {
		r.Done = done / float64(len(r.Nodes))
	}
	return r, working
}

// repairers returns the owners of the ranges that a repair covers, sorted.
func (s *State) repairers(r change.Repair) (ids []string) {
	if len(r.Of) == 0 {
		for _, n := range s.Ring.Nodes() {
			if s.Index.Count(n.ID) > 0 {
				ids = append(ids, n.ID)
			}
		}
	}
	for _, id := range r.Of {
		for rg := range s.Index.Of(id) {
			ids = append(ids, rg.Writers(ring.Stable)...)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (s *State) partInRepair(id string, repair uint64) (_ change.NodeRepair, finished bool) {
	l, serving := s.serving(id)
	report := l.Report.Repair
	switch {
	case !serving:
		return change.NodeRepair{ID: id, Problem: "is down: start it, or remove it"}, true
	case !l.Claim.Repairs && !l.Claim.Purges:
		return change.NodeRepair{ID: id, Problem: "takes no part in repair: upgrade its node library, and give it a Store"}, true
	case report.ID != repair:
		return change.NodeRepair{ID: id}, false
	}
	return change.NodeRepair{ID: id, Done: report.Done, Bytes: report.Bytes, Purged: report.Purged, Problem: report.Problem}, report.Finished
}
