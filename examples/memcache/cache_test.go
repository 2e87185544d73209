package memcache

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gomemcache "github.com/bradfitz/gomemcache/memcache"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/e2e/fleettest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// fleet is real memcached servers a and b. The ring starts with a alone.
type fleet struct {
	*ringtest.Server
	t     *testing.T
	addrs map[string]string
	cache *Cache
	keys  []string
}

func start(t *testing.T, placement ring.Placement) *fleet {
	t.Parallel()
	f := &fleet{t: t, addrs: map[string]string{
		"a": fleettest.StartMemcached(t, addrtest.Free(t)).Addr,
		"b": fleettest.StartMemcached(t, fleettest.SocketPath(t)).Addr,
	}}
	f.Server = ringtest.Start(t)
	settings := ringtest.Timed(0)
	settings.Placement = placement
	ringtest.Create(t, f.Admin, "cache", settings)
	ringtest.Run(t, f.Admin, "cache", f.join("a"))
	f.cache = f.dial()
	for i := range 100 {
		f.keys = append(f.keys, fmt.Sprint("user:", i*7919))
	}
	return f
}

func (f *fleet) config() client.Config {
	return client.Config{Endpoints: []string{f.URL}, Ring: "cache"}
}

func (f *fleet) dial() *Cache {
	c, err := Dial(ringtest.Context(f.t), f.config(), ringtest.Patience)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = c.Close() })
	return c
}

func (f *fleet) join(id string) change.Batch {
	return change.Batch{Join: []change.Member{{ID: id, Fields: change.Fields{Addr: f.addrs[id]}}}}
}

// run carries out a change, and waits until the cache has seen its end.
func (f *fleet) run(batch change.Batch) {
	epoch := ringtest.Run(f.t, f.Admin, "cache", batch).Epoch
	require.Eventually(f.t, func() bool { return f.cache.view.Load().Epoch() >= epoch }, ringtest.Patience, time.Millisecond)
}

// slowJoin joins b, and returns a function that shows the cache the epochs of
// that join up to a phase, as if the overlap were an hour.
func (f *fleet) slowJoin() func(until ring.Phase) {
	require.NoError(f.t, f.cache.client.Close())
	epochs := make(chan *ring.Ring, 8)
	config := f.config()
	config.Observe = func(r *ring.Ring) { epochs <- r }
	ringtest.Dial(f.t, config)
	<-epochs // the epoch before the join
	ringtest.Run(f.t, f.Admin, "cache", f.join("b"))
	return func(until ring.Phase) {
		for r := range epochs {
			settings := r.Settings()
			settings.Overlap = ring.Duration(time.Hour)
			snapshot := r.Snapshot()
			snapshot.Settings = &settings
			slow, err := ring.Build(snapshot)
			require.NoError(f.t, err)
			f.cache.observe(slow)
			if r.Phase() == until {
				return
			}
		}
	}
}

func (f *fleet) set(value string) {
	for _, key := range f.keys {
		require.NoError(f.t, f.cache.Set(key, []byte(value), time.Hour))
	}
}

// read counts the keys by their value, with "" for a miss.
func (f *fleet) read(c *Cache) map[string]int {
	values := map[string]int{}
	for _, key := range f.keys {
		value, err := c.Get(key)
		values[string(value)]++
		if err != nil {
			require.ErrorIs(f.t, err, gomemcache.ErrCacheMiss)
		}
	}
	return values
}

func (f *fleet) ownedBy(id string) (keys []string) {
	for _, key := range f.keys {
		if owner, _ := f.cache.view.Load().Owner(key); owner.ID == id {
			keys = append(keys, key)
		}
	}
	require.NotEmpty(f.t, keys)
	return keys
}

// direct returns a client of one server, which knows nothing of the ring.
func (f *fleet) direct(id string) *gomemcache.Client {
	c := gomemcache.New(f.addrs[id])
	c.Timeout = ringtest.Patience
	f.t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestTheSelectorSendsEachKeyToItsOwner(t *testing.T) {
	f := start(t, ring.Balanced)
	f.run(f.join("b"))
	plain := gomemcache.NewFromSelector(Selector{ringtest.Dial(t, f.config())})
	plain.Timeout = ringtest.Patience
	defer plain.Close()
	require.NoError(t, plain.Ping())
	for _, key := range f.keys {
		require.NoError(t, plain.Set(&gomemcache.Item{Key: key}))
	}
	for id := range f.addrs {
		held, err := f.direct(id).GetMulti(f.keys)
		require.NoError(t, err)
		assert.Len(t, held, len(f.ownedBy(id)))
		assert.Contains(t, held, f.ownedBy(id)[0])
	}
}

func TestAJoinKeepsItsHitsAndDeletesReachBothOwners(t *testing.T) {
	f := start(t, ring.Balanced)
	f.set("v1")
	advance := f.slowJoin()
	advance(ring.Cutover)
	assert.Equal(t, map[string]int{"v1": 100}, f.read(f.cache), "from the old owner")

	moved := f.ownedBy("b")[0]
	require.NoError(t, f.cache.Delete(moved))
	for id := range f.addrs {
		_, err := f.direct(id).Get(moved)
		assert.ErrorIs(t, err, gomemcache.ErrCacheMiss, id)
	}
	advance(ring.Stable)
	assert.Equal(t, map[string]int{"v1": 99, "": 1}, f.read(f.cache), "from the copies")
}

func TestAFallBackReadNeverBringsBackWhatWasDeleted(t *testing.T) {
	f := start(t, ring.Balanced)
	f.slowJoin()(ring.Cutover)
	key := f.ownedBy("b")[0]
	v := f.cache.view.Load()
	oldOwner := f.direct("a")

	var readers sync.WaitGroup
	var done atomic.Bool
	defer readers.Wait()
	defer done.Store(true)
	for range 3 {
		readers.Go(func() {
			for !done.Load() {
				_, _ = f.cache.Get(key)
			}
		})
	}
	for i := range 500 {
		require.NoError(t, oldOwner.Set(v.newItem(key, []byte(strconv.Itoa(i)), 0))) // as if from before the move
		require.NoError(t, f.cache.Delete(key))
		_, err := f.cache.Get(key)
		require.ErrorIs(t, err, gomemcache.ErrCacheMiss, "round %d", i)
	}
}

func TestARangeThatReturnsServesNothingFromBefore(t *testing.T) {
	for _, placement := range []ring.Placement{ring.Balanced, ring.Ketama} {
		t.Run(string(placement), func(t *testing.T) {
			f := start(t, placement)
			f.set("v1")
			before := f.cache.view.Load()
			f.run(f.join("b"))
			f.set("v2")
			returning := f.ownedBy("b")
			f.run(change.Batch{Leave: []string{"b"}})

			kept, err := f.direct("a").Get(returning[0])
			require.NoError(t, err)
			require.Equal(t, "v1", string(kept.Value[headerSize:]), "a still has what it had")
			assert.Equal(t, map[string]int{"v2": 100 - len(returning), "": len(returning)}, f.read(f.cache))
			assert.Zero(t, f.read(f.dial())["v1"], "a client that has just started")
			away := new(Cache)
			away.view.Store(before.next(f.cache.view.Load().Ring, ringtest.Patience))
			assert.Zero(t, f.read(away)["v1"], "a client that missed both moves")
		})
	}
}
