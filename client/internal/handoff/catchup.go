package handoff

import (
	"errors"
	"slices"
	"time"

	"github.com/ringward/ringward/client/internal/repair"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// ErrNoRepair is how a Poll ends if the fellow takes no part in repair.
var ErrNoRepair = errors.New("the node takes no part in repair")

const (
	// pollsPerSecond is the most that a node makes, however many fellows it has.
	pollsPerSecond = 50
	// A fellow that takes no part is polled this many times less often.
	noPartSlowdown = 10
)

// catchUpStage is how far the node has come with one fellow, under its lease. It takes
// two offers, since callers may go on missing the node while it merges the first.
type catchUpStage uint8

const (
	firstOfferDue catchUpStage = iota
	secondOfferDue
	bothOffersMerged
)

type catchUpState struct {
	// behind is where the node may lack writes from before catchUpLease.
	catchUpLease    *Lease
	behind          ring.Spans
	mayHaveCaughtUp bool
}

// takenOffer is a fellow's offer that the node is working through.
type takenOffer struct {
	serial uint64
	// unseen are the writes that the node has not stored. Until graceEnds they are taken
	// to be on their way.
	unseen    []repair.Write
	graceEnds time.Duration
	// toMerge is what to compare. What the two do not both hold at present is
	// returned, so the fellow goes on owing it.
	toMerge, returned ring.Spans
	// leadsTo is the stage that the offer completes. Unless that is the last, it vouches
	// for nothing. Otherwise it has all that the fellow owed in vouchesFor.
	leadsTo    catchUpStage
	vouchesFor ring.Spans
}

// pollInterval is how long a missed write may go unnoticed.
func (c *Core) pollInterval() time.Duration {
	usual := min(time.Second, time.Duration(c.ring.Settings().LeaseTTL)/2)
	return max(usual, time.Duration(len(c.fellows))*time.Second/pollsPerSecond)
}

// beginCatchUp is for each new lease: without one, the node may have been out of reach.
func (c *Core) beginCatchUp() {
	c.catchUpLease = c.lease
	c.report.CaughtUp = false
	c.behind = ring.Spans{ring.Everything}
	c.mayHaveCaughtUp = true
	if c.progressOfOrder.Finished {
		// After a restore, another order may have the same id.
		c.progressOfOrder = lease.RepairReport{}
		c.report.Repair = lease.RepairReport{}
	}
	for _, f := range c.fellows {
		f.heard = nil
		f.stage = firstOfferDue
		f.polls.notBefore = 0
		if f.offer != nil {
			f.offer.leadsTo = firstOfferDue
			f.offer.vouchesFor = nil
		}
	}
}

// shownAsUp reports whether callers have been told of the node, under its present lease.
func (c *Core) shownAsUp() bool {
	self, _ := c.ring.Node(c.Gate.id)
	return c.lease != nil && c.ring.Epoch() >= c.grantEpoch && self.Up
}

func (c *Core) startPolls() {
	for _, f := range c.fellows {
		if !f.Up || f.offer != nil || !c.pollIsDue(f) {
			continue
		}
		poll := f.confirmation
		poll.From = c.Gate.id
		poll.Storage = c.claim.Storage
		poll.Behind = len(c.behind) > 0 && c.shownAsUp() && f.stage != firstOfferDue
		j := &Job{Kind: Poll, Source: f.Peer, Version: f.version, lease: c.lease}
		j.Poll = poll
		j.fellow = f
		f.polls.begin(j)
		c.start(j)
	}
}

// pollIsDue does not wait for the interval while the node needs the answer to catch up.
func (c *Core) pollIsDue(f *fellow) bool {
	answersWell := f.polls.running == nil && f.polls.pause == 0 && !f.takesNoPart
	isAwaited := len(c.behind) > 0 && f.stage != bothOffersMerged && c.shownAsUp()
	return f.polls.mayStart(c.now) || answersWell && isAwaited
}

func (c *Core) pollEnded(j *Job, err error) {
	f := j.fellow
	f.polls.running = nil
	switch {
	case j.obsolete:
	case errors.Is(err, ErrNoRepair):
		f.takesNoPart = true
		f.polls = attempts{notBefore: c.now + noPartSlowdown*c.pollInterval()}
		c.mayHaveCaughtUp = true
	case err != nil:
		f.polls.failed(c.now, err.Error())
	default:
		f.takesNoPart = false
		f.polls = attempts{notBefore: c.now + c.pollInterval()}
		f.mergedFor = j.Offer.MergedFor
		c.takeOffer(f, j)
	}
}

func (c *Core) takeOffer(f *fellow, j *Job) {
	f.offer = &takenOffer{serial: j.Offer.Serial, unseen: j.Offer.Writes, toMerge: j.Offer.Spans}
	if c.report.CaughtUp {
		f.offer.graceEnds = c.now + c.pollInterval()/5
	}
	switch {
	case j.lease != c.lease:
	case j.Poll.Behind && j.Version == f.version:
		f.offer.leadsTo = bothOffersMerged
		f.offer.vouchesFor = repair.Intersect(f.bothHold, j.Offer.Holds)
	default:
		f.offer.leadsTo = secondOfferDue
	}
	f.returnWhatIsNotHeld()
}

// returnWhatIsNotHeld leaves with the fellow what cannot be merged from it now. So a
// range that moves holds up no other, and one that has gone is never written to.
func (f *fellow) returnWhatIsNotHeld() {
	offer := f.offer
	if offer == nil || len(offer.toMerge) == 0 {
		return
	}
	offer.returned = offer.returned.Union(offer.toMerge.Without(f.bothHold))
	offer.toMerge = repair.Intersect(offer.toMerge, f.bothHold)
}

// advanceOffer gives up waiting for the offered writes, and confirms an offer that is merged.
func (c *Core) advanceOffer(f *fellow) {
	offer := f.offer
	if offer == nil {
		return
	}
	offer.unseen = slices.DeleteFunc(offer.unseen, c.recent.Has)
	if len(offer.unseen) > 0 && c.now >= offer.graceEnds {
		offer.toMerge = offer.toMerge.Union(repair.SpansOf(offer.unseen))
		offer.unseen = nil
		f.returnWhatIsNotHeld()
	}
	if len(offer.unseen) > 0 || len(offer.toMerge) > 0 {
		return
	}
	f.offer = nil
	f.confirmation = repair.Poll{Confirms: offer.serial, Except: repair.Coarsen(offer.returned, repair.MaxSpans)}
	if len(c.behind) > 0 {
		f.stage = offer.leadsTo
		f.heard = f.heard.Union(offer.vouchesFor.Without(offer.returned))
		c.mayHaveCaughtUp = true
	}
}

func (c *Core) noteIfCaughtUp() {
	if !c.mayHaveCaughtUp || len(c.behind) == 0 || c.ring.Epoch() < c.grantEpoch {
		return
	}
	c.mayHaveCaughtUp = false
	var behind ring.Spans
	for _, duty := range c.duties.Serve {
		if c.behind.Overlaps(duty.Span) && !c.hasHeardEnough(duty) {
			behind = behind.Add(duty.Span)
		}
	}
	c.behind = behind
	c.report.CaughtUp = len(behind) == 0
}

// hasHeardEnough reports whether the node has every write to a range that was
// acknowledged before its lease, or all that it can get from fellows without repair.
func (c *Core) hasHeardEnough(duty lease.Serve) bool {
	if !duty.Read {
		return false // the range is still coming in, and writes to it may have been missed too
	}
	rg := c.ring.RangeOf(duty.First)
	readers := rg.Readers(c.ring.Phase())
	heard, unheard := 1, 0 // the node has its own writes
	for _, id := range readers {
		f := c.fellowNamed(id)
		switch {
		case f == nil || f.takesNoPart:
		case f.heard.Covers(duty.Span):
			heard++
		default:
			unheard++
		}
	}
	return heard >= lease.FewestWithAllWrites(len(readers)) || unheard == 0
}
