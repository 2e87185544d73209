package sim

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

var origin = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// coordinator stands in for etcd and the loop around the state machine.
type coordinator struct {
	*world
	state   *transition.State
	history []*ring.Ring
	// revision rises with every write, as etcd's does.
	revision int64
	// expiries say when each lease is due to run out, though etcd may drop it sooner.
	expiries map[int64]time.Duration
	timers   map[string]*timer // by node
	// lone says that no other coordinator answers renewals.
	lone bool

	// machine is replaced with each new leader.
	machine *transition.Machine
	// leadsSince is when the leader took over, and awayUntil when an outage ends.
	leadsSince, awayUntil time.Duration
	// deciding says that a step is on its way to being committed.
	deciding bool
	// alarm is when the leader has last arranged to be woken.
	alarm time.Time

	// lastDisturbed is by change.
	lastDisturbed map[uint64]uint64
	// cordoned are the nodes of which an operator has been told that they are.
	cordoned map[string]bool

	// unsettled caches the state's Unsettled, for the revision unsettledAt.
	unsettled   ring.Spans
	unsettledAt int64
}

func newCoordinator(w *world) *coordinator {
	r, err := ring.New("sim", "uid", w.settings, origin)
	if err != nil {
		panic(err)
	}
	state := transition.NewState(r)
	state.Leases = map[string]lease.Lease{}
	return &coordinator{
		world:    w,
		state:    state,
		history:  []*ring.Ring{r},
		revision: 1,
		expiries: map[int64]time.Duration{},
		timers:   map[string]*timer{},
		cordoned: map[string]bool{},
		lone:     w.chance(650),
		machine:  &transition.Machine{},
	}
}

func (c *coordinator) away() bool { return c.now < c.awayUntil }

// write changes a copy of the state, and has the leader look at it.
func (c *coordinator) write(alter func(*transition.State)) {
	next := *c.state
	alter(&next)
	c.state = &next
	c.revision++
	c.wake()
}

// setLease stores a node's lease, or deletes it if l is nil.
func (c *coordinator) setLease(id string, l *lease.Lease) {
	c.write(func(s *transition.State) {
		s.Leases = maps.Clone(s.Leases)
		if l == nil {
			delete(s.Leases, id)
		} else {
			s.Leases[id] = *l
		}
	})
}

// wake has the leader decide on the state as it is now, and commit a while
// later. Leases and reports may change in between, as they can in etcd.
func (c *coordinator) wake() {
	if c.deciding || c.away() {
		return
	}
	step, err := c.machine.Next(c.state, transition.Clock{Now: origin.Add(c.now), UninterruptedSince: origin.Add(c.leadsSince)})
	if err != nil {
		c.fail("the state machine failed: %v", err)
	}
	if step != nil {
		c.deciding = true
		leader := c.machine
		c.after(c.delay(c.slowLeader), nil, func() {
			c.deciding = false
			if leader == c.machine {
				c.commit(step)
			} else {
				c.wake()
			}
		})
		return
	}
	if batch := c.machine.Upkeep(c.state); batch != nil {
		c.submit(*batch, transition.Coordinator)
	}
	if at := c.machine.Wake(); !at.IsZero() && at != c.alarm {
		c.alarm = at
		c.after(at.Sub(origin)-c.now, nil, c.wake)
	}
}

func (c *coordinator) commit(step *transition.Step) {
	before := c.state
	for _, ended := range step.Ended {
		c.log("change %d %s %s", ended.ID, ended.State, ended.Error)
	}
	c.state = c.state.After(step)
	c.noteDisturbances(before, step)
	if r := step.Ring; r != nil {
		c.history = append(c.history, r)
		if c.trace != nil {
			c.log("EPOCH %d %s: %s %s", r.Epoch(), r.Phase(), step.Entry.Summary, c.describe(r))
			if step.Entry.Aborted != "" {
				c.log("undone: %s", step.Entry.Aborted)
			}
		}
		c.checkCommit(before, step)
		c.checkUpkeep(before, step)
		c.checkWaves(before, step)
		c.publish(r)
		// Requests matter most around a change of phase.
		for range pick(c.world, 0, 1, 2) {
			c.after(c.upTo(pick(c.world, 10*ms, 25*ms)), nil, c.traffic)
		}
		if c.chance(c.faultAfterEpoch) && r.Phase() != ring.Stable {
			c.after(c.upTo(pick(c.world, 12*ms, 40*ms)), nil, c.causeFault)
		}
	}
	c.checkEnds(before, step)
	c.checkCordons(before, step)
	c.write(func(*transition.State) {})
}

