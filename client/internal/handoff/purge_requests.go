package handoff

import (
	"slices"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/purge"
	"github.com/ringward/ringward/ring"
)

// Purges reports whether the node takes part in purging.
func (c *Core) Purges() bool { return c.claim.Purges }

// AdmitPurge admits a request of a purge.Round, or says why not. The driver carries it
// out once MayPurge is true, and answers with a success only if StillCounts is true afterwards.
func (c *Core) AdmitPurge(ticket *guard.Ticket, request *purge.Request) (*Job, Verdict) {
	if verdict, ok := c.Gate.checkAddressee(c.Gate.view.Load(), ticket); !ok {
		return nil, verdict
	}
	if verdict, ok := c.checkPurge(request.Spans, ticket.Version); !ok {
		return nil, verdict
	}
	hasYetToCompare := request.Order != 0 && request.Order != c.progressOfOrder.ID
	if hasYetToCompare || c.carriesOutOrder() {
		return nil, refuse(purge.StillComparing)
	}
	if overlap(c.beingPurged(), request.Spans) {
		return nil, hold("the node is removing other deletes")
	}
	j := &Job{Kind: Prepare, Spans: request.Spans, Version: ticket.Version}
	if request.Action == purge.Remove {
		j.Kind = Remove
		c.viewOutdated = true // the gate holds requests there until the job ends
		c.cancelRepairsIn(j.Spans)
	}
	c.jobs = append(c.jobs, j)
	return j, Verdict{}
}

// checkPurge requires that the node owns the spans, and that they are as the leader sees
// them. So they have just the owners that the leader asks.
func (c *Core) checkPurge(spans ring.Spans, version uint64) (_ Verdict, ok bool) {
	if c.ring.Epoch() < version {
		return checkVersion(version, c.ring.Epoch())
	}
	if highest := c.highestVersion(spans); highest > version {
		return checkVersion(version, highest)
	}
	if !c.serving() || !c.readSpans().Covers(spans...) {
		return refuse("the node has no replica of these ranges now"), false
	}
	return Verdict{}, true
}

func (c *Core) cancelRepairsIn(spans ring.Spans) {
	for _, j := range c.jobs {
		if j.Kind == Repair && !j.obsolete && overlap(j.Spans, spans) {
			c.cancel(j)
		}
	}
}

// MayPurge reports whether an admitted request may be carried out. A Remove waits for the
// requests and imports that began before it, since they may carry a value that only the
// delete outranks. If the ranges begin to move meanwhile it is off, since such a value may
// be forwarded to the incoming node, which then needs the delete in its copy.
func (c *Core) MayPurge(j *Job) bool {
	if j.Kind != Remove {
		return true
	}
	mayWrite := func(other *Job) bool {
		return other != j && other.Kind != Share && other.Kind != Export && overlap(other.Spans, j.Spans)
	}
	requestsHaveEnded := !c.viewOutdated && !overlap(c.drainingSpans(), j.Spans)
	return !j.obsolete && requestsHaveEnded && !slices.ContainsFunc(c.jobs, mayWrite)
}

// StillCounts reports whether the ranges of an admitted request have not changed. If they
// have, the node may have given a copy that lacks what the request did.
func (c *Core) StillCounts(j *Job) bool { return !j.obsolete }

// beingPurged returns the spans in which nothing else may touch the store.
func (c *Core) beingPurged() (spans ring.Spans) {
	for _, j := range c.jobs {
		if j.Kind == Remove {
			spans = spans.Union(j.Spans)
		}
	}
	return spans
}
