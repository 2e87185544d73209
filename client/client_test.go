package client_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
)

func TestASilentConnectionIsReplacedAndResumed(t *testing.T) {
	s := newScripted(t)
	h := newHistory(t, "u", 3)
	c, _ := s.connect(client.Config{Silence: 400 * time.Millisecond}, h.snapshot(2))
	next := s.stream()
	require.Equal(t, h.mark(2), next.lastEventID)
	status := c.Status()
	require.ErrorContains(t, status.Err, "silent")
	require.False(t, status.Connected)
	require.Positive(t, status.OutOfContact)
	owner, _ := c.Owner("key")
	require.Equal(t, "host:2", owner.Addr, "lookups go on meanwhile")
}

func TestAnUnusableDeltaIsFollowedByASnapshot(t *testing.T) {
	h := newHistory(t, "u", 4)
	altered := *h.deltas[3]
	altered.Nodes = []ring.Node{{ID: "a", Addr: "elsewhere", Weight: 1, State: ring.Active}}
	for want, bad := range map[string]*ring.Delta{"checksum": &altered, "follows epoch 3": h.deltas[4]} {
		s := newScripted(t)
		c, w := s.connect(client.Config{}, h.snapshot(2))
		w.send(bad)
		w = s.stream()
		require.Empty(t, w.lastEventID)
		require.ErrorContains(t, c.Status().Err, want)
		require.EqualValues(t, 2, c.Ring().Epoch())
		w.send(h.snapshot(4))
		close(w.events)
		require.Equal(t, h.mark(4), s.stream().lastEventID)
	}
}

func TestAnotherRingOrAnOlderEpochIsNeverTaken(t *testing.T) {
	h := newHistory(t, "u", 4)
	for name, misbehave := range map[string]func(*scriptedCoordinator){
		"older epoch": func(s *scriptedCoordinator) { s.stream(h.snapshot(2)) },
		"other uid":   func(s *scriptedCoordinator) { s.stream(newHistory(t, "v", 9).snapshot(9)) },
		"no ring":     func(s *scriptedCoordinator) { s.answer(http.StatusNotFound) },
	} {
		s := newScripted(t)
		c, w := s.connect(client.Config{}, h.snapshot(3))
		close(w.events)
		misbehave(s)
		w = s.stream()
		require.ErrorIs(t, c.Status().Err, client.ErrMismatch, name)
		require.Equal(t, h.rings[3].Checksum(), c.Ring().Checksum(), name)
		w.send(h.deltas[4])
		awaitEpoch(t, c, 4)
	}
}

func TestFailoverShowsEveryEpochInOrder(t *testing.T) {
	first, second, third := newScripted(t), newScripted(t), newScripted(t)
	h := newHistory(t, "u", 5)
	seen := make(chan uint64, 10)
	c, w := first.connect(client.Config{Endpoints: []string{second.URL, third.URL}, Observe: func(r *ring.Ring) { seen <- r.Epoch() }}, h.snapshot(2))
	w.send(h.deltas[3])
	close(w.events)
	second.answer(http.StatusServiceUnavailable)
	require.Equal(t, h.mark(3), third.stream(h.deltas[4:]...).lastEventID)
	for epoch := range uint64(4) {
		require.Equal(t, epoch+2, receive(t, seen))
	}
	status := c.Status()
	require.Equal(t, client.Status{Epoch: 5, Connected: true, Endpoint: third.URL, LastContact: status.LastContact}, status)
}

func TestDialRetriesAnOutageAndGivesUpOnARefusal(t *testing.T) {
	s := newScripted(t)
	h := newHistory(t, "u", 2)
	config := client.Config{Endpoints: []string{s.URL}, Ring: "r"}
	_, err := dial(t, config, func() {
		s.answer(http.StatusServiceUnavailable)
		s.answer(http.StatusUnauthorized)
	})
	require.ErrorContains(t, err, "401")

	config.UID = "v"
	_, err = dial(t, config, func() { s.stream(h.snapshot(2)) })
	require.ErrorIs(t, err, client.ErrMismatch)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = client.Dial(ctx, config)
	require.ErrorIs(t, err, context.Canceled)
}

