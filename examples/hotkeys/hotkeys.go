// Package hotkeys has three recipes for a key that is too hot for one node. No
// placement can split a key, so each gives something up instead. They wrap any
// store, and never choose a node themselves.
package hotkeys

import (
	"context"
	"hash/maphash"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"
)

// Get reads a key. Coalesce and Cache share a V among callers, who must not modify it.
type Get[V any] func(ctx context.Context, key string) (V, error)

// Coalesce makes callers that want a key at the same time share one read, which
// may take as long as timeout. A node then has one request for a key from each
// process at a time.
//
// It gives up reading your own writes: a caller may join a read that began
// before its write. Callers also share an error.
func Coalesce[V any](get Get[V], timeout time.Duration) Get[V] {
	var reads singleflight.Group
	return func(ctx context.Context, key string) (V, error) {
		done := reads.DoChan(key, func() (any, error) {
			// If the first caller gives up, the read goes on for the others.
			shared, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
			defer cancel()
			return get(shared, key)
		})
		select {
		case result := <-done:
			value, _ := result.Val.(V) // this fails only for a nil interface, which stays nil
			return value, result.Err
		case <-ctx.Done():
			var none V
			return none, ctx.Err()
		}
	}
}

// cacheSlots is how many keys a Cache holds at most.
const cacheSlots = 4096

// Cache answers from this process's memory for ttl. Each key hashes to one of a
// fixed number of slots, and replaces the key that was there. So a hot key is in
// its slot most of the time. Put Cache around Coalesce, or all callers go to the
// store at once whenever an entry expires.
//
// It gives up freshness: a value may be ttl old, and processes may disagree.
func Cache[V any](get Get[V], ttl time.Duration) Get[V] {
	type entry struct {
		key   string
		value V
		// asked is when the read began, since the value may be that old.
		asked time.Time
	}
	slots := make([]atomic.Pointer[entry], cacheSlots)
	seed := maphash.MakeSeed()
	return func(ctx context.Context, key string) (V, error) {
		slot := &slots[maphash.String(seed, key)%cacheSlots]
		now := time.Now()
		cached := slot.Load()
		if cached != nil && cached.key == key && now.Sub(cached.asked) < ttl {
			return cached.value, nil
		}
		value, err := get(ctx, key)
		if err == nil {
			slot.Store(&entry{key: key, value: value, asked: now})
		}
		return value, err
	}
}

// Split stores a key that is written too often, such as a counter, as this many
// sub-keys. A write goes to any one, and a read merges them all.
//
// It gives up cheap and atomic reads, and suits only values that merge. The
// number may grow but never shrink. A key with a hash tag cannot be split, since
// its sub-keys would stay together.
type Split int

// Any returns the sub-key to write to.
func (s Split) Any(key string) string { return subKey(key, rand.IntN(int(s))) }

// Gather reads every sub-key, for the caller to merge.
func Gather[V any](ctx context.Context, s Split, key string, get Get[V]) ([]V, error) {
	parts := make([]V, s)
	reads, ctx := errgroup.WithContext(ctx)
	for i := range parts {
		reads.Go(func() (err error) {
			parts[i], err = get(ctx, subKey(key, i))
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return parts, nil
}

// subKey puts the number first. Under FNV and CRC, keys that differ only at their
// end have hashes that lie close together, and so would often have one owner.
func subKey(key string, i int) string { return strconv.Itoa(i) + "#" + key }
