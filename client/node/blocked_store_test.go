package node_test

import (
	"context"
	"io"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
)

// writeAllKeys writes what fill does, all keys at once. No write may fail.
func (f *fleet) writeAllKeys() {
	var writers sync.WaitGroup
	for i := range keys {
		writers.Go(func() {
			_, err := f.do(strconv.Itoa(i), guard.Write, i+1)
			assert.NoError(f.t, err)
		})
	}
	writers.Wait()
}

func TestAJoinerWhoseImportBlocksIsGivenUp(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(exclusive()))
	f.join("a")
	config := f.config("b")
	config.Store = blockedStore{config.Store}
	f.start(config)
	f.untilTransfer()
	f.writeAllKeys()
	require.Equal(t, "b", f.untilWaitingOn("left out of the waves").Node)
	f.requireFilled()
}

// slowStore is a memory that runs one Import at a time, and takes its time to begin each.
type slowStore struct {
	*memory
	mu sync.Mutex
}

func (s *slowStore) Import(ctx context.Context, r io.Reader) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	<-time.After(50 * time.Millisecond)
	return s.memory.Import(ctx, r)
}

// Here the forwarded writes wait for the whole copy, which takes two leases.
func TestAJoinerThatIsOnlySlowIsKept(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(exclusive()))
	copying := make(chan struct{})
	var once sync.Once
	f.join("a")[0].beforeExport(func(_ context.Context, w io.Writer) error {
		once.Do(func() { close(copying) })
		return trickle(w, longLine, 4*time.Second)
	})
	config := f.config("b")
	config.Store = &slowStore{memory: config.Store.(*memory)}
	b := f.start(config)
	<-copying
	f.writeAllKeys()
	require.NoError(t, b.Ready(f.ctx))
}
