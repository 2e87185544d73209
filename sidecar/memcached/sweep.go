package memcached

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ringward/ringward/ring"
)

// Requests are right without the sweeps in this file. Clearing spares them the search for
// leftovers, and moving saves the entries that nobody asks for during cutover.

const (
	// sweepEvery is how soon a sweep starts once there is work.
	sweepEvery = 50 * time.Millisecond
	// claimSeconds is how soon another proxy takes up the sweep of one that was killed.
	claimSeconds = 3
	// largestBatch is how many bytes are moved in one round trip.
	largestBatch = 256 << 10
)

// repeat runs a sweep whenever the server is in step with the ring, until ctx ends.
func (s *server) repeat(ctx context.Context, what string, sweep func(context.Context, *view, *state) error) {
	pause := sweepEvery
	for sleep(ctx, pause) {
		v := s.proxy.view.Load()
		st, _ := s.stateNowIn(v)
		if st == nil {
			continue
		}
		err := sweep(ctx, v, st)
		isPassing := errors.Is(err, errOutdated) || errors.Is(err, errCrawlerBusy) || ctx.Err() != nil
		if err == nil || isPassing {
			pause = sweepEvery
			continue
		}
		pause = min(4*pause, 10*time.Second)
		s.proxy.log.Warn("cannot "+what, "server", s.addr, "err", err)
	}
}

// whileClaimed does a job that needs doing once, unless another proxy is at it or has done it.
// The server remembers for a time that the job is done.
func (s *server) whileClaimed(ctx context.Context, st *state, name string, remember ring.Duration, job func() error) error {
	key := s.proxy.ownKeys + name
	reply, err := st.link.ask("ms %s 0 ME T%d\r\n\r\n", key, claimSeconds)
	if err != nil {
		return err
	}
	claim, err := parseMeta(reply)
	if !claim.found {
		return err
	}
	ctx, stopRenewing := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for sleep(ctx, pollEvery) {
			_, _ = st.link.ask("mg %s T%d\r\n", key, claimSeconds) // a lost claim only doubles work
		}
	})
	err = job()
	stopRenewing()
	renewing.Wait()
	if err != nil {
		_, _ = st.link.ask("md %s\r\n", key) // or else it expires
		return err
	}
	seconds := min(int64(time.Duration(remember).Seconds())+claimSeconds, longestRelativeExpiry)
	_, err = st.link.ask("mg %s T%d\r\n", key, seconds)
	return err
}

// clearLeftovers deletes the leftovers of the record's gains, and has the keeper drop those.
func (s *server) clearLeftovers(ctx context.Context, v *view, st *state) error {
	gains := st.record.Gains
	if len(gains) == 0 || !v.includes(s) { // a server that has left may be in other use
		return nil
	}
	// Once a gain is dropped, requests for its keys wait for no fence. So this does.
	if !s.proxy.oldOwnersAreFenced(v.Epoch()) {
		return nil
	}
	newest := gains[len(gains)-1].Below
	return s.whileClaimed(ctx, st, fmt.Sprint("clear:", newest), 0, func() error {
		err := s.withoutAutomove(st.link, func() error { return s.deleteLeftovers(ctx, v, st) })
		if err == nil {
			st.link.clearedBelow.Store(newest)
			s.wake()
		}
		return err
	})
}

func (s *server) deleteLeftovers(ctx context.Context, v *view, st *state) error {
	isLeftover := func(entry listed) bool { return entry.cas < st.leftoversBelow(v.Hash(entry.key)) }
	for {
		leftovers, isAll, err := s.list(ctx, isLeftover)
		if errors.Is(err, errCrawlerBusy) && sleep(ctx, sweepEvery) {
			continue // to return would turn automove on meanwhile
		}
		if err != nil {
			return err
		}
		for some := range slices.Chunk(leftovers, windowSize) {
			var c call
			c.addf(turnAutomoveOff) // a proxy that cleared an earlier gain may have turned it on
			for _, entry := range some {
				c.addf("md %s C%d\r\n", entry.key, entry.cas)
			}
			if err := st.link.do(&c); err != nil {
				return err
			}
		}
		if len(leftovers) > 0 {
			s.proxy.log.Info("cleared leftovers", "server", s.addr, "entries", len(leftovers))
		}
		if isAll {
			return nil
		}
	}
}

