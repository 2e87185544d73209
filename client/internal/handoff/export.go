package handoff

import (
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// Export admits another node's copy of some spans, or says why not. The job is
// cancelled like any other, so a stalled copier cannot hold up the next phase.
func (c *Core) Export(ticket *guard.Ticket, spans ring.Spans) (*Job, Verdict) {
	return c.admitReading(Export, ticket, spans)
}

// admitReading starts an Export or a Share.
func (c *Core) admitReading(kind Kind, ticket *guard.Ticket, spans ring.Spans) (*Job, Verdict) {
	if verdict, ok := c.Gate.checkAddressee(c.Gate.view.Load(), ticket); !ok {
		return nil, verdict
	}
	if verdict, ok := c.checkReading(kind, spans, ticket.Version); !ok {
		return nil, verdict
	}
	// A write under an older version may not reach the new owner, so it must be in the copy.
	if overlap(c.drainingSpans(), spans) {
		return nil, hold("requests under an older version have yet to finish")
	}
	j := &Job{Kind: kind, Spans: spans, Version: ticket.Version}
	c.jobs = append(c.jobs, j)
	return j, Verdict{}
}

func (c *Core) checkReading(kind Kind, spans ring.Spans, version uint64) (_ Verdict, ok bool) {
	if kind == Share {
		return c.checkShare(spans, version)
	}
	return c.checkExport(spans, version)
}

// checkExport requires that the node is a source of all the spans, under that version.
func (c *Core) checkExport(spans ring.Spans, version uint64) (_ Verdict, ok bool) {
	self, member := c.claim.Member(c.ring, c.Gate.id)
	for _, s := range spans {
		for rg := range c.ring.Within(s) {
			if verdict, ok := checkVersion(version, rg.Version); !ok {
				return verdict, false
			}
			if !member || !c.serving() || !lease.RoleOf(c.ring, self, rg).Source {
				return refuse("the node is no source for these ranges now"), false
			}
		}
	}
	return Verdict{}, true
}
