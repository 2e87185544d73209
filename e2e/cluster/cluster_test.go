// Package cluster tests several coordinators on an external etcd, with every
// coordinator and every etcd member in a process of its own.
package cluster

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringtest"
)

func TestMain(m *testing.M) {
	processtest.SetParallel(4) // the tests mostly wait for leases to end
	processtest.TakeTurns()
	etcdtest.Main(m)
}

// coordinator reaches each etcd member over a link of its own.
type coordinator struct {
	*processtest.Coordinator
	links []*etcdtest.Link
	admin *admin.Client
}

// cluster is coordinators under an etcd prefix of their own.
type cluster struct {
	t            *testing.T
	coordinators []*coordinator
}

// startEtcd starts three members. They do not wait for the disk, on which other
// tests' writes can stall them for longer than an election. That loses nothing
// here, since only processes are killed. A measurement does wait for it.
func startEtcd(t *testing.T) []*etcdtest.Member {
	if *losses > 0 {
		return etcdtest.Start(t, 3)
	}
	return etcdtest.Start(t, 3, "--unsafe-no-fsync")
}

// startCluster starts three coordinators.
func startCluster(t *testing.T, etcd []*etcdtest.Member) *cluster {
	for _, m := range etcd {
		m.Expect("ready to serve client requests")
	}
	c := &cluster{t: t}
	for range 3 {
		var links []*etcdtest.Link
		var urls []string
		for _, m := range etcd {
			link := etcdtest.NewLink(t, m.Addr)
			links = append(links, link)
			urls = append(urls, link.URL)
		}
		c.addCoordinator(urls...).links = links
	}
	return c
}

// addCoordinator starts a coordinator that reaches etcd at these URLs.
func (c *cluster) addCoordinator(etcdURLs ...string) *coordinator {
	process := processtest.Serve(c.t, "--etcd", strings.Join(etcdURLs, ","), "--etcd-prefix", c.t.Name())
	k := &coordinator{Coordinator: process, admin: ringtest.Admin(c.t, process.URL)}
	c.coordinators = append(c.coordinators, k)
	return k
}

// urls returns the coordinators' URLs, starting with the nth.
func (c *cluster) urls(n int) (urls []string) {
	for i := range c.coordinators {
		urls = append(urls, c.coordinators[(n+i)%len(c.coordinators)].URL)
	}
	return urls
}

// leader returns the index of the coordinator that says that it leads.
func (c *cluster) leader() (index int) {
	c.t.Helper()
	ringtest.Eventually(c.t, "a leader", func() bool {
		index = slices.IndexFunc(c.coordinators, func(k *coordinator) bool {
			status, health := k.get("/readyz")
			return status == http.StatusOK && health.Leader
		})
		return index >= 0
	})
	return index
}

// get returns status zero if there is no answer.
func (k *coordinator) get(path string) (status int, health wire.Health) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, k.URL+path, nil)
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, health
	}
	defer reply.Body.Close()
	_ = json.NewDecoder(reply.Body).Decode(&health) // a problem document says no leader
	return reply.StatusCode, health
}

func (k *coordinator) awaitReady(t *testing.T, want int) {
	t.Helper()
	ringtest.Eventually(t, "/readyz to be "+http.StatusText(want), func() bool {
		status, _ := k.get("/readyz")
		return status == want
	})
}

// retry makes a call until it succeeds. The first attempt is short, to get past a
// paused coordinator. Each that times out gives the next longer, so that a call
// that is merely slow can end.
func retry[T any](t *testing.T, call func(context.Context) (T, error)) T {
	t.Helper()
	deadline := time.Now().Add(ringtest.Patience)
	limit := 2 * time.Second
	for {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		value, err := call(ctx)
		if ctx.Err() != nil {
			limit += time.Second
		}
		cancel()
		if err == nil || time.Now().After(deadline) {
			require.NoError(t, err)
			return value
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// run runs the ringward command, requires an exit status, and returns what it printed.
func run(t *testing.T, status int, args ...string) string {
	t.Helper()
	p := processtest.Spawn(t, processtest.Ringward(t), args...)
	require.Equal(t, status, p.Wait())
	return p.Output()
}

func duration(d time.Duration) *ring.Duration { return new(ring.Duration(d)) }
