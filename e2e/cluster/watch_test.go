package cluster

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/examples/kv"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// neverSilent is a transport that goes on sending keep-alives in the watches of a
// coordinator after its pause. A node that waited for silence to leave that
// coordinator would wait for ever, so a test need not time it.
type neverSilent struct {
	coordinatorURL string
	paused         atomic.Bool
	// firstGrant is the URL of the first request for a lease by the node n4.
	firstGrant atomic.Pointer[string]
	streams    sync.WaitGroup
}

func (n *neverSilent) RoundTrip(r *http.Request) (*http.Response, error) {
	url := r.URL.String()
	if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/n4/lease") {
		n.firstGrant.CompareAndSwap(nil, &url)
	}
	reply, err := http.DefaultTransport.RoundTrip(r)
	if err == nil && strings.HasPrefix(url, n.coordinatorURL+"/") && strings.HasSuffix(r.URL.Path, "/watch") {
		reply.Body = n.withKeepAlives(reply.Body)
	}
	return reply, err
}

// withKeepAlives relies on the watch's context to end the stream, and with it the goroutines.
func (n *neverSilent) withKeepAlives(stream io.ReadCloser) io.ReadCloser {
	reader, writer := io.Pipe()
	ended := make(chan struct{})
	n.streams.Go(func() {
		defer close(ended)
		defer stream.Close()
		_, err := io.Copy(writer, stream)
		writer.CloseWithError(err)
	})
	n.streams.Go(func() {
		for {
			select {
			case <-ended:
				return
			case <-time.After(wire.KeepAlive):
			}
			if n.paused.Load() {
				_, _ = io.WriteString(writer, ":\n")
			}
		}
	})
	return reader
}

func TestANodeThatWatchesAPausedCoordinatorHoldsUpNoTransition(t *testing.T) {
	t.Parallel()
	c := startCluster(t, []*etcdtest.Member{etcdtest.Lone(t)})
	follower := (c.leader() + 1) % 3
	paused := c.coordinators[follower]
	pausedFirst := c.urls(follower)
	transport := &neverSilent{coordinatorURL: paused.URL}
	t.Cleanup(transport.streams.Wait)
	f := newFleet(t, func(int) []string { return pausedFirst[1:] }, change.Settings{}, func(config *node.Config) {
		config.Endpoints = pausedFirst
		config.HTTPClient = &http.Client{Transport: transport}
	})

	paused.Signal(syscall.SIGSTOP)
	transport.paused.Store(true)
	f.await(f.admin, f.join(1))

	// Nor does a node or a client that starts now wait for the coordinator that it tries first.
	require.NotContains(t, *transport.firstGrant.Load(), paused.URL+"/")
	ringtest.Dial(t, client.Config{Endpoints: pausedFirst, Ring: name, Silence: time.Hour})
}

// Such a caller holds no lease, so only a node's refusal can tell it of a newer epoch.
func TestACallerThatWatchesAPausedCoordinatorFollowsRefusals(t *testing.T) {
	t.Parallel()
	etcd := []*etcdtest.Member{etcdtest.Lone(t)}
	for _, handoff := range []ring.Handoff{ring.Shared, ring.Exclusive} {
		t.Run(string(handoff), func(t *testing.T) {
			c := startCluster(t, etcd)
			paused := (c.leader() + 1) % 3
			f := newFleet(t, func(int) []string { return c.urls(paused)[1:] }, change.Settings{Handoff: handoff}, nil)
			caller := ringtest.Dial(t, client.Config{Endpoints: c.urls(paused), Ring: name, Silence: time.Hour, NoDiscovery: true})
			store, err := kv.NewClient(caller)
			require.NoError(t, err)
			defer store.Close()
			require.Equal(t, c.coordinators[paused].URL, caller.Status().Endpoint)

			c.coordinators[paused].Signal(syscall.SIGSTOP)
			done := f.await(f.admin, f.join(1))
			ctx := ringtest.Context(t)
			for key := range keys {
				require.NoError(t, store.Put(ctx, strconv.Itoa(key), nil))
			}
			require.GreaterOrEqual(t, caller.Ring().Epoch(), done.Epoch)
		})
	}
}
