package httpproxy

import (
	"encoding/binary"
	"errors"
	"iter"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/ring"
)

const (
	// maxRehashes is how many other places on the ring are tried for a key, before
	// any member will do.
	maxRehashes = 32
	// searchTimeout ends the search for a backend that takes a connection.
	searchTimeout = 3 * connectTimeout
)

var (
	errNoneUp      = &refusal{http.StatusServiceUnavailable, "no backend is up for this key; the request was not sent"}
	errUnreachable = &refusal{http.StatusServiceUnavailable, "no backend for this key takes connections; the request was not sent"}
)

// router sends a request to the first of its key's backends that takes a connection.
type router struct{ *Proxy }

func (rt router) RoundTrip(r *http.Request) (*http.Response, error) {
	e := exchangeOf(r)
	table := rt.backends.tableFor(rt.client.Ring())
	hash := table.ring.Hash(e.key)
	rt.load.Count(e.key, hash)

	began := time.Now()
	var tried []*upstream
	var firstAvoided *upstream
	for u := range table.candidates(hash, rt.config.OwnersOnly) {
		if slices.Contains(tried, u) {
			continue
		}
		if !u.mayBeTried() {
			if firstAvoided == nil {
				firstAvoided = u
			}
			continue
		}
		reply, err := u.send(r, e) //nolint:bodyclose // a reply is returned, and an unreachable backend gives none
		if !errors.Is(err, errUnreachable) || time.Since(began) > searchTimeout {
			return reply, err
		}
		tried = append(tried, u)
	}
	switch {
	case len(tried) > 0:
		return nil, errUnreachable
	case firstAvoided != nil: // it may be back, and there is no other
		return firstAvoided.send(r, e)
	}
	return nil, errNoneUp
}

// table has the backends of one epoch. It never changes.
type table struct {
	ring *ring.Ring
	// up has the members that are up, by id. inOrder has them sorted by id.
	up      map[string]*upstream
	inOrder []*upstream
	// byAddr has all members, so that the next table can take over their connections.
	byAddr map[string]*upstream
}

// candidates yields the backends for a hash, best first, and some more than once.
// After the hash's own owners come those of other places that follow from the hash.
// So every proxy picks the same substitute, a dead backend's keys spread over all
// the others by their shares, and no other key moves.
func (t *table) candidates(hash uint64, ownersOnly bool) iter.Seq[*upstream] {
	return func(yield func(*upstream) bool) {
		place := hash
		for range 1 + maxRehashes {
			// Write lists the nodes to read from, and then the other side of a move.
			for _, owner := range t.ring.RouteOfHash(place).Write() {
				u, isUp := t.up[owner.ID]
				if isUp && !yield(u) {
					return
				}
			}
			if ownersOnly {
				return
			}
			place = rehash(place)
		}
		for _, u := range t.inOrder {
			if !yield(u) {
				return
			}
		}
	}
}

func rehash(hash uint64) uint64 {
	var bytes [8]byte
	binary.BigEndian.PutUint64(bytes[:], hash)
	return xxhash.Sum64(bytes[:])
}

// backends keeps the table of the newest epoch that a request has seen.
type backends struct {
	config Config
	newest atomic.Pointer[table]
	mu     sync.Mutex // held to replace newest
}

// tableFor returns the table of an epoch, or of a later one.
func (b *backends) tableFor(r *ring.Ring) *table {
	isCurrent := func(t *table) bool { return t != nil && t.ring.Epoch() >= r.Epoch() }
	if t := b.newest.Load(); isCurrent(t) {
		return t
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	last := b.newest.Load()
	if isCurrent(last) {
		return last
	}
	t := &table{ring: r, up: map[string]*upstream{}, byAddr: map[string]*upstream{}}
	for _, n := range r.Nodes() {
		u := t.byAddr[n.Addr]
		if u == nil && last != nil {
			u = last.byAddr[n.Addr]
		}
		if u == nil {
			u = newUpstream(n.Addr, b.config)
		}
		t.byAddr[n.Addr] = u
		if n.Up {
			t.up[n.ID] = u
			t.inOrder = append(t.inOrder, u)
		}
	}
	b.newest.Store(t)
	return t
}

// closeIdle is for the end. Connections to a former member close when they have been idle.
func (b *backends) closeIdle() {
	if t := b.newest.Load(); t != nil {
		for _, u := range t.byAddr {
			u.transport.CloseIdleConnections()
		}
	}
}
