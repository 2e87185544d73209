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
	// maxExactRequests is how many requests in a period are counted one by one.
	// Beyond it, a random sample is counted, each request standing for several, so
	// that the cores of a busy process hardly ever write to the same memory.
	maxExactRequests = 1 << 18
	// maxSampleBits keeps that sample to no less than one request in 2^20.
	maxSampleBits = 20
	// Of the counted requests, one in 2^keySampleBits also has its key counted.
	keySampleBits = 4
	// goldenRatio is 2^64 over the golden ratio. The top bits of a product with it
	// are a cheap hash (Fibonacci hashing).
	goldenRatio = 0x9e3779b97f4a7c15
)

// counter counts requests by partition, and finds the keys that have the most.
type counter struct {
	// One request in 2^sampleBits is counted.
	sampleBits atomic.Uint32
	counts     []atomic.Uint64
	// Every request reads the fields above. The padding keeps them off the cache
	// line of those below, which are written.
	_ [64]byte

	mu          sync.Mutex
	keys        sketch
	keysSampled int // since sampleBits was last set

	// taken has the counts as take last saw them.
	taken []uint64
}

func newCounter(partitions int, names bool) *counter {
	return &counter{counts: make([]atomic.Uint64, partitions), taken: make([]uint64, partitions), keys: newSketch(names)}
}

// Count notes one request for a key, whose hash is the ring's. It allocates
// nothing, keeps no reference to the key, and is safe for concurrent use.
func (c *counter) Count(key string, hash uint64) {
	sampleBits := c.sampleBits.Load() & 31 // the mask spares the shifts a check
	if sampleBits == 0 || rand.Uint32()&(1<<sampleBits-1) == 0 {
		c.countSampled(key, hash, sampleBits)
	}
}

// CountNumbered is Count for a request that has a number of its own, such as a serial.
// The sample is drawn by that, which is quicker than asking for a random number.
func (c *counter) CountNumbered(key string, hash, number uint64) {
	sampleBits := c.sampleBits.Load() & 31
	// Both halves of the product are folded together, so that no regular pattern of
	// requests keeps in step with the sample.
	high, low := bits.Mul64(number, number^goldenRatio)
	if (high^low)*goldenRatio>>32&(1<<sampleBits-1) == 0 {
		c.countSampled(key, hash, sampleBits)
	}
}

// countSampled counts a request that stands for 2^sampleBits.
func (c *counter) countSampled(key string, hash uint64, sampleBits uint32) {
	nth := c.counts[ring.Partition(hash, len(c.counts))].Add(1<<sampleBits) >> sampleBits
	// Hashing nth picks one request in 16. Taking every 16th instead would see only
	// one of several keys that are asked for in turn.
	if nth*goldenRatio>>(64-keySampleBits) == 0 {
		c.sampleKey(key, hash, sampleBits)
	}
}

// sampleKey counts a key. Once the process has had as many requests as are counted
// exactly, it also halves the sample.
func (c *counter) sampleKey(key string, hash uint64, sampleBits uint32) {
	c.mu.Lock()
	c.keys.add(key, hash, 1<<(sampleBits+keySampleBits))
	c.keysSampled++
	if c.keysSampled >= maxExactRequests>>keySampleBits {
		c.sampleBits.Store(min(c.sampleBits.Load()+1, maxSampleBits))
		c.keysSampled = 0
	}
	c.mu.Unlock()
}

// periodCounts is what was counted between two calls of take.
type periodCounts struct {
	total uint64
	keys  []keyCount
	// weight is the most that one counted request stood for.
	weight uint64
}

// take passes each partition's new requests to add. Calls must not overlap.
func (c *counter) take(add func(partition int, requests uint64)) (t periodCounts) {
	for p := range c.counts {
		now := c.counts[p].Load()
		add(p, now-c.taken[p])
		t.total += now - c.taken[p]
		c.taken[p] = now
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	t.keys, c.keysSampled = c.keys.take(), 0
	// The next period starts with the sample that would have suited this one.
	next := min(bits.Len64(t.total/maxExactRequests), maxSampleBits)
	t.weight = 1 << c.sampleBits.Swap(uint32(next))
	return t
}
