package records

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/purge"
	"github.com/ringward/ringward/ring"
)

// Scan calls visit with each key in a span that has a value, in the order of their
// hashes, and stops at visit's first error. ring.Everything is the whole store.
//
// It visits no key twice, and misses none that has a value from start to end, also
// while ranges move. Each value is as new as a Get at the start would have found, or
// newer. It is no snapshot. visit may call the client, and may keep the value.
func (c *Client) Scan(ctx context.Context, span ring.Span, visit func(key string, value []byte) error) error {
	for from := (&Position{Hash: span.First}); from != nil && from.Hash <= span.Last; {
		p, err := c.readPage(ctx, *from)
		if err != nil {
			return err
		}
		for _, r := range p.records {
			if !r.Found() || r.Hash > span.Last {
				continue
			}
			if err := visit(string(r.Key), bytes.Clone(r.Value)); err != nil {
				return err
			}
		}
		from = p.next
	}
	return nil
}

// page is all the records from some position up to next.
type page struct {
	records []Record
	// next is nil at the end of the hash space.
	next *Position
	// floor is the highest for the records.
	floor purge.Floor
}

// readPage merges the pages of as many owners as a read needs. A scan goes on by position
// and not by node or range, so it does not matter what moves between two pages.
func (c *Client) readPage(ctx context.Context, from Position) (page, error) {
	var mu sync.Mutex
	var pages []page
	err := c.many.ReadRange(ctx, from.Hash, func(ctx context.Context, ticket guard.Ticket) error {
		p, err := c.askForPage(ctx, ticket, from)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			pages = append(pages, p)
		}
		return explainLackingPath(err)
	})
	if err != nil {
		return page{}, err
	}
	mu.Lock()
	answered := slices.Clone(pages)
	mu.Unlock()
	merged := mergePages(answered)
	return merged, c.settleDoubts(ctx, merged, answered)
}

// settleDoubts reads each value again that an owner may lack because it has purged the
// key's delete. A read can tell.
func (c *Client) settleDoubts(ctx context.Context, merged page, pages []page) error {
	var doubted []*Record
	var keys []string
	for i := range merged.records {
		r := &merged.records[i]
		if r.Found() && slices.ContainsFunc(pages, func(p page) bool { return p.mayHavePurged(r) }) {
			doubted = append(doubted, r)
			keys = append(keys, string(r.Key))
		}
	}
	if len(keys) == 0 {
		return nil
	}
	for i, read := range c.many.Read(ctx, keys) {
		if read.Err != nil {
			return read.Err
		}
		read.Value.Position = doubted[i].Position
		*doubted[i] = read.Value
	}
	return nil
}

func (p page) mayHavePurged(r *Record) bool {
	if p.floor.Admits(r.Stamp) {
		return false
	}
	i, found := slices.BinarySearchFunc(p.records, r.Position, Record.Compare)
	return !found || r.Stamp.After(p.records[i].Stamp)
}

func (c *Client) askForPage(ctx context.Context, ticket guard.Ticket, from Position) (page, error) {
	body := appendEnd(appendNext([]byte(header), from))
	frames, err := c.post(ctx, ticket, scanPath, body, pageBytes/frameHead+3, pageBytes+2*maxFrame)
	if err != nil {
		return page{}, err
	}
	p := page{records: make([]Record, 0, len(frames))}
	for _, f := range frames {
		switch {
		case f.kind.isRecord():
			p.records = append(p.records, f.Record)
		case f.kind == nextFrame:
			p.next = new(nextIn(f))
		case f.kind == floorFrame:
			p.floor = floorIn(f)
		default:
			return page{}, errBadAnswer(ticket.Node, errUnexpected(f.kind))
		}
	}
	if p.next != nil && p.next.Compare(from) <= 0 {
		return page{}, errBadAnswer(ticket.Node, errors.New("its page does not advance"))
	}
	return p, nil
}

// mergePages returns the newest record of each key. It ends where the shortest page does:
// past that, too few owners have said what they have.
func mergePages(pages []page) (merged page) {
	for _, p := range pages {
		merged.records = append(merged.records, p.records...)
		if p.next != nil && (merged.next == nil || p.next.Compare(*merged.next) < 0) {
			merged.next = p.next
		}
	}
	if merged.next != nil {
		merged.records = slices.DeleteFunc(merged.records, func(r Record) bool { return r.Compare(*merged.next) >= 0 })
	}
	slices.SortFunc(merged.records, func(a, b Record) int {
		if order := a.Compare(b.Position); order != 0 {
			return order
		}
		return bytes.Compare(b.Stamp[:], a.Stamp[:])
	})
	merged.records = slices.CompactFunc(merged.records, func(a, b Record) bool { return a.Compare(b.Position) == 0 })
	return merged
}
