package handoff

import (
	"slices"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// batchSize is the most ranges in one copy, and so the most that a failure costs.
const batchSize = 512

type copying struct {
	// copyVersion is the transfer version that asks for copies, or zero.
	copyVersion uint64
	wants       []want
}

// want is a range to copy, with the sources that have given it or are giving it.
type want struct {
	lease.Copy
	given, giving []string
}

func (c *Core) planCopies() {
	var version uint64
	if len(c.duties.Copy) > 0 {
		version = c.duties.Copy[0].Version // a phase gives every moving range the same
	}
	if version != c.copyVersion {
		c.copyVersion, c.wants, c.progress = version, make([]want, len(c.duties.Copy)), 0
		c.forget(Copy)
	}
	// Within a phase the ranges stay, and only the sources' addresses and order change.
	for i, duty := range c.duties.Copy {
		w := &c.wants[i]
		if w.Copy = duty; w.given == nil && slices.ContainsFunc(duty.Sources, func(p lease.Peer) bool { return p.ID == c.Gate.id }) {
			w.given = []string{c.Gate.id}
		}
	}
}

func (c *Core) copied() bool {
	return c.copyVersion != 0 && !slices.ContainsFunc(c.wants, func(w want) bool { return len(w.given) < w.Need })
}

func (c *Core) startCopies() {
	if c.copyVersion == 0 {
		return
	}
	free := c.maxCopies
	for _, j := range c.jobs {
		if j.Kind == Copy {
			free--
		}
	}
	// Copies and exports only merge and read, so they may share a range.
	busy := c.busy(func(j *Job) bool { return !j.obsolete && (j.Kind == Copy || j.Kind == Export) })
	filling := map[string]*Job{}
	for i := range c.wants {
		w := &c.wants[i]
		for len(w.given)+len(w.giving) < w.Need && !busy.Overlaps(w.Span) {
			source, ok := c.pick(w)
			j := filling[source.ID]
			if full := j == nil || len(j.wants) == batchSize; !ok || full && free <= 0 {
				break
			} else if full {
				j = &Job{Kind: Copy, Version: w.Version, Source: source}
				filling[source.ID], free = j, free-1
				c.start(j)
			}
			j.Spans, j.wants, w.giving = j.Spans.Add(w.Span), append(j.wants, w), append(w.giving, source.ID)
		}
	}
}

// pick returns the unused source that has failed least of late. One that is
// down may still answer, so it comes last rather than never.
func (c *Core) pick(w *want) (best lease.Peer, ok bool) {
	var least retry
	for _, p := range w.Sources {
		if slices.Contains(w.given, p.ID) || slices.Contains(w.giving, p.ID) || c.waiting(Copy, p.ID) {
			continue
		}
		var failed retry
		if r := c.retryOf(Copy, p.ID); r != nil {
			failed = *r
		}
		if !ok || failed.pause < least.pause {
			best, least, ok = p, failed, true
		}
	}
	return best, ok
}

func (c *Core) copyEnded(j *Job, err error) {
	for _, w := range j.wants {
		w.giving = slices.DeleteFunc(w.giving, func(id string) bool { return id == j.Source.ID })
		if err == nil {
			w.given = append(w.given, j.Source.ID)
		}
	}
	if c.copied() {
		c.forget(Copy)
	}
}

// Export admits another node's copy of some spans. The job is cancelled like
// any other, so a stalled copier cannot hold up the next phase.
func (c *Core) Export(ticket *guard.Ticket, spans ring.Spans) (*Job, Verdict) {
	if verdict, ok := c.Gate.addressed(c.Gate.view.Load(), ticket); !ok {
		return nil, verdict
	}
	if verdict, ok := c.mayExport(spans, ticket.Version); !ok {
		return nil, verdict
	}
	if overlap(c.unfinished(), spans) {
		return nil, hold("requests under an older version have yet to finish")
	}
	j := &Job{Kind: Export, Spans: spans, Version: ticket.Version}
	c.jobs = append(c.jobs, j)
	return j, Verdict{}
}

func (c *Core) mayExport(spans ring.Spans, version uint64) (Verdict, bool) {
	member, isMember := c.claim.Member(c.ring, c.Gate.id)
	for _, s := range spans {
		for rg := range c.ring.Within(s) {
			if verdict, ok := current(version, rg.Version); !ok {
				return verdict, false
			}
			if !isMember || !c.serving() || !lease.RoleOf(c.ring, member, rg).Source {
				return refuse(0, "the node is no source for these ranges now"), false
			}
		}
	}
	return Verdict{}, true
}
