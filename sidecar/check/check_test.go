package check

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func serve(t *testing.T, handler http.HandlerFunc) (addr string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestProbes(t *testing.T) {
	t.Parallel()
	live := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.RequestURI() {
		case "/ok?full=1":
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusNoContent)
		case "/moved":
			http.Redirect(w, r, "/ok?full=1", http.StatusFound)
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	// The kernel takes connections for a listener that nobody serves, as for a stopped process.
	listener, err := net.Listen("tcp", addrtest.Loopback())
	require.NoError(t, err)
	defer listener.Close()
	hung, dead := listener.Addr().String(), addrtest.Free(t)

	const short, long = 200 * time.Millisecond, ringtest.Patience
	assert.NoError(t, Config{Timeout: long}.probe(t.Context(), live))
	assert.NoError(t, Config{Timeout: long, Path: "/ok?full=1"}.probe(t.Context(), live))
	assert.NoError(t, Config{Timeout: long, ConnectOnly: true}.probe(t.Context(), hung))
	assert.ErrorContains(t, Config{Timeout: long, Path: "/sick"}.probe(t.Context(), live), "503")
	assert.ErrorContains(t, Config{Timeout: long, Path: "/moved"}.probe(t.Context(), live), "302")
	assert.ErrorContains(t, Config{Timeout: long}.probe(t.Context(), dead), "refused")
	assert.Error(t, Config{Timeout: short}.probe(t.Context(), hung))
	assert.Error(t, Config{Timeout: short, Path: "/ok"}.probe(t.Context(), hung))
}

// site has the members a to d. A checker's path names those that fail for it, and so does sick.
type site struct {
	t           *testing.T
	coordinator *ringtest.Server
	client      *client.Client
	sick        atomic.Pointer[string]
}

func start(t *testing.T) *site {
	t.Parallel()
	s := &site{t: t, coordinator: ringtest.Start(t)}
	s.sick.Store(new(""))
	var batch change.Batch
	for id := range strings.SplitSeq("abcd", "") {
		addr := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.Path+*s.sick.Load(), id) {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		batch.Join = append(batch.Join, change.Member{ID: id, Fields: change.Fields{Addr: addr}})
	}
	ringtest.Create(t, s.coordinator.Admin, "web", ringtest.Timed(0))
	ringtest.Run(t, s.coordinator.Admin, "web", batch)
	s.client = ringtest.Dial(t, client.Config{Endpoints: []string{s.coordinator.URL}, Ring: "web"})
	return s
}

func (s *site) newChecker(path string) *Checker {
	log := slog.New(slog.NewTextHandler(s.t.Output(), nil))
	c, err := New(s.client, s.coordinator.Admin, Config{Path: path, Interval: 5 * time.Millisecond, Timeout: ringtest.Patience, Logger: log})
	require.NoError(s.t, err)
	return c
}

// rounds runs enough rounds for any mark, and returns the members that are then down.
func (s *site) rounds(c *Checker) string {
	for range 2 * DefaultRise {
		require.NoError(s.t, c.round(s.t.Context()))
	}
	changes, err := s.coordinator.Admin.Changes(s.t.Context(), "web", 10)
	require.NoError(s.t, err)
	for _, status := range changes {
		status, err := s.coordinator.Admin.Await(ringtest.Context(s.t), "web", status)
		require.NoError(s.t, err)
		require.NoError(s.t, s.client.WaitFor(ringtest.Context(s.t), status.Epoch))
	}
	return down(s.client.Ring())
}

func down(r *ring.Ring) (ids string) {
	for _, n := range r.Nodes() {
		if !n.Up {
			ids += n.ID
		}
	}
	return ids
}

func TestRunMarksDownAndUpThroughAnOutage(t *testing.T) {
	s := start(t)
	checker := s.newChecker("/")
	ended := make(chan error, 1)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() { ended <- checker.Run(ctx) }()
	await := func(ids string) {
		ringtest.Until(t, s.client, fmt.Sprintf("%q to be down", ids), func(r *ring.Ring) bool { return down(r) == ids })
	}
	s.sick.Store(new("b"))
	await("b")
	s.coordinator.Stop()
	s.sick.Store(new("c"))
	s.coordinator.Restart()
	await("c")

	require.NoError(t, s.coordinator.Admin.DeleteRing(t.Context(), "web", true))
	assert.ErrorIs(t, <-ended, client.ErrMismatch)
}

func TestAnOperatorsMarkStays(t *testing.T) {
	s := start(t)
	markDown := func(id string) {
		ringtest.Run(t, s.coordinator.Admin, "web", change.Batch{Update: []change.Member{{ID: id, Fields: change.Fields{Up: new(false)}}}})
	}
	markDown("a")
	assert.Equal(t, "ab", s.rounds(s.newChecker("/b")))
	s.coordinator.Restart()
	assert.Equal(t, "a", s.rounds(s.newChecker("/")), "another checker ends the first one's mark")
	assert.Equal(t, "ab", s.rounds(s.newChecker("/b")))
	markDown("b")
	assert.Equal(t, "ab", s.rounds(s.newChecker("/")))
}

func TestCheckersThatDisagreeNeverTakeMostDown(t *testing.T) {
	s := start(t)
	assert.Empty(t, s.rounds(s.newChecker("/abc")))
	assert.Equal(t, "ab", s.rounds(s.newChecker("/ab")))
	other := s.newChecker("/cd")
	other.judge.rise = 1000
	assert.Equal(t, "ab", s.rounds(other))
}

func TestALeasedRingIsRefused(t *testing.T) {
	s := start(t)
	ringtest.Create(t, s.coordinator.Admin, "store", change.Settings{})
	_, err := New(ringtest.Dial(t, client.Config{Endpoints: []string{s.coordinator.URL}, Ring: "store"}), s.coordinator.Admin, Config{})
	assert.ErrorContains(t, err, "only a timed ring")
}

func TestAServersWordsAreFitForHistory(t *testing.T) {
	assert.NoError(t, ring.CheckText("reason", asReason("\x1b[2J\xff\n"+strings.Repeat("é", 999)), change.MaxReason))
}

func TestAStopDuringARoundIsNoFailure(t *testing.T) {
	s := start(t)
	for range 20 { // a select chooses at random between a tick and the stop
		checker := s.newChecker("/")
		checker.config.Interval = time.Nanosecond
		ctx, stop := context.WithCancel(t.Context())
		stop()
		require.NoError(t, checker.Run(ctx))
	}
}