func (c *coordinator) publish(r *ring.Ring) {
	for _, p := range c.processes {
		p.watch(r)
	}
	for _, caller := range c.callers {
		caller.watch(r)
	}
}

func (c *coordinator) submit(batch change.Batch, by string) {
	admission, err := c.state.Admit(batch)
	if batch.Validate() != nil || err != nil || admission.Batch.Empty() {
		return
	}
	c.noteRequest(batch, by)
	cause := change.Cause{ID: uint64(c.revision), Summary: admission.Batch.Summary(), By: by}
	c.log("change %d by %s: %s", cause.ID, by, cause.Summary)
	c.write(func(s *transition.State) {
		s.Open = append(slices.Clip(s.Open), transition.Change{Cause: cause, Batch: admission.Batch, Asked: origin.Add(c.now)})
	})
}

func (c *coordinator) abort(i int) {
	c.log("abort change %d", c.state.Open[i].ID)
	c.write(func(s *transition.State) {
		s.Open = slices.Clone(s.Open)
		s.Open[i].Abort = "operator"
	})
}

// outage replaces the leader after a while. Leases lapse meanwhile, since etcd stays up.
func (c *coordinator) outage(d time.Duration) {
	c.log("coordinator away for %s", d)
	c.awayUntil = max(c.awayUntil, c.now+d)
	c.machine = &transition.Machine{}
	c.leadsSince = c.awayUntil
	c.alarm = time.Time{}
	c.after(d, nil, c.wake)
}

// outageWithEtcd is an outage after which etcd gives every lease its whole time again.
func (c *coordinator) outageWithEtcd(d time.Duration) {
	c.outage(d)
	for _, l := range c.state.Leases {
		c.expiries[l.ID] = c.awayUntil + ttl
	}
}

// grant returns nil while an earlier lease lasts.
func (c *coordinator) grant(id string, claim lease.Claim) *wire.Lease {
	if err := c.state.CheckClaim(id, claim); err != nil {
		c.fail("a sound claim was refused: %v", err)
	}
	if _, held := c.state.Leases[id]; held {
		return nil
	}
	l := lease.Lease{ID: c.revision, Revision: c.revision, TTL: ring.Duration(ttl), Claim: c.state.CompleteClaim(claim)}
	c.log("lease %d granted to %s on %s", l.ID, id, claim.Storage)
	c.expiries[l.ID] = c.now + ttl
	c.setLease(id, &l)
	c.startTimer(id, l.ID)
	return c.reply(id, l, "")
}

func (c *coordinator) release(id string, leaseID int64) {
	if c.state.Leases[id].ID == leaseID {
		c.log("lease %d of %s ends", leaseID, id)
		c.setLease(id, nil)
	}
}

// renew returns false for a lease that has ended.
func (c *coordinator) renew(id string, leaseID int64, report lease.Report) (lease.Lease, bool) {
	l := c.state.Leases[id]
	if l.ID != leaseID {
		return l, false
	}
	if err := c.state.CheckReport(report); err != nil {
		c.fail("a sound report was refused: %v", err)
	}
	c.restartTimer(id)
	l = c.state.Leases[id]
	if merged, matters := c.state.MergeReport(id, l.Report, report); matters {
		l.Report = merged
		c.checkReport(id, l)
		c.setLease(id, &l)
	}
	return l, true
}

func (c *coordinator) reply(id string, l lease.Lease, seen string) *wire.Lease {
	reply := &wire.Lease{ID: strconv.FormatInt(l.ID, 10), TTL: l.TTL, Revision: l.Revision, Tag: strconv.FormatInt(c.revision, 10)}
	if seen == reply.Tag {
		reply.Unchanged = true
		return reply
	}
	if c.unsettledAt != c.revision {
		c.unsettled = c.state.Unsettled()
		c.unsettledAt = c.revision
	}
	reply.Duties = c.state.Duties(id, l.Claim, c.unsettled)
	reply.Pace = c.state.Pace()
	reply.Repair = transition.RepairOrder(c.lastRepair)
	return reply
}
