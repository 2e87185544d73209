package repair

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// Account is what a replica owes one fellow owner: the hashes where it has stored
// writes that the fellow has not confirmed. It forgets nothing. When it runs out of
// room it remembers wider spans, which the fellow narrows down by comparison.
type Account struct {
	// Limit is how many writes it keeps, and how many spans. It must be positive.
	Limit int

	writes []Write
	spans  ring.Spans
	// offered is the last offer, until the fellow confirms it.
	offered Offer
}

// Poll is how a replica asks a fellow what it may have missed.
type Poll struct {
	From string `json:"from"`
	// Storage keeps a process on a disk that was replaced from confirming anything.
	Storage string `json:"storage_id,omitempty"`
	// Confirms is the serial of the last offer. The replica has all of that, apart from Except.
	Confirms uint64     `json:"confirms,string"`
	Except   ring.Spans `json:"except,omitempty"`
	// Behind says that the replica is catching up.
	Behind bool `json:"behind,omitempty"`
}

// Offer answers a Poll.
type Offer struct {
	Serial uint64
	// MergedFor is the id of the requested repair for which the fellow has merged all it can.
	MergedFor uint64
	Writes    []Write
	Spans     ring.Spans
	// Holds is where both answer reads, as the fellow sees it. It is only for a poll that is Behind.
	Holds ring.Spans
}

// AddWrite remembers a write.
func (a *Account) AddWrite(w Write) {
	if len(a.writes) >= a.Limit {
		a.AddSpans(SpansOf(a.writes))
		a.writes = nil
	}
	a.writes = append(a.writes, w)
}

// AddSpans remembers that the fellow may lack anything in some spans.
func (a *Account) AddSpans(spans ring.Spans) {
	if len(spans) > 0 {
		a.spans = Coarsen(a.spans.Union(spans), a.Limit)
	}
}

// Owed returns all that the fellow has not confirmed.
func (a *Account) Owed() ring.Spans {
	return slices.Concat(a.spans, a.offered.Spans).Union(SpansOf(slices.Concat(a.writes, a.offered.Writes)))
}

// Offer takes a poll, and returns what is owed within some spans. It forgets the rest.
// No two offers may have the same serial.
func (a *Account) Offer(poll Poll, serial uint64, within ring.Spans) Offer {
	if poll.Confirms == a.offered.Serial {
		a.AddSpans(poll.Except)
	} else {
		a.AddSpans(a.offered.Spans.Union(SpansOf(a.offered.Writes)))
	}
	a.offered = Offer{Serial: serial, Writes: a.writes, Spans: Intersect(a.spans, within)}
	a.writes, a.spans = nil, nil
	return a.offered
}

// Debt is what a replica owes one fellow, as it is saved and handed on.
type Debt struct {
	To    string
	Spans ring.Spans
}
