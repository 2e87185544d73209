// Package load counts a process's requests and reports them to the coordinator,
// and spreads reads over a key's replicas. It never makes a request wait for the
// network, and lets no key's text leave the process unless told to.
//
// client/node reports by itself. The nodes of a timed ring run none of this
// code, so there the clients do:
//
//	reporter := load.Start(admin, c.Ring(), load.Config{})
//	defer reporter.Close()
//	route := c.Route(key)
//	reporter.Count(key, route.Hash)
package load

import (
	"math/bits"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/ringward/ringward/ring"
)

const (
	// exact is how many requests in a period are counted one by one. Beyond it
	// a random part is counted with more weight, so that a busy process's cores
	// hardly ever write to the same memory.
	exact = 1 << 18
	// keyShift picks one in 16 of the counted requests to have its key looked at.
	keyShift = 4
	maxLevel = 20
	golden   = 0x9e3779b97f4a7c15 // 2^64 over the golden ratio
)

// counter counts by partition, and keeps the heaviest keys.
type counter struct {
	// One request in 2^level is counted.
	level  atomic.Uint32
	counts []atomic.Uint64
	_      [64]byte // the fields above are only read, and stay in every core's cache

	mu     sync.Mutex
	keys   sketch
	looked int // at keys, on this level

	// taken has the counts as take last saw them.
	taken []uint64
}

func newCounter(partitions int, names bool) *counter {
	return &counter{counts: make([]atomic.Uint64, partitions), taken: make([]uint64, partitions), keys: newSketch(names)}
}

// Count notes one request for a key, whose hash is the ring's. It allocates
// nothing, keeps no reference to the key, and is safe for concurrent use.
func (c *counter) Count(key string, hash uint64) {
	level := c.level.Load() & 31
	if level > 0 && rand.Uint32()&(1<<level-1) != 0 {
		return
	}
	nth := c.counts[ring.Partition(hash, len(c.counts))].Add(1<<level) >> level
	// Unlike every 16th, this falls in step with no cycle of keys.
	if nth*golden>>(64-keyShift) == 0 {
		c.look(key, hash, level)
	}
}

func (c *counter) look(key string, hash uint64, level uint32) {
	c.mu.Lock()
	c.keys.add(key, hash, 1<<(level+keyShift))
	if c.looked++; c.looked >= exact>>keyShift {
		c.level.Store(min(c.level.Load()+1, maxLevel))
		c.looked = 0
	}
	c.mu.Unlock()
}

// tally is what was counted since the last one.
type tally struct {
	total uint64
	keys  []heavy
	// weight is the most that one counted request stood for.
	weight uint64
}

// take passes each partition's new requests to add. Calls must not overlap.
func (c *counter) take(add func(partition int, requests uint64)) (t tally) {
	for p := range c.counts {
		now := c.counts[p].Load()
		add(p, now-c.taken[p])
		t.total, c.taken[p] = t.total+now-c.taken[p], now
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	t.keys, c.looked = c.keys.take(), 0
	t.weight = 1 << c.level.Swap(uint32(min(bits.Len64(t.total/exact), maxLevel)))
	return t
}
