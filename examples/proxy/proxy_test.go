package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/load"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// backend answers with its id, and fails its health check while it is sick.
type backend struct {
	*httptest.Server
	sick atomic.Bool
}

func startBackend(t *testing.T, id string) *backend {
	b := new(backend)
	b.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/healthz" && b.sick.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, id)
	}))
	t.Cleanup(b.Close)
	return b
}

// site is a proxy in front of the backends a, b and c. Its checker is not running.
type site struct {
	t        *testing.T
	url      string
	checker  *checker
	backends map[string]*backend
}

func start(t *testing.T) *site {
	t.Parallel()
	backends := map[string]*backend{}
	var batch change.Batch
	for _, id := range []string{"a", "b", "c"} {
		backends[id] = startBackend(t, id)
		addr := backends[id].Listener.Addr().String()
		batch.Join = append(batch.Join, change.Member{ID: id, Fields: change.Fields{Addr: addr}})
	}
	coordinator := ringtest.Start(t)
	ringtest.Create(t, coordinator.Admin, "web", ringtest.Timed(0))
	ringtest.Run(t, coordinator.Admin, "web", batch)

	c := ringtest.Dial(t, client.Config{Endpoints: []string{coordinator.URL}, Ring: "web"})
	reporter := load.Start(coordinator.Admin, c.Ring(), load.Config{})
	t.Cleanup(reporter.Close)
	transport := new(http.Transport)
	front := httptest.NewServer(&proxy{client: c, load: reporter, cookie: "session", transport: transport})
	t.Cleanup(front.Close)

	health := &checker{
		client:    c,
		admin:     coordinator.Admin,
		transport: transport,
		path:      "/healthz",
		interval:  10 * time.Millisecond,
		timeout:   ringtest.Patience,
	}
	return &site{t: t, url: front.URL, checker: health, backends: backends}
}

// get returns the id of the backend that answers.
func (s *site) get(path, session string) string {
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.url+path, nil)
	require.NoError(s.t, err)
	if session != "" {
		req.AddCookie(&http.Cookie{Name: "session", Value: session})
	}
	reply, err := http.DefaultClient.Do(req)
	require.NoError(s.t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(s.t, err)
	require.Equal(s.t, http.StatusOK, reply.StatusCode)
	return string(body)
}

// sessions returns the backend of each of many sessions.
func (s *site) sessions(path string) (backends []string) {
	for i := range 90 {
		backends = append(backends, s.get(path, fmt.Sprint("s", i)))
	}
	return backends
}

func (s *site) awaitDown(id string) {
	ringtest.Until(s.t, s.checker.client, id+" to be down", func(r *ring.Ring) bool { return !isUp(r, id) })
}

func (s *site) awaitUp(id string) {
	ringtest.Until(s.t, s.checker.client, id+" to be up", func(r *ring.Ring) bool { return isUp(r, id) })
}

func isUp(r *ring.Ring, id string) bool {
	n, _ := r.Node(id)
	return n.Up
}

func TestSessionsAndURLsStick(t *testing.T) {
	s := start(t)
	assert.Equal(t, s.sessions("/cart"), s.sessions("/checkout"))
	used := map[string]bool{}
	for i := range 60 {
		path := fmt.Sprint("/image?id=", i)
		first := s.get(path, "")
		used[first] = true
		assert.Equal(t, first, s.get(path, ""))
	}
	assert.Len(t, used, 3)
	require.Eventually(t, func() bool {
		seen, err := s.checker.admin.Load(t.Context(), "web")
		return err == nil && seen.Rate > 0
	}, ringtest.Patience, 20*time.Millisecond, "the proxy reports its load")
}

func TestADownBackendIsSkippedAndGetsItsKeysBack(t *testing.T) {
	s := start(t)
	ctx, stop := context.WithCancel(t.Context())
	var checking sync.WaitGroup
	checking.Go(func() { s.checker.run(ctx) })
	defer checking.Wait()
	defer stop()

	before := s.sessions("/")
	s.backends["b"].sick.Store(true)
	s.awaitDown("b")
	substitutes := map[string]bool{}
	for i, now := range s.sessions("/") {
		if before[i] == "b" {
			substitutes[now] = true
		} else {
			assert.Equal(t, before[i], now, "no other session moves")
		}
	}
	assert.Equal(t, map[string]bool{"a": true, "c": true}, substitutes)

	s.backends["b"].sick.Store(false)
	s.awaitUp("b")
	assert.Equal(t, before, s.sessions("/"))

	s.backends["c"].Close()
	s.awaitDown("c")
	assert.NotContains(t, s.sessions("/"), "c")
}

func TestNeitherOneFailedCheckNorACutOffCheckerTakesABackendDown(t *testing.T) {
	s := start(t)
	s.backends["a"].sick.Store(true)
	s.checker.round(t.Context())
	for _, b := range s.backends {
		b.sick.Store(true)
	}
	for range 2 * checksInARow {
		s.checker.round(t.Context())
	}
	changes, err := s.checker.admin.Changes(t.Context(), "web", 10)
	require.NoError(t, err)
	assert.Len(t, changes, 1, "only the join")
}
