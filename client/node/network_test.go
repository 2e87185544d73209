package node_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/e2e/proxytest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringtest"
)

func TestARedirectIsNamedAndNeverFollowed(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	var followed atomic.Int32
	target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		followed.Add(1)
		_, _ = w.Write([]byte("{}"))
	}))
	t.Cleanup(target.Close)
	for _, status := range []int{301, 302, 303, 307, 308} {
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, target.URL+r.URL.RequestURI(), status)
		}))
		t.Cleanup(front.Close)
		for _, own := range []*http.Client{nil, front.Client()} {
			requireRedirectNamed := func(_ any, err error) {
				t.Helper()
				require.ErrorContains(t, err, "a redirect to "+target.URL+",")
			}
			calls, err := admin.New(admin.Config{Endpoints: []string{front.URL}, Token: "secret", HTTPClient: own})
			require.NoError(t, err)
			t.Cleanup(calls.Close)
			requireRedirectNamed(calls.Submit(f.ctx, name, ringtest.Join("a"), time.Second))
			requireRedirectNamed(calls.PutRing(f.ctx, "other", shared(1)))
			requireRedirectNamed(nil, calls.DeleteRing(f.ctx, name, true))
			requireRedirectNamed(calls.Backup(f.ctx, filepath.Join(t.TempDir(), "backup")))
			requireRedirectNamed(client.Dial(f.ctx, client.Config{Endpoints: []string{front.URL}, Ring: name, Token: "secret", HTTPClient: own}))
			config := f.config("a")
			config.Endpoints = []string{front.URL}
			config.HTTPClient = own
			requireRedirectNamed(node.Start(f.ctx, config))
		}
		require.Nil(t, front.Client().CheckRedirect, "the application's client is left as it was")

		calls, err := admin.New(admin.Config{Endpoints: []string{front.URL, f.URL}})
		require.NoError(t, err)
		t.Cleanup(calls.Close)
		r, err := calls.Ring(f.ctx, name)
		require.NoError(t, err)
		require.Equal(t, name, r.Name, "the next coordinator is asked")
	}
	require.Zero(t, followed.Load())
}

func TestANodeRecoversFromASilentHTTP2Connection(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(exclusive()))
	front := proxytest.Before(t, f.URL)
	config := stateless(f.config("a"))
	config.Endpoints = []string{front.URL}
	config.HTTPClient = front.OpaqueClient()
	config.Store = nil
	a, err := node.Start(f.ctx, config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = a.Close() })
	require.NoError(t, a.Ready(f.ctx))

	front.Silence()
	began := time.Now()
	config = stateless(f.config("b"))
	config.Store = nil
	f.startReady(config)
	f.until("a to be up beside b", func(r *ring.Ring) bool { n, _ := r.Node("a"); return n.Up && r.NumNodes() == 2 })
	require.NoError(t, a.Client().WaitFor(f.ctx, f.latest().Epoch()))
	t.Log("recovered after", time.Since(began))
}

func TestAWatchRecoversFromASilentHTTP2Connection(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	front := proxytest.Before(t, f.URL)
	c := ringtest.Dial(t, client.Config{Endpoints: []string{front.URL}, Ring: name, HTTPClient: front.OpaqueClient()})
	front.Silence()
	f.join("a")
	c.Expect(f.latest().Epoch())
	require.NoError(t, c.WaitFor(f.ctx, f.latest().Epoch()))
}

func TestAdminCallsRecoverFromASilentHTTP2Connection(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	front := proxytest.Before(t, f.URL)
	calls, err := admin.New(admin.Config{Endpoints: []string{front.URL}, HTTPClient: front.OpaqueClient()})
	require.NoError(t, err)
	answers := func() bool {
		ctx, cancel := context.WithTimeout(f.ctx, time.Second)
		defer cancel()
		_, err := calls.Ring(ctx, name)
		return err == nil
	}
	ringtest.Eventually(t, "a first answer", answers)
	front.Silence()
	ringtest.Eventually(t, "an answer on a new connection", answers)
}

func TestACopyRecoversFromASilentHTTP2Connection(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(shared(1)))
	a := f.join("a")[0]
	f.fill()
	front := proxytest.Before(t, a.server.URL)
	var once sync.Once
	a.store.afterExport.Store(new(func(ctx context.Context) error { once.Do(front.Silence); return ctx.Err() }))
	config := f.config("b")
	config.PeerClient = front.OpaqueClient()
	config.PeerAddr = func(addr string) string {
		return strings.Replace(addr, a.server.Listener.Addr().String(), front.URL, 1)
	}
	f.startReady(config)
	require.Greater(t, front.Connections(), 1)
	f.requireFilled()
}
