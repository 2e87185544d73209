package node_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// ownerLog checks the callbacks of all of a ring's nodes against each other.
type ownerLog struct {
	t      testing.TB
	mu     sync.Mutex
	owners [64]string
	fences [64]guard.Fence
	// owning has each partition's Ownership.Context.
	owning [64]context.Context
}

func (l *ownerLog) withCallbacks(config node.Config) node.Config {
	config.Acquire = func(_ context.Context, owned []node.Ownership) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, o := range owned {
			p := o.Partition
			assert.Equal(l.t, ring.PartitionSpan(p, len(l.owners)), o.Span)
			assert.Empty(l.t, l.owners[p], "partition %d has two owners", p)
			assert.Positive(l.t, o.Fence.Compare(l.fences[p]))
			l.owners[p] = config.ID
			l.fences[p] = o.Fence
			l.owning[p], _ = o.Context(context.Background())
		}
		return nil
	}
	config.Release = func(lost []node.Ownership) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, o := range lost {
			assert.Equal(l.t, config.ID, l.owners[o.Partition])
			assert.Equal(l.t, l.fences[o.Partition], o.Fence)
			assert.Error(l.t, l.owning[o.Partition].Err(), "the context ends before Release")
			l.owners[o.Partition] = ""
		}
	}
	return config
}

// awaitMatch waits until each partition has the ring's owner, with a live context.
func (l *ownerLog) awaitMatch(r *ring.Ring) {
	ringtest.Eventually(l.t, "the callbacks follow the ring", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		for p, id := range l.owners {
			if owner, _ := r.OwnerOfHash(ring.PartitionSpan(p, len(l.owners)).First); owner.ID != id || l.owning[p].Err() != nil {
				return false
			}
		}
		return true
	})
}

func stateless(config node.Config) node.Config {
	config.Dir = ""
	config.Stateless = true
	return config
}

func TestOwnershipFollowsMovesAndRestarts(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	l := &ownerLog{t: t}
	a := f.startReady(l.withCallbacks(stateless(f.config("a"))))
	l.awaitMatch(f.latest())
	b := f.startReady(l.withCallbacks(stateless(f.config("b"))))
	l.awaitMatch(f.latest())
	b.stop()
	f.startReady(b.config)
	l.awaitMatch(f.latest())
	require.NoError(t, a.Leave(f.ctx))
	l.mu.Lock()
	require.NotContains(t, l.owners, "a")
	l.mu.Unlock()
	l.awaitMatch(f.latest())
}

func TestAnOwnerStopsBeforeItsLeaseEnds(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(exclusive()))
	l := &ownerLog{t: t}
	a := f.startReady(l.withCallbacks(stateless(f.config("a"))))
	l.awaitMatch(f.latest())
	var handled atomic.Int32
	a.duringRequest.Store(new(func(r *http.Request) {
		handled.Add(1)
		owning, cancel := node.RequestOf(r).Ownership().Context(r.Context())
		defer cancel()
		a.cutOff.Store(true)
		<-owning.Done()
	}))
	_, err := f.do("key", guard.Write, 1)
	require.ErrorIs(t, err, guard.ErrUnknown, "the answer is withheld")
	require.Equal(t, int32(1), handled.Load(), "the write is not redone")
	_, err = a.Admit(f.ctx, guard.NewTicket(f.client.Ring(), ring.Owner{ID: "a"}, "key", guard.Read))
	require.ErrorAs(t, err, new(*guard.Refusal))

	a.duringRequest.Store(nil)
	f.untilDown("a")
	a.cutOff.Store(false)
	f.write("key", 2) // under a new lease, so the ownerLog sees higher fences
	l.awaitMatch(f.latest())
}

func TestAReadIsWithheldOnceTheLeaseHasRunOut(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(exclusive()))
	a := f.join("a")[0]
	a.duringRequest.Store(new(func(*http.Request) { a.cutOff.Store(true); f.untilDown("a") }))
	_, err := f.send(f.ctx, guard.NewTicket(f.latest(), ring.Owner{ID: "a", Addr: a.server.URL}, "key", guard.Read), record{})
	require.ErrorIs(t, err, guard.ErrUnknown)
}

func TestADeadStatelessOwnerIsRemovedWithoutForce(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(exclusive()))
	l := &ownerLog{t: t}
	a := f.startReady(l.withCallbacks(stateless(f.config("a"))))
	f.startReady(l.withCallbacks(stateless(f.config("b"))))
	a.cutOff.Store(true)
	f.untilDown("a")
	f.run(change.Batch{Leave: []string{"a"}})
	l.awaitMatch(f.latest())
}

func TestWritesAfterTheCopyAreForwarded(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	a := f.join("a")[0]
	a.store.afterExport.Store(new(func(ctx context.Context) error { f.fill(); return ctx.Err() }))
	b := f.join("b")[0]
	require.NotEmpty(t, b.store.all())
	f.requireFilled()
}

func TestCutoverEndsAlthoughTheIncomingNodeIsUnreachable(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	a := f.join("a")[0]
	admitted := make(chan node.Request, 1)
	a.store.afterExport.Store(new(func(ctx context.Context) error {
		r := a.Client().Ring()
		i := 0
		for !r.Route(strconv.Itoa(i)).Moving() {
			i++
		}
		request, err := a.Admit(ctx, guard.NewTicket(r, ring.Owner{ID: "a"}, strconv.Itoa(i), guard.Write))
		admitted <- request
		return err
	}))
	b := f.start(f.config("b"))
	request := <-admitted
	f.until("cutover", func(r *ring.Ring) bool { return r.Phase() == ring.Cutover })
	b.server.Close()
	write, err := json.Marshal(record{Key: []byte(request.Key), Hash: request.Hash, Stamp: request.Stamp()})
	require.NoError(t, err)
	require.ErrorIs(t, request.Commit(f.ctx, write), guard.ErrUnknown)
	require.Empty(t, a.store.all(), "what the next owner lacks must not be readable here")
	require.NoError(t, request.Done())
	require.NoError(t, b.Ready(f.ctx))
}

func TestNothingIsServedUntilAcquireSucceeds(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	config := f.config("a")
	var calls atomic.Int32
	config.Acquire = func(_ context.Context, owned []node.Ownership) error {
		if includes(owned, ring.Partition(f.client.Ring().Hash("key"), 64)) && calls.Add(1) < 4 {
			return errors.New("not yet")
		}
		return nil
	}
	f.startReady(config)
	f.latest()
	f.write("key", 1)
	require.Equal(t, int32(4), calls.Load())
}

func TestCloseKeepsTheLeaseUntilRequestsHaveFinished(t *testing.T) {
	t.Parallel()
	f := newFleet(t, exclusive())
	a := f.join("a")[0]
	ticket := guard.NewTicket(f.latest(), ring.Owner{ID: "a"}, "key", guard.Read)
	request, err := a.Admit(f.ctx, ticket)
	require.NoError(t, err)
	owning, cancel := request.Ownership().Context(f.ctx)
	defer cancel()
	var closing sync.WaitGroup
	closing.Go(a.stop)
	<-owning.Done()
	_, err = a.Admit(f.ctx, ticket)
	require.ErrorAs(t, err, new(*guard.Refusal))
	self, _ := f.latest().Node("a")
	require.True(t, self.Up)
	require.NoError(t, request.Done())
	closing.Wait()
	f.untilDown("a")
}
