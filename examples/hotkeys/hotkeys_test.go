package hotkeys_test

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	gomemcache "github.com/bradfitz/gomemcache/memcache"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/e2e/fleettest"
	"github.com/ringward/ringward/examples/hotkeys"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// slowGet takes a second, and answers how many reads have begun.
func slowGet(reads *atomic.Int32) hotkeys.Get[int32] {
	return func(ctx context.Context, _ string) (int32, error) {
		nth := reads.Add(1)
		select {
		case <-time.After(time.Second):
			return nth, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func TestCallersShareOneReadThatOutlivesTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		get := hotkeys.Coalesce(slowGet(&reads), time.Minute)
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := get(impatient, "hot")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() {
				value, err := get(t.Context(), "hot")
				assert.NoError(t, err)
				assert.EqualValues(t, 1, value)
			})
		}
		callers.Wait()
		assert.EqualValues(t, 1, reads.Load())
	})
}

func TestACachedValueIsNeverOlderThanItsTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		get := hotkeys.Cache(slowGet(&reads), 3*time.Second)
		for _, want := range []int32{1, 1, 2} { // asked at 0, 2 and 3 s
			value, err := get(t.Context(), "hot")
			require.NoError(t, err)
			assert.Equal(t, want, value)
			time.Sleep(time.Second)
		}
	})
}

func TestKeysThatShareASlotKeepTheirOwnValues(t *testing.T) {
	get := hotkeys.Cache(func(_ context.Context, key string) (string, error) { return key, nil }, time.Hour)
	for i := range 10_000 {
		value, _ := get(t.Context(), strconv.Itoa(i))
		require.Equal(t, strconv.Itoa(i), value)
	}
}

// owners makes gomemcache send each key to its owner.
type owners struct{ *client.Client }

func (o owners) PickServer(key string) (net.Addr, error) {
	owner, _ := o.Owner(key)
	return net.ResolveTCPAddr("tcp", owner.Addr)
}

// Each is only for commands that go to all servers.
func (owners) Each(func(net.Addr) error) error { return nil }

func TestASplitCounterUsesEveryServerAndLosesNothing(t *testing.T) {
	var join change.Batch
	for _, id := range ringtest.IDs(3) {
		addr := fleettest.StartMemcached(t, addrtest.Free(t)).Addr
		join.Join = append(join.Join, change.Member{ID: id, Fields: change.Fields{Addr: addr}})
	}
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "counters", ringtest.Timed(0))
	ringtest.Run(t, s.Admin, "counters", join)
	c := ringtest.Dial(t, client.Config{Endpoints: []string{s.URL}, Ring: "counters"})
	store := gomemcache.NewFromSelector(owners{c})
	store.Timeout = ringtest.Patience
	defer store.Close()

	split := hotkeys.Split(16)
	writes := map[string]int{} // by owner
	for range 300 {
		key := split.Any("likes")
		_ = store.Add(&gomemcache.Item{Key: key, Value: []byte("0")})
		_, err := store.Increment(key, 1)
		require.NoError(t, err)
		owner, _ := c.Owner(key)
		writes[owner.ID]++
	}
	assert.Len(t, writes, 3)

	parts, err := hotkeys.Gather(t.Context(), split, "likes", func(_ context.Context, key string) (int, error) {
		item, err := store.Get(key)
		if errors.Is(err, gomemcache.ErrCacheMiss) {
			return 0, nil
		}
		if err != nil {
			return 0, err
		}
		return strconv.Atoi(strings.TrimSpace(string(item.Value)))
	})
	require.NoError(t, err)
	sum := 0
	for _, part := range parts {
		sum += part
	}
	assert.Equal(t, 300, sum)
}