// moveEntriesAway moves all entries that the server loses in this cutover.
func (s *server) moveEntriesAway(ctx context.Context, v *view, st *state) error {
	if !v.sources[s] {
		return nil
	}
	return s.whileClaimed(ctx, st, fmt.Sprint("move:", v.Epoch()), v.Settings().Overlap, func() error {
		// Each source gets an equal part of the rate, so no server takes in more than all of it.
		sweep := moveSweep{server: s, view: v, shares: len(v.sources)}
		return sweep.run(ctx)
	})
}

// moveSweep moves the entries of one source.
type moveSweep struct {
	server *server
	view   *view
	shares int

	// rate is this sweep's part of copy_rate, as of rateRead.
	rate     ring.Rate
	rateRead time.Time
}

func (m *moveSweep) run(ctx context.Context) error {
	s, v := m.server, m.view
	for {
		entries, isAll, err := s.list(ctx, m.isLeaving)
		if err != nil {
			return err
		}
		moved, err := m.moveListed(ctx, entries)
		if s.proxy.view.Load().Phase() != ring.Cutover && moved < len(entries) {
			s.proxy.log.Warn("cutover ended before all entries were moved: raise overlap or copy_rate",
				"server", s.addr, "moved", moved, "left", len(entries)-moved)
		}
		if err != nil {
			return err
		}
		if moved > 0 {
			s.proxy.log.Info("moved entries", "server", s.addr, "entries", moved, "epoch", v.Epoch())
		}
		if isAll {
			return nil
		}
	}
}

func (m *moveSweep) isLeaving(entry listed) bool {
	route := m.view.Route(entry.key)
	owner, err := m.view.ownerOf(route)
	return err == nil && m.view.sourceOf(route, owner) == m.server
}

// moveListed goes on past an owner that fails, and returns the first such error at the end.
func (m *moveSweep) moveListed(ctx context.Context, entries []listed) (moved int, firstErr error) {
	for len(entries) > 0 {
		if err := m.readRate(ctx); err != nil {
			return moved, err
		}
		count, size := m.nextBatch(entries)
		if err := m.awaitTurn(ctx, size); err != nil {
			return moved, err
		}
		done, err := m.moveBatch(entries[:count])
		if errors.Is(err, errOutdated) { // a record has changed, as when leftovers are cleared
			done, err = m.moveBatch(entries[:count])
		}
		moved += done
		firstErr = cmp.Or(firstErr, err)
		entries = entries[count:]
	}
	return moved, firstErr
}

// awaitTurn waits for as long as some bytes take at the sweep's rate, or until the next epoch.
func (m *moveSweep) awaitTurn(ctx context.Context, size int) error {
	var wait time.Duration
	if m.rate > 0 {
		wait = time.Duration(size) * time.Second / time.Duration(m.rate)
	}
	for ; m.server.proxy.view.Load() == m.view; wait -= pollEvery {
		if wait <= 0 {
			return nil
		}
		if !sleep(ctx, min(wait, pollEvery)) {
			return ctx.Err()
		}
	}
	return errOutdated
}

// nextBatch returns how many entries to move at once, and their size in bytes.
func (m *moveSweep) nextBatch(entries []listed) (count, size int) {
	limit := largestBatch
	if m.rate > 0 {
		limit = int(min(m.rate/20+1, largestBatch))
	}
	for count < min(len(entries), windowSize) && size < limit {
		size += entries[count].size
		count++
	}
	return count, size
}

func (m *moveSweep) moveBatch(entries []listed) (moved int, firstErr error) {
	var moves []*move
	for _, entry := range entries {
		route := m.view.Route(entry.key)
		owner, _ := m.view.ownerOf(route) // isLeaving has found it
		to, err := owner.server.stateIn(m.view)
		firstErr = cmp.Or(firstErr, err)
		if err == nil {
			moves = append(moves, &move{key: []byte(entry.key), hash: route.Hash, to: to, source: m.server})
		}
	}
	m.server.proxy.moveAll(m.view, moves)
	for _, done := range moves {
		firstErr = cmp.Or(firstErr, done.err)
		if done.err == nil {
			moved++
		}
	}
	return moved, firstErr
}

// readRate asks for copy_rate once a second, since it is no part of an epoch.
func (m *moveSweep) readRate(ctx context.Context) error {
	if time.Since(m.rateRead) < time.Second {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, coordinatorTimeout)
	defer cancel()
	r, err := m.server.proxy.admin.Ring(ctx, m.view.Name())
	if err != nil {
		return fmt.Errorf("reading copy_rate from a coordinator: %w", err)
	}
	shares := ring.Rate(m.shares)
	m.rate, m.rateRead = (r.CopyRate+shares-1)/shares, time.Now()
	return nil
}
