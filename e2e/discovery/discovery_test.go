// Package discovery tests what the coordinators of one store share besides rings: the
// list by which clients find them, and credentials. They run in the test's process,
// on a real etcd.
package discovery

import (
	"bytes"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

func TestMain(m *testing.M) { etcdtest.Main(m) }

func on(etcd *etcdtest.Member) func(*server.Config) {
	return func(c *server.Config) { c.Store.Endpoints = []string{etcd.URL} }
}

func listed(t *testing.T, s *ringtest.Server) (urls []string) {
	running, err := s.Admin.Coordinators(t.Context())
	require.NoError(t, err)
	for _, c := range running {
		urls = append(urls, c.URL)
	}
	return urls
}

func TestClientsGivenOneURLSpreadAndOutliveItsCoordinator(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Lone(t, "--unsafe-no-fsync")
	given, second, third := ringtest.Start(t, on(etcd)), ringtest.Start(t, on(etcd)), ringtest.Start(t, on(etcd))
	hidden := ringtest.Start(t, on(etcd), func(c *server.Config) { c.Advertise = server.AdvertiseNothing })
	require.ElementsMatch(t, []string{given.URL, second.URL, third.URL, ""}, listed(t, given))
	ringtest.Create(t, given.Admin, "r", ringtest.Timed(0), "a")
	ringtest.Create(t, given.Admin, "workers", change.Settings{Handoff: ring.Exclusive, Tuning: change.Tuning{LeaseTTL: new(ring.Duration(10 * time.Second))}})

	endpoints := []string{given.URL}
	pinned := ringtest.Dial(t, client.Config{Endpoints: endpoints, Ring: "r", NoDiscovery: true})
	var clients []*client.Client
	var wentBack atomic.Bool
	for range 60 {
		var last uint64
		clients = append(clients, ringtest.Dial(t, client.Config{Endpoints: endpoints, Ring: "r", Observe: func(r *ring.Ring) {
			if r.Epoch() <= last {
				wentBack.Store(true)
			}
			last = r.Epoch()
		}}))
	}
	var releases atomic.Int64
	worker, err := node.Start(ringtest.Context(t), node.Config{
		Endpoints: endpoints, Ring: "workers", ID: "w", Addr: "w.test:1", Stateless: true,
		Release: func([]node.Ownership) { releases.Add(1) },
	})
	require.NoError(t, err)
	defer func() { assert.NoError(t, worker.Close()) }()
	at := func(s *ringtest.Server) (count int) {
		for _, c := range clients {
			if status := c.Status(); status.Connected && status.Endpoint == s.URL {
				count++
			}
		}
		return count
	}
	// Each has 20 on average. Fewer than 5 is a chance of one in a million.
	ringtest.Eventually(t, "the clients to spread", func() bool { return min(at(given), at(second), at(third)) >= 5 })
	assert.Zero(t, at(hidden))
	assert.Equal(t, given.URL, pinned.Status().Endpoint)

	// One that starts later gets its share, and by then every client has read the list.
	late := ringtest.Start(t, on(etcd))
	ringtest.Eventually(t, "clients to move to a new coordinator", func() bool { return at(late) >= 2 })

	given.Stop()
	assert.NotContains(t, listed(t, second), given.URL, "a clean stop takes it off the list at once")
	status := ringtest.Run(t, second.Admin, "r", ringtest.Join("b"))
	require.Equal(t, change.Done, status.State)
	for _, c := range clients {
		ringtest.Until(t, c, "the join", func(r *ring.Ring) bool { return r.NumNodes() == 2 })
	}
	assert.Equal(t, 1, pinned.Ring().NumNodes())
	assert.False(t, wentBack.Load())

	// A second worker can only get its ranges if the first reports to a coordinator that it has learned.
	assert.Zero(t, releases.Load())
	other, err := node.Start(ringtest.Context(t), node.Config{Endpoints: []string{second.URL}, Ring: "workers", ID: "x", Addr: "x.test:1", Stateless: true})
	require.NoError(t, err)
	defer func() { assert.NoError(t, other.Close()) }()
	ringtest.Until(t, worker.Client(), "both workers", func(r *ring.Ring) bool {
		w, _ := r.Node("w")
		return r.NumNodes() == 2 && r.Phase() == ring.Stable && w.Up
	})
}

func TestACoordinatorRegistersAgainAfterDamage(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Lone(t, "--unsafe-no-fsync")
	s := ringtest.Start(t, on(etcd))
	keys := etcd.Client()
	_, err := keys.Delete(t.Context(), "/ringward/coordinators/", clientv3.WithPrefix())
	require.NoError(t, err)
	for _, key := range []string{"~key", "stray"} {
		_, err = keys.Put(t.Context(), "/ringward/coordinators/"+key, `{"url": "http://stray.test"}`)
		require.NoError(t, err)
	}
	ringtest.Eventually(t, "it to be listed alone, with a new key", func() bool {
		key, err := keys.Get(t.Context(), "/ringward/coordinators/~key")
		require.NoError(t, err)
		return slices.Equal(listed(t, s), []string{s.URL}) && bytes.Contains(key.Kvs[0].Value, []byte("seed"))
	})
}

func TestALoneCoordinatorListsItselfAndSendsNoNotice(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	assert.Equal(t, []string{s.URL}, listed(t, s))
	reply, err := http.Get(s.URL + "/v1/rings")
	require.NoError(t, err)
	defer reply.Body.Close()
	assert.Empty(t, reply.Header.Get(wire.NoticeName))
}