func TestTheRingFileBridgesAnOutage(t *testing.T) {
	s := newScripted(t)
	h := newHistory(t, "u", 3)
	config := client.Config{File: filepath.Join(t.TempDir(), "ring")}
	c, w := s.connect(config, h.snapshot(2))
	w.send(h.deltas[3])
	awaitEpoch(t, c, 3)
	require.NoError(t, c.Close())

	config.Endpoints = []string{s.URL}
	_, err := dial(t, config, func() { s.stream(newHistory(t, "v", 9).snapshot(9)) })
	require.ErrorContains(t, err, "delete "+config.File)

	c, err = dial(t, config, func() { s.answer(http.StatusServiceUnavailable) })
	require.NoError(t, err)
	require.EqualValues(t, 3, c.Ring().Epoch())
	require.False(t, c.Status().Connected)
	require.NoError(t, c.Close())

	data, err := os.ReadFile(config.File)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(config.File, []byte(strings.ReplaceAll(string(data), "host:3", "host:4")), 0o600))
	_, err = dial(t, config, func() {})
	require.ErrorIs(t, err, ring.ErrChecksum)
}

func TestAFileThatCannotBeWrittenShowsInTheStatus(t *testing.T) {
	c, _ := newScripted(t).connect(client.Config{File: filepath.Join(t.TempDir(), "missing", "ring")}, newHistory(t, "u", 2).snapshot(2))
	require.NoError(t, c.Close())
	require.ErrorIs(t, c.Status().FileErr, os.ErrNotExist)
}

func TestASlowReceiverHoldsNothingUp(t *testing.T) {
	s := newScripted(t)
	h := newHistory(t, "u", 50)
	c, w := s.connect(client.Config{}, h.snapshot(2))
	ctx, cancel := context.WithCancel(t.Context())
	rings := c.Watch(ctx)
	require.EqualValues(t, 2, receive(t, rings).Epoch())
	w.send(h.deltas[3:]...)
	awaitEpoch(t, c, 50)
	received := 1
	for receive(t, rings).Epoch() < 50 {
		received++
	}
	require.LessOrEqual(t, received, 2, "at most the one that was on offer, and then the newest")
	cancel()
	require.Nil(t, receive(t, rings))
}

func TestCloseEndsWaitsAndKeepsTheRing(t *testing.T) {
	c, _ := newScripted(t).connect(client.Config{}, newHistory(t, "u", 2).snapshot(2))
	rings := c.Watch(t.Context())
	waited := make(chan error)
	go func() { waited <- c.WaitFor(t.Context(), 3) }()
	require.NoError(t, c.Close())
	require.NoError(t, c.Close())
	require.ErrorIs(t, receive(t, waited), client.ErrClosed)
	require.Nil(t, receive(t, rings))
	require.Nil(t, receive(t, c.Watch(t.Context())))
	require.NoError(t, c.WaitFor(t.Context(), 2))
	_, ok := c.Owner("key")
	require.True(t, ok)
}

// Applying an epoch allocates, and the runtime counts for the whole process. So
// the count is compared with that of the lookups, which are far more.
func TestLookupsAllocateNothingWhileEpochsArrive(t *testing.T) {
	const epochs, lookups = 20, 20_000
	s := newScripted(t)
	h := newHistory(t, "u", epochs)
	c, w := s.connect(client.Config{}, h.snapshot(2))
	key := []byte("key")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, d := range h.deltas[3:] {
		w.send(d)
		for i := 0; i < lookups || c.Ring().Epoch() < d.Epoch; i++ {
			_, ok := c.OwnerOfBytes(key)
			if route := c.Route("key"); route.Version != route.Epoch || !ok {
				t.Fatal("a route mixes two epochs")
			}
			if _, ok := c.Owner("key"); !ok {
				t.Fatal("no owner")
			}
		}
	}
	runtime.ReadMemStats(&after)
	require.Less(t, after.Mallocs-before.Mallocs, uint64(lookups))
}
