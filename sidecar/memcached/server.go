package memcached

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/ring"
)

// keepLeaverFor is how long a server is kept after it has left the ring. Commands may
// still run on it, and its record must tell the proxies that lag.
const keepLeaverFor = time.Minute

var errOtherRing = errors.New("it serves another ring of this name")

// server is one memcached. Its keeper, a goroutine, holds a link to it open and keeps
// its record in step with the ring.
type server struct {
	proxy *Proxy
	addr  string
	// casMask is XORed onto the cas values that clients see. Each server counts its own
	// values, so without it a value from a key's old owner could match at the new one.
	// It has 52 bits, for clients whose numbers are floats.
	casMask uint64
	woken   chan struct{}
	// state is nil until the keeper has tried the server.
	state  atomic.Pointer[state]
	missed missedWrites

	// link is the keeper's own field. Others use that of a state.
	link *link
}

// state is a server as of one version of its record, or else why it cannot be used.
type state struct {
	server *server
	err    error
	link   *link
	record record
	// recordReply is how the server sent the record.
	recordReply []byte
	// gained has the spans of each of the record's gains.
	gained []ring.Spans

	gateIsClosed atomic.Bool
	// replaced is set by whoever sees that the record has changed.
	replaced atomic.Bool
}

// leftoversBelow returns the cas value below which an entry with this hash is a leftover.
func (st *state) leftoversBelow(hash uint64) (cas uint64) {
	for i, spans := range st.gained {
		if spans.Contains(hash) {
			cas = max(cas, st.record.Gains[i].Below)
		}
	}
	return cas
}

// stillHeldAfter reports whether the record was unchanged when a call had run.
func (st *state) stillHeldAfter(c *call) bool {
	if bytes.Equal(c.recordReply, st.recordReply) {
		return true
	}
	st.replaced.Store(true)
	st.server.wake()
	return false
}

func (p *Proxy) startServer(addr string) *server {
	s := &server{proxy: p, addr: addr, casMask: xxhash.Sum64String(addr) >> 12, woken: make(chan struct{}, 1)}
	p.tasks.Go(func() {
		select {
		case <-p.started:
		case <-p.life.Done():
			return
		}
		ctx, cancel := context.WithCancel(p.life)
		var sweeps sync.WaitGroup
		sweeps.Go(func() { s.repeat(ctx, "clear leftovers", s.clearLeftovers) })
		sweeps.Go(func() { s.repeat(ctx, "move entries", s.moveEntriesAway) })
		s.keep(ctx)
		cancel()
		if s.link != nil {
			s.link.close()
		}
		sweeps.Wait()
	})
	return s
}

// wake makes the keeper look at the server now.
func (s *server) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// noteMissed has a key deleted from the server, because a write to it has failed.
func (s *server) noteMissed(key []byte) {
	s.missed.add(key)
	if st := s.state.Load(); st != nil && st.err == nil {
		s.wake()
	}
}

// stateIn returns the server's state once its record has a view's epoch.
func (s *server) stateIn(v *view) (*state, error) {
	st, err := s.stateNowIn(v)
	if st != nil || err != nil {
		return st, err
	}
	decided := s.proxy.await(func() bool {
		st, err = s.stateNowIn(v)
		return st != nil || err != nil
	})
	if !decided {
		return nil, errNotReady
	}
	return st, err
}

// stateNowIn returns neither a state nor an error while the keeper is at work.
func (s *server) stateNowIn(v *view) (*state, error) {
	st := s.state.Load()
	switch {
	case s.proxy.view.Load() != v || s.proxy.newest.Load() > v.Epoch():
		return nil, errOutdated
	case st != nil && st.err != nil:
		return nil, st.err
	case st != nil && st.record.Epoch == v.Epoch() && !st.replaced.Load():
		return st, nil
	}
	return nil, nil
}

// keep returns when the server has left the ring, or ctx ends.
func (s *server) keep(ctx context.Context) {
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	lastMember := time.Now()
	for {
		v := s.proxy.view.Load()
		err := s.refresh(ctx)
		if err != nil && ctx.Err() == nil {
			s.publish(&state{server: s, err: fmt.Errorf("server %s: %w", s.addr, err)})
		}
		if v.includes(s) {
			lastMember = time.Now()
		}
		if time.Since(lastMember) > keepLeaverFor && s.retire() {
			return
		}
		select {
		case <-s.woken:
		case <-poll.C:
		case <-ctx.Done():
			return
		}
	}
}

// retire makes the proxy forget the server, unless it has joined again.
func (s *server) retire() bool {
	p := s.proxy
	defer p.announce()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.view.Load().includes(s) {
		return false
	}
	delete(p.servers, s.addr)
	return true
}

