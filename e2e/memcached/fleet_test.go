// Package memcached_test runs the memcached proxy in front of real servers.
package memcached_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/fleettest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/sidecar/memcached"
)

func TestMain(m *testing.M) { processtest.Main(m) }

const ringName = "cache"

// fleet is a ring of memcached servers. Its overlap is zero, so a change is over at
// once. The proxies learn of each of its epochs only when the test lets them.
type fleet struct {
	*testing.T
	coordinator *ringtest.Server
	// relays are by node id. The ring has their addresses.
	relays map[string]*relay
}

func newFleet(t *testing.T, ids ...string) *fleet {
	t.Parallel()
	fleettest.Program(t, "memcached")
	f := &fleet{T: t, coordinator: ringtest.Start(t), relays: map[string]*relay{}}
	settings := ringtest.Timed(0)
	settings.Partitions = 256
	ringtest.Create(t, f.coordinator.Admin, ringName, settings)
	f.run(f.joining(ids...))
	return f
}

// joining returns the batch that joins some nodes, and starts the servers that are new.
func (f *fleet) joining(ids ...string) (b change.Batch) {
	for _, id := range ids {
		if f.relays[id] == nil {
			f.relays[id] = startRelay(f.T, fleettest.StartMemcached(f, addrtest.Free(f)).Addr)
		}
		b.Join = append(b.Join, change.Member{ID: id, Fields: change.Fields{Addr: f.relays[id].addr}})
	}
	return b
}

func markingB(up bool) change.Batch {
	return change.Batch{Update: []change.Member{{ID: "b", Fields: change.Fields{Up: &up}}}}
}

// phases are the epochs of a change that took one wave. Only stable holds for any change.
type phases struct{ announce, transfer, cutover, stable uint64 }

func (f *fleet) run(b change.Batch) phases {
	ringtest.Run(f, f.coordinator.Admin, ringName, b)
	last := f.ring().Epoch()
	return phases{announce: last - 3, transfer: last - 2, cutover: last - 1, stable: last}
}

func (f *fleet) ring() *ring.Ring {
	r, err := f.coordinator.Admin.Snapshot(ringtest.Context(f), ringName, admin.When{})
	require.NoError(f, err)
	return r
}

// keysOf returns keys that a node owns in the coordinator's newest epoch.
func (f *fleet) keysOf(id string, count int) (keys []string) {
	r := f.ring()
	for i := 0; len(keys) < count; i++ {
		key := fmt.Sprintf("user:%d/é%%", i)
		if owner, _ := r.Owner(key); owner.ID == id {
			keys = append(keys, key)
		}
	}
	return keys
}

// direct returns a client of one server that passes no proxy and no relay.
func (f *fleet) direct(id string) cache { return dialCache(f.T, f.relays[id].target) }

// proxy is a proxy in the test's process, with a client of it.
type proxy struct {
	cache
	*feed
	addr string
	stop func()
}

// startProxy returns a proxy that stays at the present epoch until its feed is let on.
func (f *fleet) startProxy(adjust ...func(*memcached.Config)) *proxy {
	feed := startFeed(f.T, f.coordinator.URL, f.ring().Epoch())
	config := memcached.Config{
		Client: client.Config{Endpoints: []string{feed.url}, Ring: ringName}, Timeout: ringtest.Patience,
		Log: slog.New(slog.NewTextHandler(f.Output(), nil)),
	}
	for _, apply := range adjust {
		apply(&config)
	}
	p, err := memcached.Dial(ringtest.Context(f), config)
	require.NoError(f, err)
	listener, err := net.Listen("tcp", addrtest.Loopback())
	require.NoError(f, err)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- p.Serve(ctx, listener) }()
	stop := sync.OnceFunc(func() {
		cancel()
		p.Close()
		require.NoError(f, <-served)
	})
	f.Cleanup(stop)
	addr := listener.Addr().String()
	return &proxy{cache: dialCache(f.T, addr), feed: feed, addr: addr, stop: stop}
}

func impatient(config *memcached.Config) { config.Timeout = 500 * time.Millisecond }

// awaitEpoch returns once the records of some servers have an epoch.
func (f *fleet) awaitEpoch(epoch uint64, ids ...string) {
	for _, id := range ids {
		f.direct(id).awaitMatch(recordKey, fmt.Sprintf(`"epoch":%d,`, epoch))
	}
}

const recordKey = "ringward:proxy:" + ringName + ":record"

// cache is an ordinary client of memcached.
type cache struct {
	*memcache.Client
	t testing.TB
}

func dialCache(t testing.TB, addr string) cache {
	c := memcache.New(addr)
	c.Timeout = ringtest.Patience
	t.Cleanup(func() { c.Close() })
	return cache{Client: c, t: t}
}

func (c cache) set(value string, keys ...string) {
	c.t.Helper()
	for _, key := range keys {
		require.NoError(c.t, c.Set(&memcache.Item{Key: key, Value: []byte(value)}))
	}
}

const miss = "memcache: cache miss"

// get returns a value, or the text of an error, such as miss.
func (c cache) get(key string) string {
	item, err := c.Get(key)
	if err != nil {
		return err.Error()
	}
	return string(item.Value)
}

func (c cache) awaitMatch(key, pattern string) {
	c.t.Helper()
	re := regexp.MustCompile(pattern)
	ringtest.Eventually(c.t, key+" matches "+pattern, func() bool { return re.MatchString(c.get(key)) })
}

func (c cache) hits(keys []string) int {
	c.t.Helper()
	items, err := c.GetMulti(keys)
	require.NoError(c.t, err)
	return len(items)
}

func (c cache) awaitGone(keys []string) {
	c.t.Helper()
	ringtest.Eventually(c.t, "the entries are gone", func() bool { return c.hits(keys) == 0 })
}
