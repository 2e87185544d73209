package handoff

import (
	"maps"
	"slices"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/repair"
	"github.com/ringward/ringward/ring"
)

// A node owes a fellow each write that it has stored, until the fellow confirms it. An
// acknowledged write is on a majority, so every owner either has it, or is owed it by a
// majority. That stays true because a debt is never lost: it is saved at a clean stop,
// assumed after a crash, and handed on with a copy.

// smallestAccount is the least that is remembered for a fellow, however many there are.
const smallestAccount = 2

type owedState struct {
	// accounts are by the fellow's id.
	accounts map[string]*repair.Account
	// forgotten is where the node may have stored writes without knowing whom it owes them.
	forgotten ring.Spans
	// recent are the node's own latest writes, which it need not fetch when they are offered.
	recent repair.Recent
	// offers is the serial of the last offer.
	offers uint64
}

// SavedDebts is what a node owes when it stops.
type SavedDebts struct {
	Debts []repair.Debt
}

func (c *Core) setUpOwed() {
	c.Gate.writes = repair.NewLog(c.repairs.Memory / 2)
	c.recent = repair.NewRecent(2 * c.repairs.Memory)
	c.accounts = map[string]*repair.Account{}
	c.offers = c.repairs.Random
	if c.repairs.Saved == nil {
		c.forgotten = c.disk.Settled.Union(c.disk.Moving)
		return
	}
	c.takeOnDebts(c.repairs.Saved.Debts)
}

// Stored tells the gate that a write which it admitted is in the store. Call it before
// Finish. It never allocates.
func (g *Gate) Stored(hash uint64, stamp *guard.Stamp) {
	if g.writes != nil && g.writes.Add(hash, stamp) {
		g.drained()
	}
}

func (c *Core) accountLimit() int {
	return max(c.repairs.Memory/max(len(c.fellows), 2), smallestAccount)
}

func (c *Core) accountOf(id string) *repair.Account {
	if c.accounts[id] == nil {
		c.accounts[id] = &repair.Account{Limit: c.accountLimit()}
	}
	return c.accounts[id]
}

func (c *Core) takeOnDebts(debts []repair.Debt) {
	for _, debt := range debts {
		if debt.To != c.Gate.id {
			c.accountOf(debt.To).AddSpans(debt.Spans)
		}
	}
}

// planAccounts keeps an account for each fellow and no other. A node that has no part
// in the ring, as while a restored ring is behind its disk, cannot tell who they are.
func (c *Core) planAccounts() {
	if len(c.assigned) == 0 {
		return
	}
	maps.DeleteFunc(c.accounts, func(id string, _ *repair.Account) bool { return c.fellowNamed(id) == nil })
	for _, f := range c.fellows {
		c.accountOf(f.ID).Limit = c.accountLimit()
	}
	c.oweEveryFellow(c.forgotten)
	c.forgotten = nil
}

func (c *Core) oweEveryFellow(spans ring.Spans) {
	for _, f := range c.fellows {
		c.accountOf(f.ID).AddSpans(repair.Intersect(spans, f.involved))
	}
}

// takeLoggedWrites enters what the gate has seen in the accounts.
func (c *Core) takeLoggedWrites() {
	logged, overflowed := c.Gate.writes.Take()
	if overflowed {
		c.oweEveryFellow(c.assigned)
	}
	for i := range logged {
		write := logged[i].Write()
		c.recent.Add(write)
		for _, owner := range c.ring.RouteOfHash(write.Hash).Write() {
			if account := c.accounts[owner.ID]; account != nil {
				account.AddWrite(write)
			}
		}
	}
}

// Repairs reports whether the node takes part in repair. It is safe for concurrent use.
func (c *Core) Repairs() bool { return c.repairs != nil }

// AnswerPoll returns what the node owes a fellow, or says why not.
func (c *Core) AnswerPoll(ticket *guard.Ticket, poll repair.Poll) (_ repair.Offer, _ Verdict, ok bool) {
	if verdict, ok := c.Gate.checkAddressee(c.Gate.view.Load(), ticket); !ok {
		return repair.Offer{}, verdict, false
	}
	if c.ring.Epoch() < ticket.Version {
		return repair.Offer{}, hold("the node has yet to reach the epoch of the ranges that the two share"), false
	}
	f := c.fellowNamed(poll.From)
	member, _ := c.ring.Node(poll.From)
	if f == nil || member.Storage != poll.Storage {
		return repair.Offer{}, refuse("the node has no range in common with the one that asks"), false
	}
	c.takeLoggedWrites()
	c.offers++
	offer := c.accountOf(f.ID).Offer(poll, c.offers, f.involved)
	if poll.Behind {
		offer.Holds = f.bothHold
	}
	offer.MergedFor = c.mergedForOrder()
	return offer, Verdict{}, true
}

// Debts returns what the node owes within spans that it has given a copy of, or says why not.
func (c *Core) Debts(ticket *guard.Ticket, spans ring.Spans) (_ []repair.Debt, _ Verdict, ok bool) {
	if verdict, ok := c.Gate.checkAddressee(c.Gate.view.Load(), ticket); !ok {
		return nil, verdict, false
	}
	if verdict, ok := c.checkExport(spans, ticket.Version); !ok {
		return nil, verdict, false
	}
	return c.debtsWithin(spans), Verdict{}, true
}

func (c *Core) debtsWithin(spans ring.Spans) (debts []repair.Debt) {
	c.takeLoggedWrites()
	for _, id := range slices.Sorted(maps.Keys(c.accounts)) {
		if owed := repair.Intersect(c.accounts[id].Owed(), spans); len(owed) > 0 {
			debts = append(debts, repair.Debt{To: id, Spans: owed})
		}
	}
	return debts
}

// inheritDebts makes the node owe what the source of a complete copy owed. Otherwise an
// owner that is away while all the others are replaced would never hear what it missed.
func (c *Core) inheritDebts(j *Job) {
	if c.repairs == nil {
		return
	}
	if j.DebtsUnknown {
		c.oweEveryFellow(j.Spans)
	}
	c.takeOnDebts(j.Debts)
}

// SaveDebts returns what the next run must start from, or nil if it must assume the worst.
func (c *Core) SaveDebts() *SavedDebts {
	call, _ := c.Call()
	if c.repairs == nil || call != Exit || len(c.forgotten) > 0 {
		return nil
	}
	return &SavedDebts{Debts: c.debtsWithin(ring.Spans{ring.Everything})}
}
