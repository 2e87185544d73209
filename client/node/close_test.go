package node_test

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/health"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

// blockage blocks whoever calls wait, whatever their context says, until end is called.
type blockage struct {
	reached, over chan struct{}
	reach, end    func()
}

func newBlockage(t testing.TB) *blockage {
	h := &blockage{reached: make(chan struct{}), over: make(chan struct{})}
	h.reach = sync.OnceFunc(func() { close(h.reached) })
	h.end = sync.OnceFunc(func() { close(h.over) })
	t.Cleanup(h.end)
	return h
}

func (h *blockage) wait() {
	h.reach()
	<-h.over
}

// withLongLease gives a ring leases that outlast a test.
func withLongLease(s change.Settings) change.Settings {
	s.LeaseTTL = new(ring.Duration(time.Minute))
	return s
}

// leaseHeld reports whether the coordinator keeps a second process with the id waiting.
func (f *fleet) leaseHeld(id string) bool {
	_, err := f.Admin.Grant(f.ctx, name, id, lease.Claim{Stateless: true}, time.Second)
	return admin.StatusOf(err) == http.StatusLocked
}

func TestCloseEndsAlthoughReleaseHangsAndKeepsTheLease(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withLongLease(exclusive()))
	release := newBlockage(t)
	config := f.config("a")
	config.CloseTimeout = 200 * time.Millisecond
	config.Release = func([]node.Ownership) { release.wait() }
	a := f.startReady(config)
	f.fill()

	err := a.Close()
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorContains(t, err, "its release did not return")
	require.Equal(t, err, a.Close())
	require.True(t, f.leaseHeld("a"), "nobody else may own what Release has not let go")
	config.Release = nil
	_, err = node.Start(f.ctx, config)
	require.ErrorContains(t, err, "another node is running", "the directory stays locked")

	release.end()
	ringtest.Eventually(t, "the directory to be free", func() bool {
		n, err := node.Start(f.ctx, config)
		if err == nil {
			_ = n.Close()
		}
		return err == nil
	})
}

func TestANodeThatIsSlowToStopDoesNotLookWell(t *testing.T) {
	t.Parallel()
	for kind, settings := range map[string]change.Settings{"exclusive": exclusive(), "shared": shared(1)} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, settings)
			a := f.join("a")[0]
			request, err := a.Admit(f.ctx, guard.NewTicket(f.latest(), ring.Owner{ID: "a"}, "key", guard.Read))
			require.NoError(t, err)
			defer request.Done() //nolint:errcheck // it only lets the node stop
			go a.Shutdown(f.ctx) //nolint:errcheck // the cleanup waits for it
			ringtest.Eventually(t, "the ring to show it", func() bool {
				r, err := f.Admin.Ring(f.ctx, name)
				return err == nil && r.Unavailable == 1 && r.Problems[0].Cause == health.Stopping
			})
		})
	}
}

func TestAHandlerThatOutlastsCloseStoresAndAnswersNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(exclusive()))
	a := f.join("a")[0]
	handler := newBlockage(t)
	a.duringRequest.Store(new(func(*http.Request) { handler.wait() }))
	written := make(chan error)
	go func() {
		_, err := f.do("key", guard.Write, 1)
		written <- err
	}()
	<-handler.reached

	ctx, cancel := context.WithTimeout(f.ctx, 100*time.Millisecond)
	defer cancel()
	require.ErrorContains(t, a.Shutdown(ctx), "a request did not return")
	f.untilDown("a") // the lease is renewed no more
	handler.end()
	require.ErrorIs(t, <-written, guard.ErrUnknown)
	require.Empty(t, a.store.all())
}

func TestServeEndsAlthoughAHandlerHangs(t *testing.T) {
	t.Parallel()
	for path, complaint := range map[string]string{"/kv": "a request did not return", "/plain": "a handler outside its guard"} {
		t.Run(path[1:], func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, shared(1))
			config := f.config("a")
			config.CloseTimeout = time.Second
			a := f.serve(config, f.listen(addrtest.Loopback()))
			handler := newBlockage(t)
			a.duringRequest.Store(new(func(*http.Request) { handler.wait() }))
			a.mux.HandleFunc("/plain", func(http.ResponseWriter, *http.Request) { handler.wait() })
			ticket := guard.NewTicket(f.latest(), ring.Owner{ID: "a", Addr: a.config.Addr}, "key", guard.Read)
			request, err := ticket.NewRequest(f.ctx, http.MethodPost, path, nil)
			require.NoError(t, err)
			answered := make(chan error)
			go func() {
				_, err := ticket.Do(f.http, request) //nolint:bodyclose // no reply comes
				answered <- err
			}()
			<-handler.reached
			require.ErrorContains(t, a.shutDown(), complaint)
			require.ErrorIs(t, <-answered, guard.ErrUnknown)
		})
	}
}

func TestCloseLetsAForwardedWriteFinish(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	a := f.join("a")[0]
	a.stallExports()
	forward := newBlockage(t)
	var forwarded atomic.Bool
	config := f.config("b")
	config.Store = hookedImport{Store: config.Store, before: func(ctx context.Context) {
		if ctx.Value(http.ServerContextKey) != nil {
			forward.wait()
			forwarded.Store(ctx.Err() == nil)
		}
	}}
	f.start(config)
	f.untilTransfer()
	key := "key"
	for !f.client.Route(key).Moving() {
		key += "+"
	}
	written := make(chan error)
	go func() {
		_, err := f.do(key, guard.Write, 1)
		written <- err
	}()
	<-forward.reached

	go a.stop()
	ringtest.Eventually(t, "a to stop", func() bool {
		request, err := a.Admit(f.ctx, guard.NewTicket(f.client.Ring(), ring.Owner{ID: "a"}, key, guard.Read))
		_ = request.Done()
		return err != nil
	})
	forward.end()
	require.NoError(t, <-written)
	require.True(t, forwarded.Load())
}

// hookedImport is a Store that calls before at the start of each Import.
type hookedImport struct {
	node.Store
	before func(context.Context)
}

func (s hookedImport) Import(ctx context.Context, r io.Reader) error {
	s.before(ctx)
	return s.Store.Import(ctx, r)
}
