package node_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
)

// editingFirstGrant returns the URL of a proxy to the coordinator.
func (f *fleet) editingFirstGrant(edit func(*wire.Lease)) string {
	var edited atomic.Bool
	proxy := f.proxyTo(f.URL)
	proxy.ModifyResponse = func(r *http.Response) error {
		granted := strings.HasSuffix(r.Request.URL.Path, "/lease") && r.StatusCode/100 == 2
		if !granted || edited.Swap(true) {
			return nil
		}
		defer r.Body.Close()
		var reply wire.Lease
		if err := json.NewDecoder(r.Body).Decode(&reply); err != nil {
			return err
		}
		edit(&reply)
		body, err := json.Marshal(reply)
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.ContentLength = -1
		r.Header.Del("Content-Length")
		return err
	}
	front := httptest.NewServer(proxy)
	f.t.Cleanup(front.Close)
	return front.URL
}

// The end of a joiner's lease both aborts its join and lets the next process have
// a lease. Here that process is told what it is when its grant comes first.
func TestAJoinerThatRestartsInMidCopyJoins(t *testing.T) {
	t.Parallel()
	for _, standing := range []lease.Standing{lease.Member, lease.Wiped} {
		t.Run(string(standing), func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, withShortLease(shared(1)))
			a := f.join("a")[0]
			f.fill()
			a.stallExports()
			config := f.config("b")
			b := f.start(config)
			f.untilTransfer()
			b.kill()
			f.until("the abort", func(r *ring.Ring) bool { return r.NumNodes() == 1 })
			a.store.afterExport.Store(nil)

			if standing == lease.Wiped {
				config = f.config("b")
			}
			config.Endpoints = []string{f.editingFirstGrant(func(reply *wire.Lease) {
				reply.Epoch--
				reply.Standing = standing
				reply.Tag = "earlier"
			})}
			require.NotEmpty(t, f.startReady(config).store.all())
			f.requireFilled()
		})
	}
}

func TestReadyFailsWhenSomebodyElsesJoinIsAborted(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	f.join("a")[0].stallExports()
	join := change.Batch{Join: []change.Member{{ID: "b", Fields: change.Fields{Addr: "127.0.0.1:1"}}}}
	status, err := f.Admin.Submit(f.ctx, name, join, 0)
	require.NoError(t, err)
	b := f.start(f.config("b"))
	f.untilTransfer()
	_, err = f.Admin.Abort(f.ctx, name, status.ID)
	require.NoError(t, err)
	require.ErrorContains(t, b.Ready(f.ctx), "join was aborted")
	require.Equal(t, 1, f.latest().NumNodes(), "it stays aborted")
}

func TestAFailedLeaveChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(shared(1)))
	a := f.join("a")[0]
	require.ErrorContains(t, a.Leave(f.ctx), "last member")

	a.cutOff.Store(true)
	f.untilDown("a")
	f.run(change.Batch{Update: []change.Member{{ID: "a", Fields: change.Fields{Addr: "127.0.0.1:1"}}}})
	require.NoError(t, a.Client().WaitFor(f.ctx, f.latest().Epoch()))
	a.cutOff.Store(false)
	f.until("a to correct its address", func(r *ring.Ring) bool {
		self, _ := r.Node("a")
		return self.Addr == a.server.Listener.Addr().String()
	})
}

func TestAJoinerWhoseLeaveFailedStillJoins(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(shared(1)))
	a := f.join("a")[0]
	a.stallExports()
	b := f.start(f.config("b"))
	f.untilTransfer()
	b.cutOff.Store(true)
	ended, cancel := context.WithCancel(f.ctx)
	cancel()
	require.ErrorIs(t, b.Leave(ended), context.Canceled)

	f.until("the abort", func(r *ring.Ring) bool { return r.NumNodes() == 1 })
	a.store.afterExport.Store(nil)
	b.cutOff.Store(false)
	f.until("b to join", func(r *ring.Ring) bool { return r.NumNodes() == 2 && r.Phase() == ring.Stable })
}

func TestALeaveThatWouldLeaveTooFewCopiesIsRefused(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(3))
	a := f.join("a", "b", "c")[0]
	f.fill()
	before := f.latest()
	require.ErrorContains(t, a.Leave(f.ctx), "only 2 of the 3 copies")
	require.Equal(t, before.Epoch(), f.latest().Epoch())
	require.NoError(t, a.Ready(f.ctx))

	f.join("d")
	require.NoError(t, a.Leave(f.ctx))
	f.latest()
	f.requireFilled()
}
