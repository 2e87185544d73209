package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// heal runs without new faults until the ring is at rest, and reads every key.
func (w *world) heal() {
	w.log("HEAL")
	for _, m := range w.machines {
		if m.process != nil {
			w.start(m)
		}
	}
	w.runUntilAtRest()
	w.checkBadKey()
	w.readEveryKey()
	w.repairDamage()
	if w.stateless && !w.plannedOnly {
		w.loseWorkers()
	}
	if !w.stateless && !w.plannedOnly && w.settings.EvictAfter != 0 && w.chance(500) {
		w.loseAReplica()
	}
}

func (w *world) runUntilAtRest() {
	began := w.now
	for {
		why := w.whyNotAtRest()
		if why == "" {
			return
		}
		waited := w.now - began
		if waited > 60*time.Second {
			w.fail("%s", why)
		}
		if waited >= 4*time.Second && waited%(2*time.Second) == 0 {
			w.acceptLosses()
			w.abortHopelessDrains()
			// A pause whose abort came too late may have been done after its unpause was asked for.
			if w.coordinator.state.Pace().Paused {
				w.coordinator.submit(change.Pausing(false), "operator")
			}
		}
		w.runFor(250 * ms)
	}
}

func (w *world) readEveryKey() { w.readKeys(w.keys, func(*key) bool { return false }) }

// readKeys reads each key until it gets an answer, which the checker sees as any other,
// or until the key is excused from giving one.
func (w *world) readKeys(keys []*key, isExcused func(*key) bool) {
	if w.ring().NumNodes() == 0 {
		return
	}
	c := w.callers[0]
	unread := len(keys)
	for _, k := range keys {
		var read func()
		read = func() {
			c.ring = w.ring()
			c.operate(k, guard.Read, func(err error) {
				if err == nil || w.ring().NumNodes() == 0 || isExcused(k) {
					unread--
				} else {
					w.after(50*ms, nil, read)
				}
			})
		}
		read()
	}
	began := w.now
	for unread > 0 {
		if w.now-began > 30*time.Second {
			w.fail("stuck: a key cannot be read from a ring at rest")
		}
		w.acceptLosses()
		w.runFor(20 * ms)
	}
}

// whyNotAtRest says what keeps the ring from being at rest.
func (w *world) whyNotAtRest() string {
	s := w.coordinator.state
	if len(s.Open) > 0 {
		return fmt.Sprintf("stuck: change %d (%s) has not ended, in phase %s, and waits on %v", s.Open[0].ID, s.Open[0].Summary, s.Ring.Phase(), s.StatusesWith(s.Holdups())[0].WaitingOn)
	}
	for _, n := range s.Ring.Nodes() {
		if !n.Up {
			return "stuck: node " + n.ID + " stays down"
		}
	}
	if why := w.whoHasNotReturned(); why != "" {
		return why
	}
	if s.Ring.NumNodes() == 0 {
		return ""
	}
	return cmp.Or(w.leftovers(), w.whyNotRepaired())
}

// lostItsData reports whether a machine is a member whose data the ring can no longer use.
func (w *world) lostItsData(m *machine) bool {
	member, isMember := w.ring().Node(m.id)
	if !isMember || w.stateless {
		return false
	}
	hasAnotherDisk := member.Storage != m.disk.storage
	stuckInCutover := member.State == ring.Joining && w.ring().Phase() == ring.Cutover
	return hasAnotherDisk || stuckInCutover
}

// acceptLosses does what only an operator may: it forces out the nodes whose
// disks are gone, if some range has too few others.
func (w *world) acceptLosses() {
	s := w.coordinator.state
	var lost []string
	for _, m := range w.machines {
		if w.lostItsData(m) {
			lost = append(lost, m.id)
		}
	}
	hasTooFewOwners := func(rg ring.Range) bool {
		kept := slices.DeleteFunc(slices.Clone(rg.Owners), func(id string) bool { return slices.Contains(lost, id) })
		return len(kept) < lease.FewestWithAllWrites(len(rg.Owners))
	}
	if !slices.ContainsFunc(s.Ring.Ranges(), hasTooFewOwners) {
		return
	}
	// They go in one change: removed one by one, each would wait for the others.
	for i, c := range s.Open {
		if c.Batch.Force && !s.Runs(c.ID) && !slices.Equal(c.Batch.Leave, lost) {
			w.coordinator.abort(i)
		}
	}
	w.force(change.Batch{Leave: lost})
}
