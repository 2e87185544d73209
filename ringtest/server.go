// Package ringtest starts a real coordinator inside a test's process: etcd, the
// coordinator and the API, on loopback. It fakes nothing. Give Server.URL to the
// nodes and clients under test.
//
// Every helper fails the test if it cannot do its job, and cleans up when the
// test ends. The package links etcd, so import it only from test files.
package ringtest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/server"
)

// Patience is how long a test waits for a condition before it fails.
const Patience = time.Minute

// Server is a coordinator in the test's own process.
type Server struct {
	// URL is the endpoint for clients and nodes. It stays the same across restarts.
	URL string
	// Admin is a client of this server, without a credential.
	Admin *admin.Client
	// Config is what Restart starts it with.
	Config server.Config

	t       testing.TB
	running *server.Server
}

// Start starts a coordinator on an embedded etcd, and stops it when the test ends.
// Each adjust function may change the configuration first.
func Start(t testing.TB, adjust ...func(*server.Config)) *Server {
	t.Helper()
	s := &Server{t: t, Config: server.Config{Listen: addrtest.Loopback()}}
	s.Config.Store.DataDir = t.TempDir()
	for _, f := range adjust {
		f(&s.Config)
	}
	t.Cleanup(s.Stop)
	s.Restart()
	s.URL = s.running.URL()
	_, s.Config.Listen, _ = strings.Cut(s.URL, "://")
	s.Admin = Admin(t, s.URL)
	return s
}

// Stop stops the server cleanly, if it runs.
func (s *Server) Stop() {
	if s.running != nil {
		require.NoError(s.t, s.running.Close())
		_, addr, _ := strings.Cut(s.running.URL(), "://")
		s.running = nil
		addrtest.AwaitClosed(s.t, addr)
	}
}

// Restart stops the server if it runs, and starts it again at the same address.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	var err error
	s.running, err = server.Start(Context(s.t), s.Config)
	require.NoError(s.t, err)
}

// Context ends with the test, or after Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Admin returns an admin client that calls only these URLs, and is closed when the test ends.
func Admin(t testing.TB, urls ...string) *admin.Client {
	t.Helper()
	a, err := admin.New(admin.Config{Endpoints: urls, NoDiscovery: true})
	require.NoError(t, err)
	t.Cleanup(a.Close)
	return a
}

// Dial returns a client that is closed when the test ends.
func Dial(t testing.TB, config client.Config) *client.Client {
	t.Helper()
	c, err := client.Dial(Context(t), config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// Timed returns the settings of a timed ring with this overlap.
func Timed(overlap time.Duration) change.Settings {
	return change.Settings{Handoff: ring.Timed, Tuning: change.Tuning{Overlap: new(ring.Duration(overlap))}}
}

// Join returns a batch that joins nodes, each at a made-up address: a.test:80 for node a.
func Join(ids ...string) (b change.Batch) {
	for _, id := range ids {
		b.Join = append(b.Join, change.Member{ID: id, Fields: change.Fields{Addr: id + ".test:80"}})
	}
	return b
}

// IDs returns n1, n2 and so on.
func IDs(count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = fmt.Sprintf("n%d", i+1)
	}
	return ids
}

// Create creates a ring, and joins the given ids as Join does. Give ids only for a
// timed ring: on any other, a join waits for its node to be running.
func Create(t testing.TB, a *admin.Client, name string, settings change.Settings, ids ...string) {
	t.Helper()
	_, err := a.PutRing(Context(t), name, settings)
	require.NoError(t, err)
	if len(ids) > 0 {
		Run(t, a, name, Join(ids...))
	}
}

// Run submits a change and requires it to end as done.
func Run(t testing.TB, a *admin.Client, name string, batch change.Batch) change.Status {
	t.Helper()
	status, err := a.Run(Context(t), name, batch)
	require.NoError(t, err, "waiting on %v", status.WaitingOn)
	return status
}

// Until returns the first epoch that a client sees for which done holds. If none
// comes, the test fails saying that it was waiting for what.
func Until(t testing.TB, c *client.Client, what string, done func(*ring.Ring) bool) *ring.Ring {
	t.Helper()
	ctx, cancel := context.WithCancel(Context(t))
	defer cancel()
	for r := range c.Watch(ctx) {
		if done(r) {
			return r
		}
	}
	require.FailNow(t, "timed out", "waiting for %s, at epoch %d in %s", what, c.Ring().Epoch(), c.Ring().Phase())
	return nil
}

// Eventually returns once holds does. If that takes longer than Patience, the test fails
// saying that it was waiting for what. holds runs on the caller's goroutine, so it may fail the test too.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for !holds() {
		require.True(t, time.Now().Before(deadline), "timed out waiting for %s", what)
		time.Sleep(10 * time.Millisecond)
	}
}
