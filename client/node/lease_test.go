package node_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

// mutedBody is a watch that turns all it has to say into keep-alives once it has been
// paused. Those come often enough for a client that expects no newer epoch to stay.
type mutedBody struct {
	io.ReadCloser
	paused *atomic.Bool
}

func (m mutedBody) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	if err == nil && m.paused.Load() {
		return copy(p, ":\n\n"), nil
	}
	return n, err
}

func TestANodeLeavesAWatchThatLagsBehindItsRenewals(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	var paused atomic.Bool
	proxy := f.proxyTo(f.URL)
	proxy.ModifyResponse = func(r *http.Response) error {
		if strings.HasSuffix(r.Request.URL.Path, "/watch") {
			r.Body = mutedBody{r.Body, &paused}
		}
		return nil
	}
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)
	config := f.config("a")
	config.Endpoints = []string{front.URL, f.URL}
	a := f.startReady(config)
	require.Equal(t, front.URL, a.Client().Status().Endpoint)

	paused.Store(true)
	f.start(f.config("b"))
	ringtest.Eventually(t, "the node to watch elsewhere", func() bool { return a.Client().Status().Endpoint == f.URL })
}

func TestALeaseOutlastsTwoCoordinatorsThatHang(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	var hung atomic.Bool
	var renewals, releases atomic.Int32
	proxy := f.proxyTo(f.URL)
	config := f.config("a")
	config.Endpoints = nil
	config.Release = func([]node.Ownership) { releases.Add(1) }
	for _, hangs := range []bool{true, true, false} {
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if hangs && hung.Load() {
				_, _ = io.Copy(io.Discard, r.Body) // until then, the server would not see the caller leave
				<-r.Context().Done()
				return
			}
			began := time.Now()
			proxy.ServeHTTP(w, r)
			if wasHeld := time.Since(began) > time.Second; !wasHeld {
				return
			}
			// They hang just after a renewal that was held in full, when the lease has least left.
			if alreadyHung := hung.Swap(true); alreadyHung {
				renewals.Add(1)
			}
		}))
		t.Cleanup(front.Close)
		config.Endpoints = append(config.Endpoints, front.URL)
	}
	f.startReady(config)
	ringtest.Eventually(t, "the third to hold a renewal", func() bool { return renewals.Load() > 0 })
	require.Zero(t, releases.Load())
}

// After an outage etcd gives every lease its whole time again. Here the test keeps
// the old one alive, so that only its release can make way for the next.
func TestALeaseThatRanOutInAnOutageIsReleasedAfterIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(exclusive()))
	l := &ownerLog{t: t}
	var outage atomic.Bool
	var first atomic.Pointer[string]
	proxy := f.proxyTo(f.URL)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, id, ok := strings.Cut(r.URL.Path, "/lease/"); ok {
			first.CompareAndSwap(nil, &id)
		}
		if !outage.Load() {
			proxy.ServeHTTP(w, r)
			return
		}
		w.WriteHeader(http.StatusServiceUnavailable)
		if r.Method == http.MethodDelete {
			outage.Store(false)
		}
	}))
	t.Cleanup(front.Close)
	config := l.withCallbacks(stateless(f.config("a")))
	config.Endpoints = []string{front.URL}
	f.startReady(config)
	l.awaitMatch(f.latest())
	ringtest.Eventually(t, "a renewal", func() bool { return first.Load() != nil })

	outage.Store(true)
	ringtest.Eventually(t, "the first lease to be released", func() bool {
		_, err := f.Admin.Renew(f.ctx, name, "a", admin.Renewal{Lease: *first.Load()})
		return admin.StatusOf(err) == http.StatusGone
	})
	l.awaitMatch(f.latest())
}

func TestABriefRenewalLacksOnlyWhatFollowsFromTheRing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	f.join("a")
	held, err := f.Admin.Grant(f.ctx, name, "b", lease.Claim{Storage: "disk"}, 0)
	require.NoError(t, err)
	_, err = f.Admin.Submit(f.ctx, name, ringtest.Join("b"), 0)
	require.NoError(t, err)
	var report lease.Report
	var sawCopy, sawDrop bool
	for !sawCopy || !sawDrop {
		full, err := f.Admin.Renew(f.ctx, name, "b", admin.Renewal{Lease: held.ID, Report: report})
		require.NoError(t, err)
		short, err := f.Admin.Renew(f.ctx, name, "b", admin.Renewal{Lease: held.ID, Brief: true})
		require.NoError(t, err)
		if short.Tag != full.Tag {
			continue
		}
		sawCopy = sawCopy || len(full.Copy) > 0
		sawDrop = len(full.Drop) > 0
		report = lease.Report{Ack: full.Epoch, Copied: full.Epoch}
		full.Serve, full.Clear, full.Copy = nil, nil, nil
		require.Equal(t, full, short)
	}
}
