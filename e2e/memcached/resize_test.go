package memcached_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/fleettest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

const workers = 4

// traffic reads and writes keys through some proxies, and fills in what it misses. Each
// key has one worker, who therefore knows its value. All workers raise the same counters.
type traffic struct {
	keys, counters []string
	// proxies returns those that may be used now.
	proxies func() []cache

	rounds                [workers]atomic.Int64
	stale, misses, dialed atomic.Int64

	mu     sync.Mutex
	errs   []error
	counts map[string][]uint64
}

func newTraffic(keys int) *traffic {
	tr := &traffic{counts: map[string][]uint64{}}
	for i := range keys {
		tr.keys = append(tr.keys, fmt.Sprintf("user:{%d}:name", i*7919))
	}
	for i := range 40 {
		tr.counters = append(tr.counters, fmt.Sprintf("visits:{%d}", i*7919))
	}
	return tr
}

// dial returns a client that counts its connections, and closes none by itself.
func (tr *traffic) dial(t *testing.T, addr string) cache {
	c := dialCache(t, addr)
	c.MaxIdleConns = workers
	c.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		tr.dialed.Add(1)
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	return c
}

func (tr *traffic) fill(c cache) { c.set("0", slices.Concat(tr.keys, tr.counters)...) }

// start returns a function that stops the workers.
func (tr *traffic) start(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for number := range workers {
		running.Go(func() { tr.work(ctx, number) })
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func (tr *traffic) work(ctx context.Context, number int) {
	random := rand.New(rand.NewPCG(uint64(number), 0))
	anyProxy := func() cache {
		proxies := tr.proxies()
		return proxies[random.IntN(len(proxies))]
	}
	share := len(tr.keys) / workers
	versions := map[string]int{}
	for ; ctx.Err() == nil; tr.rounds[number].Add(1) {
		for keys := range slices.Chunk(tr.keys[number*share:][:share], 10) {
			items, err := anyProxy().GetMulti(keys)
			tr.note(err)
			for _, key := range keys {
				item := items[key]
				isStale := item != nil && string(item.Value) != strconv.Itoa(versions[key])
				if isStale {
					tr.stale.Add(1)
				}
				if item == nil {
					tr.misses.Add(1)
				}
				if item == nil || isStale || random.IntN(10) == 0 {
					versions[key]++
					tr.note(anyProxy().Set(&memcache.Item{Key: key, Value: []byte(strconv.Itoa(versions[key]))}))
				}
			}
			tr.raise(anyProxy(), tr.counters[random.IntN(len(tr.counters))])
		}
	}
}

func (tr *traffic) raise(c cache, counter string) {
	count, err := c.Increment(counter, 1)
	if errors.Is(err, memcache.ErrCacheMiss) {
		tr.misses.Add(1)
		_ = c.Add(&memcache.Item{Key: counter, Value: []byte("0")}) // another worker may be first
		return
	}
	tr.note(err)
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.counts[counter] = append(tr.counts[counter], count)
}

func (tr *traffic) note(err error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if err != nil {
		tr.errs = append(tr.errs, err)
	}
}

// awaitRound returns once every key has been read from now on.
func (tr *traffic) awaitRound(t *testing.T) {
	var before [workers]int64
	for i := range workers {
		before[i] = tr.rounds[i].Load()
	}
	for i := range workers {
		ringtest.Eventually(t, "a round ends", func() bool { return tr.rounds[i].Load() >= before[i]+2 })
	}
}

// checkCounts requires that no incr was lost or counted twice.
func (tr *traffic) checkCounts(t *testing.T) {
	for counter, counts := range tr.counts {
		slices.Sort(counts)
		for i, count := range counts {
			require.EqualValues(t, i+1, count, counter)
		}
	}
}

func twemproxyConfig(listen string, servers []string) []byte {
	config := fmt.Appendf(nil, "cache:\n  listen: %s\n  hash: md5\n  hash_tag: \"{}\"\n  distribution: ketama\n  servers:\n", listen)
	for i, addr := range servers {
		config = fmt.Appendf(config, "    - %s:1 n%d\n", addr, i+1)
	}
	return config
}

func startTwemproxy(t *testing.T, servers []string) fleettest.Twemproxy {
	listen := addrtest.Free(t)
	return fleettest.StartTwemproxy(t, twemproxyConfig(listen, servers), listen)
}

func startServers(t *testing.T, count int) (addrs []string) {
	for range count {
		addrs = append(addrs, fleettest.StartMemcached(t, addrtest.Free(t)).Addr)
	}
	return addrs
}

// importTwemproxy makes the ring as an operator would.
func importTwemproxy(t *testing.T, coordinator string, servers []string) {
	path := filepath.Join(t.TempDir(), "nutcracker.yml")
	require.NoError(t, os.WriteFile(path, twemproxyConfig("127.0.0.1:22121", servers), 0o600))
	require.Zero(t, processtest.Spawn(t, processtest.Ringward(t),
		"import", ringName, path, "--from", "twemproxy", "--overlap", "0s", "--server", coordinator).Wait())
}

func spawnProxy(t *testing.T, coordinator string) (process *processtest.Process, addr string) {
	process = processtest.Spawn(t, processtest.Ringward(t), "proxy", ringName, "--protocol", "memcached",
		"--listen", addrtest.Loopback(), "--timeout", "1m", "--server", coordinator)
	return process, process.Expect(`serving.*?(127\.[0-9.]+:[0-9]+)\D`)[1]
}

// Two fleets get the same traffic, and go from four servers to five and back. One stays
// behind twemproxy. The other is filled through twemproxy, and then taken over by two proxies.
func TestResizingBesideTwemproxy(t *testing.T) {
	t.Parallel()
	theirServers, ourServers := startServers(t, 5), startServers(t, 5)
	theirs, ours := newTraffic(2000), newTraffic(2000)
	four := theirs.dial(t, startTwemproxy(t, theirServers[:4]).Addr)
	five := theirs.dial(t, startTwemproxy(t, theirServers).Addr)
	var hasFive atomic.Bool
	theirs.proxies = func() []cache {
		if hasFive.Load() {
			return []cache{five}
		}
		return []cache{four}
	}
	theirs.fill(four)
	ours.fill(dialCache(t, startTwemproxy(t, ourServers[:4]).Addr))

	f := &fleet{T: t, coordinator: ringtest.Start(t)}
	importTwemproxy(t, f.coordinator.URL, ourServers[:4])
	var feeds []*feed
	var processes []*processtest.Process
	var proxies []cache
	for range 2 {
		feed := startFeed(t, f.coordinator.URL, f.ring().Epoch())
		process, addr := spawnProxy(t, feed.url)
		feeds, processes, proxies = append(feeds, feed), append(processes, process), append(proxies, ours.dial(t, addr))
	}
	ours.proxies = func() []cache { return proxies }

	stopTheirs, stopOurs := theirs.start(t), ours.start(t)
	join := change.Batch{Join: []change.Member{{ID: "n5", Fields: change.Fields{Addr: ourServers[4]}}}}
	for _, batch := range []change.Batch{join, {Leave: []string{"n5"}}} {
		epochs := f.run(batch)
		hasFive.Store(!hasFive.Load())
		for epoch := epochs.announce; epoch <= epochs.stable; epoch++ {
			feeds[0].letOn(epoch)
			dialCache(t, ourServers[0]).awaitMatch(recordKey, fmt.Sprintf(`"epoch":%d,`, epoch))
			feeds[1].letOn(epoch) // so this one always lags a little
			ours.awaitRound(t)
		}
		theirs.awaitRound(t)
	}
	stopTheirs()
	stopOurs()

	t.Logf("twemproxy: %d misses, %d stale reads; ringward: %d misses, %d stale reads",
		theirs.misses.Load(), theirs.stale.Load(), ours.misses.Load(), ours.stale.Load())
	assert.Positive(t, theirs.stale.Load(), "the traffic can tell a stale read")
	assert.Zero(t, ours.stale.Load(), "stale reads")
	assert.Empty(t, ours.errs)
	assert.LessOrEqual(t, int(ours.dialed.Load()), workers*len(proxies), "connections")
	assert.Less(t, 20*ours.misses.Load(), theirs.misses.Load(), "misses")
	ours.checkCounts(t)

	processes[0].Signal(syscall.SIGTERM)
	assert.Zero(t, processes[0].Wait())
}

// Here the coordinator's own clock drives the phases, so how many entries move in time depends on the machine.
func TestWavesAndAbortsGiveNoStaleRead(t *testing.T) {
	f := newFleet(t, "a", "b")
	tr := newTraffic(400)
	var proxies []cache
	for range 3 {
		p := f.startProxy()
		p.letOn(allEpochs)
		proxies = append(proxies, tr.dial(t, p.addr))
	}
	tr.proxies = func() []cache { return proxies }
	tr.fill(proxies[0])
	stop := tr.start(t)

	ctx, operator := ringtest.Context(t), f.coordinator.Admin
	f.run(change.Batch{Settings: &change.Tuning{Overlap: new(ring.Duration(100 * time.Millisecond)), Pacing: change.Pacing{MaxMoving: new(0.125)}}})
	f.run(f.joining("c"))
	leave, err := operator.Submit(ctx, ringName, change.Batch{Leave: []string{"a", "b"}}, 0)
	require.NoError(t, err)
	ringtest.Eventually(t, "a wave has finished", func() bool { return f.ring().Share("c") > 0.5 })
	_, _ = operator.Abort(ctx, ringName, leave.ID) // on a slow machine it may be too late
	_, _ = operator.Await(ctx, ringName, leave)
	f.run(f.joining("a"))
	f.run(change.Batch{Leave: []string{"c"}, Force: true})
	tr.awaitRound(t)
	stop()

	t.Logf("%d misses, %d errors: %v", tr.misses.Load(), len(tr.errs), tr.errs)
	assert.Zero(t, tr.stale.Load(), "stale reads")
	// An incr may fail when a phase is too short for its proxy to see.
	for _, err := range tr.errs {
		assert.Regexp(t, "may or may not|non-numeric|invalid syntax", err)
	}
}
