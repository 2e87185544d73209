//go:build unix

package members

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/examples/kv"
	"github.com/ringward/ringward/examples/workload"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

const (
	nodes      = 3
	partitions = 32
)

// fleet is the example store on an exclusive ring, under audited traffic. Its nodes
// run in the test's process, and each begins with another coordinator.
type fleet struct {
	t       *testing.T
	traffic *workload.Workload
	// grants counts the leases that nodes were given.
	grants atomic.Int64
	// gate, unless nil, holds the nodes' renewals once the ring is in a phase.
	gate atomic.Pointer[gate]
	// heavy says that the first node has its greater weight.
	heavy bool

	mu     sync.Mutex
	owners [partitions]owner
}

type owner struct {
	node  string
	fence guard.Fence
	holds bool
}

type gate struct {
	phase ring.Phase
	// reached gets the epoch at which the ring has stopped.
	reached chan uint64
	open    chan struct{}
}

func startFleet(t *testing.T, urls []string, leaseTTL time.Duration) *fleet {
	f := &fleet{t: t}
	a := ringtest.Admin(t, urls...)
	settings := change.Settings{Handoff: ring.Exclusive, Partitions: partitions, Tuning: change.Tuning{LeaseTTL: new(ring.Duration(leaseTTL))}}
	answered(t, func(ctx context.Context) (wire.Ring, error) { return a.PutRing(ctx, name, settings) })
	var batch change.Batch
	for i := range nodes {
		id := fmt.Sprint("n", i)
		transport := &nodeTransport{fleet: f}
		n, err := kv.Start(ringtest.Context(t), "127.0.0.1:0", node.Config{
			Endpoints: slices.Concat(urls[i:], urls[:i]), Ring: name, ID: id, Dir: t.TempDir(), AwaitJoin: true,
			HTTPClient: &http.Client{Transport: transport},
			Logger:     slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError})),
			Acquire:    func(_ context.Context, owned []node.Ownership) error { f.acquire(id, owned); return nil },
			Release:    f.release,
		})
		require.NoError(t, err)
		t.Cleanup(func() { _ = n.Close() })
		transport.ring.Store(n.Client())
		batch.Join = append(batch.Join, change.Member{ID: id, Fields: change.Fields{Addr: n.Addr}})
	}
	answered(t, func(ctx context.Context) (change.Status, error) { return a.Run(ctx, name, batch) })

	follower := ringtest.Dial(t, client.Config{Endpoints: urls, Ring: name})
	ringtest.Until(t, follower, "members", func(r *ring.Ring) bool { return r.NumNodes() == nodes })
	store, err := kv.NewClient(follower)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	f.traffic = workload.Start(t.Context(), store, workload.Config{Workers: 2, Pause: 20 * time.Millisecond})
	t.Cleanup(f.traffic.Stop)
	f.awaitWrites()
	return f
}

func (f *fleet) acquire(id string, owned []node.Ownership) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, o := range owned {
		last := &f.owners[o.Partition]
		assert.False(f.t, last.holds, "two owners: %s takes partition %d from %s", id, o.Partition, last.node)
		assert.Positive(f.t, o.Fence.Compare(last.fence), "the fence of partition %d", o.Partition)
		*last = owner{node: id, fence: o.Fence, holds: true}
	}
}

func (f *fleet) release(lost []node.Ownership) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, o := range lost {
		f.owners[o.Partition].holds = false
	}
}

// nodeTransport carries one node's calls to the coordinators.
type nodeTransport struct {
	*fleet
	ring atomic.Pointer[client.Client]
}

func (n *nodeTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	isRenewal := r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/lease/")
	if g := n.gate.Load(); g != nil && isRenewal {
		g.pass(n.ring.Load().Ring())
	}
	reply, err := http.DefaultTransport.RoundTrip(r)
	if err == nil && r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/lease") && reply.StatusCode == http.StatusOK {
		n.grants.Add(1)
	}
	return reply, err
}

// pass holds a node that has the gate's phase, so that it cannot report on it.
func (g *gate) pass(r *ring.Ring) {
	if r.Phase() != g.phase {
		return
	}
	select {
	case g.reached <- r.Epoch():
	default:
	}
	<-g.open
}

// move changes a node's weight, which hands some partitions over.
func (f *fleet) move(a *admin.Client) change.Status {
	f.t.Helper()
	f.heavy = !f.heavy
	weight := 1.0
	if f.heavy {
		weight = 2
	}
	batch := change.Batch{Update: []change.Member{{ID: "n0", Fields: change.Fields{Weight: &weight}}}}
	return answered(f.t, func(ctx context.Context) (change.Status, error) { return a.Submit(ctx, name, batch, 0) })
}

// moveUntil begins a move, and returns once the ring has stopped in a phase. It
// goes on after a call of goOn, which must come soon, since no node renews meanwhile.
func (f *fleet) moveUntil(a *admin.Client, phase ring.Phase) (status change.Status, epoch uint64, goOn func()) {
	f.t.Helper()
	g := &gate{phase: phase, reached: make(chan uint64, 1), open: make(chan struct{})}
	goOn = sync.OnceFunc(func() {
		f.gate.Store(nil)
		close(g.open)
	})
	f.t.Cleanup(goOn)
	f.gate.Store(g)
	status = f.move(a)
	select {
	case epoch = <-g.reached:
	case <-time.After(ringtest.Patience):
		require.FailNow(f.t, "the ring never reached "+string(phase))
	}
	return status, epoch, goOn
}

func (f *fleet) await(a *admin.Client, status change.Status) change.Status {
	f.t.Helper()
	status = answered(f.t, func(ctx context.Context) (change.Status, error) { return a.Await(ctx, name, status) })
	require.Equal(f.t, change.Done, status.State, status.Error)
	return status
}

func (f *fleet) awaitWrites() {
	want := f.traffic.Stats().Writes + 10
	ringtest.Eventually(f.t, "writes", func() bool { return f.traffic.Stats().Writes >= want })
}

// requireUnharmed requires that no node has lost its lease, and that no request has failed.
func (f *fleet) requireUnharmed() {
	f.t.Helper()
	f.awaitWrites()
	require.EqualValues(f.t, nodes, f.grants.Load(), "a node lost its lease")
	stats := f.traffic.Stats()
	require.Zero(f.t, stats.Failed, stats.Failure)
}

// audit also requires that no write is lost, and that no node was ever shown as down.
func (f *fleet) audit(a *admin.Client) {
	f.t.Helper()
	f.requireUnharmed()
	stats, err := f.traffic.Audit(ringtest.Context(f.t))
	require.NoError(f.t, err)
	history := answered(f.t, func(ctx context.Context) (wire.Epochs, error) {
		return a.Epochs(ctx, name, change.Filter{Limit: wire.MaxPage})
	})
	for _, entry := range history.Epochs {
		require.False(f.t, strings.HasSuffix(entry.Summary, " down"), entry.Summary)
	}
	f.t.Logf("%d epochs, %d reads and %d writes: no lease or write lost, and no request failed", history.Epochs[0].Epoch, stats.Reads, stats.Writes)
}