func (s *server) publish(st *state) {
	before := s.state.Swap(st)
	s.proxy.announce()
	hadFailed := before != nil && before.err != nil
	switch {
	case !s.proxy.view.Load().includes(s): // it may well have been shut down
	case st.err != nil && !hadFailed:
		s.proxy.log.Warn("a server cannot be used", "err", st.err)
	case st.err == nil && hadFailed:
		s.proxy.log.Info("a server is back", "server", s.addr)
	}
}

// refresh brings the record up to the proxy's epoch, and publishes the state that goes with it.
func (s *server) refresh(ctx context.Context) error {
	p := s.proxy
	if err := s.connect(); err != nil {
		return err
	}
	for {
		if err := s.missed.deleteFrom(s.link); err != nil {
			return err
		}
		stored, reply, err := s.link.currentRecord()
		if err != nil {
			return err
		}
		v := p.view.Load()
		isOurs := stored.UID == v.UID()
		if isOurs && stored.Epoch > v.Epoch() {
			p.learnOf(stored.Epoch)
			return nil
		}
		overflows := s.missed.overflows.Load()
		if isOurs && s.isUpToDate(stored, v) {
			return s.adopt(ctx, stored, reply)
		}
		next, err := s.nextRecord(ctx, stored, v)
		if err != nil {
			return err
		}
		if overflows > 0 {
			next = next.withGain(gain{Until: next.Epoch})
		}
		swapped, err := p.swap(s.link, stored.cas, next)
		if err != nil {
			return err
		}
		if swapped {
			s.missed.overflows.Add(-overflows)
		}
	}
}

// connect opens a link if there is none that works. Requests fail at once meanwhile.
func (s *server) connect() error {
	if s.link != nil && s.link.failure() == nil {
		return nil
	}
	l, err := s.proxy.dialLink(s.addr)
	if err == nil {
		s.link = l
	}
	return err
}

func (s *server) isUpToDate(rec record, v *view) bool {
	return rec.Epoch == v.Epoch() && s.missed.overflows.Load() == 0 && !slices.ContainsFunc(rec.Gains, s.link.hasCleared)
}

// nextRecord returns what should replace the stored record.
func (s *server) nextRecord(ctx context.Context, stored record, v *view) (record, error) {
	p := s.proxy
	rec := stored
	last := s.state.Load()
	if stored.cas == 0 && last != nil && last.link == s.link {
		rec = last.record // the same process had it, so it was evicted or flushed
	}
	if rec.UID != v.UID() {
		return s.firstRecord(stored, v)
	}
	rec.Gains = slices.DeleteFunc(slices.Clone(rec.Gains), s.link.hasCleared)
	if rec.Epoch == v.Epoch() {
		return rec, nil
	}
	// The next record will not name this gate, so it must not be left open.
	if err := p.closeGate(ctx, s.link, rec.Previous); err != nil {
		return record{}, err
	}
	gained, err := p.history.gained(ctx, s.addr, rec.Epoch, v.Epoch())
	if err != nil {
		return record{}, err
	}
	switch {
	case !v.includes(s): // it may be back under another address, whose gains this keeper cannot see
		rec = rec.withGain(gain{Until: v.Epoch()})
	case len(gained) > 0:
		rec = rec.withGain(gain{Since: rec.Epoch, Until: v.Epoch()})
	}
	rec.Previous, rec.Epoch = rec.Epoch, v.Epoch()
	return rec, nil
}

// firstRecord is for a server that has no record of this ring. Its entries count
// only if the ring has not changed since proxies took it over.
func (s *server) firstRecord(stored record, v *view) (record, error) {
	p := s.proxy
	servedOtherRing := stored.cas != 0
	if servedOtherRing && !p.client.Status().Connected {
		return record{}, errOtherRing // this proxy's ring may be the one that was deleted
	}
	rec := record{Format: recordFormat, UID: v.UID(), Takeover: p.takeover, Epoch: v.Epoch()}
	if servedOtherRing || v.Epoch() != p.takeover {
		rec = rec.withGain(gain{Until: v.Epoch()})
	}
	return rec, nil
}

// adopt publishes the state for a record that is up to date.
func (s *server) adopt(ctx context.Context, rec record, reply []byte) error {
	last := s.state.Load()
	isSameLink := last != nil && last.link == s.link
	if isSameLink && bytes.Equal(last.recordReply, reply) && !last.replaced.Load() {
		return nil
	}
	st := &state{server: s, link: s.link, record: rec, recordReply: reply}
	for _, g := range rec.Gains {
		if isSameLink && slices.Contains(last.record.Gains, g) {
			st.gained = append(st.gained, last.gained[slices.Index(last.record.Gains, g)])
			continue
		}
		spans, err := s.proxy.history.gained(ctx, s.addr, g.Since, g.Until)
		if err != nil {
			return err
		}
		st.gained = append(st.gained, spans)
	}
	s.publish(st)
	if err := s.proxy.closeGate(ctx, s.link, rec.Previous); err != nil {
		return err
	}
	st.gateIsClosed.Store(true)
	s.proxy.announce()
	return nil
}
