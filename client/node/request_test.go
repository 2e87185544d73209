package node_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func (f *fleet) admitWrite(a *member) node.Request {
	request, err := a.Admit(f.ctx, guard.NewTicket(f.latest(), ring.Owner{ID: "a"}, "key", guard.Write))
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = request.Done() }) // or a test that fails could not close the node
	return request
}

// requireJoinWaitsForA joins a second node to the ring of lightNode, and requires
// that a holds it up until finish is called.
func (f *fleet) requireJoinWaitsForA(a *member, finish func()) {
	finish = sync.OnceFunc(finish)
	defer finish()
	b := f.start(f.config("b"))
	f.until("the join to begin", func(r *ring.Ring) bool { return r.NumNodes() == 2 })
	announced := f.client.Ring()
	require.Equal(f.t, ring.Announce, announced.Phase())
	require.True(f.t, announced.Route("key").Moving())
	// Once a admits requests under this epoch, it has decided whether to acknowledge it.
	probe, err := a.Admit(f.ctx, guard.NewTicket(announced, ring.Owner{ID: "a"}, "key", guard.Read))
	require.NoError(f.t, err)
	require.NoError(f.t, probe.Done())
	waitsForAAlone := func() bool {
		changes, err := f.Admin.Changes(f.ctx, name, 0)
		return err == nil && len(changes) == 1 &&
			slices.EqualFunc(changes[0].WaitingOn, []string{"a"}, func(w change.Wait, id string) bool { return w.Node == id })
	}
	ringtest.Eventually(f.t, "b to acknowledge", func() bool { return waitsForAAlone() || f.client.Ring() != announced })
	for range 20 { // many more round trips than a's report would take
		require.True(f.t, waitsForAAlone(), "the join passed its barrier")
	}
	finish()
	require.NoError(f.t, b.Ready(f.ctx))
}

// lightNode returns a ring and a node a so light that it gives nearly every key to b.
func lightNode(t *testing.T) (*fleet, node.Config) {
	f := newFleet(t, shared(1))
	config := f.config("a")
	config.Weight = 0.01
	return f, config
}

func TestNoUseOfOneRequestEndsAnother(t *testing.T) {
	t.Parallel()
	f, config := lightNode(t)
	a := f.startReady(config)
	first := f.admitWrite(a)
	stale := first
	require.NoError(t, first.Done())
	running := f.admitWrite(a) // likely to reuse what the first had

	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() { assert.NoError(t, first.Done()) })
	}
	callers.Wait()
	require.NoError(t, stale.Done())
	f.requireJoinWaitsForA(a, func() { require.NoError(t, running.Done()) })

	require.ErrorContains(t, stale.Commit(f.ctx, []byte("{}")), "the request has ended")
	var never node.Request
	require.NoError(t, never.Done())
	require.ErrorContains(t, never.Commit(f.ctx, nil), "never admitted")
}

// stallingStore is a Store whose Import says that it has begun, and then waits.
type stallingStore struct {
	node.Store
	begun, resume chan struct{}
}

func (s stallingStore) Import(ctx context.Context, r io.Reader) error {
	close(s.begun)
	<-s.resume
	return s.Store.Import(ctx, r)
}

func TestAHandoffWaitsForACommitThatOutlastsDone(t *testing.T) {
	t.Parallel()
	f, config := lightNode(t)
	store := stallingStore{Store: config.Store, begun: make(chan struct{}), resume: make(chan struct{})}
	config.Store = store
	a := f.startReady(config)
	request := f.admitWrite(a)
	var writer sync.WaitGroup
	writer.Go(func() { assert.NoError(t, request.Commit(f.ctx, []byte("{}"))) })
	<-store.begun
	require.NoError(t, request.Done())
	f.requireJoinWaitsForA(a, func() { close(store.resume) })
	writer.Wait()
}

func TestAHandoffWaitsForAHandlerThatCalledDone(t *testing.T) {
	t.Parallel()
	f, config := lightNode(t)
	a := f.startReady(config)
	begun, resume := make(chan struct{}), make(chan struct{})
	addr := f.serveGuarded(a, func(_ http.ResponseWriter, r *http.Request) {
		request := *node.RequestOf(r)
		assert.NoError(t, request.Done())
		close(begun)
		<-resume
	})
	ticket := guard.NewTicket(f.latest(), ring.Owner{ID: "a"}, "key", guard.Write)
	var caller sync.WaitGroup
	caller.Go(func() {
		_, err := f.sendUnchecked(f.ctx, ticket, addr)
		assert.NoError(t, err)
	})
	<-begun
	f.requireJoinWaitsForA(a, func() { close(resume) })
	caller.Wait()
}

func TestEveryDoneReportsALeaseThatRanOut(t *testing.T) {
	t.Parallel()
	f := newFleet(t, withShortLease(exclusive()))
	a := f.join("a")[0]
	request := f.admitWrite(a)
	copied := request
	a.cutOff.Store(true)
	f.untilDown("a")
	require.ErrorIs(t, copied.Done(), guard.ErrUnknown)
	require.ErrorIs(t, request.Done(), guard.ErrUnknown)
}

func TestOnASharedRingARequestsStampIsTheCallers(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared(1))
	a := f.join("a")[0]
	unstamped := f.admitWrite(a)
	require.Zero(t, unstamped.Stamp())
	require.ErrorContains(t, unstamped.Commit(f.ctx, []byte("{}")), "the write has no stamp")
	require.ErrorContains(t, unstamped.Done(), "the write has no stamp")

	addr := f.serveGuarded(a, func(_ http.ResponseWriter, r *http.Request) {
		request := node.RequestOf(r)
		encoded, _ := json.Marshal(record{Key: []byte(request.Key), Hash: request.Hash, Stamp: request.Stamp()})
		assert.NoError(t, request.Commit(r.Context(), encoded))
	})
	quorum, err := call.NewQuorum(f.client, call.Replica[int]{
		Get: func(context.Context, guard.Ticket) (int, guard.Stamp, error) { return 0, guard.Stamp{}, nil },
		Put: func(ctx context.Context, ticket guard.Ticket, _ int, _ guard.Stamp) error {
			_, err := f.sendUnchecked(ctx, ticket, addr)
			return err
		},
	})
	require.NoError(t, err)
	defer quorum.Close()
	stamp, err := quorum.Write(f.ctx, "key", 1)
	require.NoError(t, err)
	require.Equal(t, stamp, a.store.get("key").Stamp)
}
