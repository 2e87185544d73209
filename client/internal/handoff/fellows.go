package handoff

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringward/ringward/client/internal/repair"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// Repair keeps the replicas of a shared ring equal. Each node remembers what its fellow
// owners may have missed (owed.go), and asks them what it may have missed itself
// (catchup.go). Now and then, or when told to, it compares all that it holds
// (comparisons.go). Each of these ends in Repair jobs (repair.go), which only ever pull.

// RepairConfig turns repair on.
type RepairConfig struct {
	// Memory is about how many writes the node remembers exactly, for all fellows together.
	Memory int
	// Random differs between all runs of a node.
	Random uint64
	// Started is the time of day at which the clock reads zero.
	Started time.Time
	// Saved is what Core.SaveDebts returned at the end of the last run, if that ended cleanly.
	Saved *SavedDebts
}

type repairState struct {
	// repairs is nil in a node that takes no part.
	repairs *RepairConfig
	// fellows are sorted by id.
	fellows []*fellow
	// held is where the node answers reads, and so has a complete replica.
	held     ring.Spans
	portions repair.Portions

	owedState
	catchUpState
	comparisonState
}

// fellow is another node with a part in some of this node's ranges.
type fellow struct {
	lease.Peer
	// involved is where both have a part, and bothHold where both answer reads.
	involved, bothHold ring.Spans
	// version is the highest of the ranges in involved.
	version uint64
	// takesNoPart says that it has answered a poll as a node without repair does.
	takesNoPart bool

	polls, merges attempts
	// offer is what it last offered, until the node has all of that.
	offer *takenOffer
	// confirmation is what to say with the next poll.
	confirmation repair.Poll
	stage        catchUpStage
	// heard is where the node has all that it owed before the node's lease.
	heard ring.Spans

	// routine and ordered are what is left to compare with it, in the background and for
	// a RepairOrder.
	routine, ordered ring.Spans
	// differed is what to check, once it says that it has merged for the order too.
	differed  ring.Spans
	mergedFor uint64
	// gained is what the two came to share during the order. It may not have merged that.
	gained ring.Spans
}

// attempts spaces out one kind of job with one fellow, of which one runs at a time.
type attempts struct {
	running *Job
	// notBefore is when the next may start.
	notBefore time.Duration
	// pause doubles with each failure in a row. The first was at firstFailure. The last
	// was at lastFailure, and why.
	pause, firstFailure, lastFailure time.Duration
	why                              string
}

func (a *attempts) mayStart(now time.Duration) bool { return a.running == nil && now >= a.notBefore }

func (a *attempts) failed(now time.Duration, why string) {
	if a.pause == 0 {
		a.firstFailure = now
	}
	a.lastFailure = now
	a.pause = min(max(2*a.pause, firstPause), longestPause)
	a.notBefore = now + a.pause
	a.why = why
}

func (a *attempts) hasFailedFor(limit time.Duration) bool {
	return a.pause != 0 && a.lastFailure-a.firstFailure >= limit
}

// begin notes a job that starts. Of a run of failures, only the one that shows it to last
// is worth a line in the log. A fellow that restarts causes a few.
func (a *attempts) begin(j *Job) {
	a.running = j
	j.FailsQuietly = a.pause == longestPause || 2*a.pause < longestPause
}

// startOver forgets the failures, and lets the next job start at once.
func (a *attempts) startOver() { *a = attempts{running: a.running} }

func (c *Core) setUpRepair(config *RepairConfig) {
	if config == nil {
		return
	}
	c.repairs = config
	c.claim.Repairs = true
	c.setUpOwed()
}

// fellowNamed returns nil for a node that is no fellow.
func (c *Core) fellowNamed(id string) *fellow {
	i, found := slices.BinarySearchFunc(c.fellows, id, func(f *fellow, id string) int { return cmp.Compare(f.ID, id) })
	if !found {
		return nil
	}
	return c.fellows[i]
}

// answersReads reports whether a node has a complete replica of a range.
func (c *Core) answersReads(id string, rg ring.Range) bool {
	member, _ := c.ring.Node(id)
	return lease.RoleOf(c.ring, member, rg).Read
}

// planFellows takes the fellows from the duties.
func (c *Core) planFellows() {
	if c.repairs == nil {
		return
	}
	involved, bothHold := map[string]ring.Spans{}, map[string]ring.Spans{}
	c.held = nil
	for _, duty := range c.duties.Serve {
		if duty.Read {
			c.held = c.held.Add(duty.Span)
		}
		rg := c.ring.RangeOf(duty.First)
		for _, id := range rg.Writers(ring.Stable) {
			involved[id] = involved[id].Add(duty.Span)
			if duty.Read && c.answersReads(id, rg) {
				bothHold[id] = bothHold[id].Add(duty.Span)
			}
		}
	}
	delete(involved, c.Gate.id)

	fellows := make([]*fellow, 0, len(involved))
	for id := range involved {
		fellows = append(fellows, cmp.Or(c.fellowNamed(id), &fellow{Peer: lease.Peer{ID: id}}))
	}
	slices.SortFunc(fellows, func(a, b *fellow) int { return cmp.Compare(a.ID, b.ID) })
	c.fellows = fellows
	for _, f := range fellows {
		member, _ := c.ring.Node(f.ID)
		f.setPeer(lease.Peer{ID: f.ID, Addr: member.Addr, Up: member.Up})
		c.replanComparisons(f, bothHold[f.ID])
		f.involved = involved[f.ID]
		f.bothHold = bothHold[f.ID]
		f.version = c.highestVersion(f.involved)
		f.stage = min(f.stage, secondOfferDue) // the epoch may make a new offer count for more
		f.returnWhatIsNotHeld()
	}
	c.planAccounts()
	c.refillIfStateless()
	c.mayHaveCaughtUp = true
}

// setPeer has a fellow that has restarted asked again at once. It may have been upgraded.
func (f *fellow) setPeer(peer lease.Peer) {
	if peer == f.Peer {
		return
	}
	f.Peer = peer
	f.startOver()
}

func (f *fellow) startOver() {
	f.takesNoPart = false
	f.polls.startOver()
	f.merges.startOver()
}

// followRepair does all that is due. It runs with every Next, since most of it goes by the clock.
func (c *Core) followRepair() {
	if c.repairs == nil {
		return
	}
	c.takeLoggedWrites()
	if c.lease != nil && c.lease != c.catchUpLease {
		c.beginCatchUp()
	}
	if c.stopping {
		return
	}
	c.watchRepairJobs()
	c.planComparisons()
	for _, f := range c.fellows {
		c.advanceOffer(f)
	}
	c.noteIfCaughtUp()
	c.startPolls()
	c.startRepairs()
}

// nextRepairCheck returns when to call followRepair again, or zero for never.
func (c *Core) nextRepairCheck() time.Duration {
	if len(c.fellows) == 0 || c.stopping {
		return 0
	}
	earliest := c.now + c.pollInterval()
	consider := func(t time.Duration) {
		if t > c.now {
			earliest = min(earliest, t)
		}
	}
	for _, f := range c.fellows {
		consider(f.polls.notBefore)
		consider(f.merges.notBefore)
		if f.offer != nil {
			consider(f.offer.graceEnds)
		}
	}
	consider(c.restUntil)
	return earliest
}
