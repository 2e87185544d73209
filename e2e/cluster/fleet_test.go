package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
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
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/examples/kv"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/transition"
)

const (
	name     = "kv"
	leaseTTL = 5 * time.Second
	keys     = 64
)

// fleet is the example store, on a ring that evicts a node soon after its lease
// ends. Its nodes run in the test's process, so that their reports can be kept back.
type fleet struct {
	t      *testing.T
	urls   func(first int) []string
	admin  *admin.Client
	client *client.Client
	kv     *kv.Client
	dirs   []string // of the nodes
	joins  int
	// adjust, if set, completes each node's config.
	adjust func(*node.Config)
	// held is the phase in which the nodes' reports are kept back.
	held atomic.Value

	mu sync.Mutex
	// seen is each epoch, as any client saw it.
	seen map[uint64]identity

	acknowledged atomic.Int64
	written      [keys]int
	stopTraffic  func()
}

// newFleet returns three members without traffic.
func newFleet(t *testing.T, urls func(first int) []string, settings change.Settings, adjust func(*node.Config)) *fleet {
	f := &fleet{t: t, urls: urls, adjust: adjust, admin: ringtest.Admin(t, urls(0)...), seen: map[uint64]identity{}}
	f.letReportsThrough()
	settings.Partitions = 32
	settings.Tuning = change.Tuning{LeaseTTL: duration(leaseTTL), EvictAfter: duration(leaseTTL / 2)}
	retry(t, func(ctx context.Context) (wire.Ring, error) { return f.admin.PutRing(ctx, name, settings) })
	for i := range urls(0) {
		f.client = ringtest.Dial(t, client.Config{Endpoints: urls(i), NoDiscovery: true, Ring: name, Observe: f.observe})
	}
	f.await(f.admin, f.join(3))
	ringtest.Until(t, f.client, "members", func(r *ring.Ring) bool { return r.NumNodes() > 0 })
	var err error
	f.kv, err = kv.NewClient(f.client)
	require.NoError(t, err)
	t.Cleanup(func() { _ = f.kv.Close() })
	return f
}

// startFleet returns a shared ring under traffic.
func startFleet(t *testing.T, urls func(first int) []string, replicas int) *fleet {
	f := newFleet(t, urls, change.Settings{Replicas: replicas}, nil)
	for key := range keys {
		require.NoError(t, f.kv.Put(ringtest.Context(t), strconv.Itoa(key), []byte("0")))
	}
	f.startTraffic()
	return f
}

func (f *fleet) observe(r *ring.Ring) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if was, seen := f.seen[r.Epoch()]; seen {
		assert.Equal(f.t, was, identify(r), "epoch %d forked", r.Epoch())
	}
	f.seen[r.Epoch()] = identify(r)
}

// join starts nodes, which between them try every coordinator first, and asks for them to join.
func (f *fleet) join(count int) change.Status {
	f.t.Helper()
	var batch change.Batch
	for range count {
		id := fmt.Sprint("n", len(f.dirs)+1)
		dir := f.t.TempDir()
		config := node.Config{
			Endpoints: f.urls(len(f.dirs)), NoDiscovery: true, Ring: name, ID: id, Dir: dir, AwaitJoin: true,
			HTTPClient: &http.Client{Transport: f}, Logger: slog.New(slog.NewTextHandler(f.t.Output(), &slog.HandlerOptions{Level: slog.LevelError})),
		}
		if f.adjust != nil {
			f.adjust(&config)
		}
		n, err := kv.Start(ringtest.Context(f.t), "127.0.0.1:0", config)
		require.NoError(f.t, err)
		f.t.Cleanup(func() { _ = n.Close() })
		f.dirs = append(f.dirs, dir)
		batch.Join = append(batch.Join, change.Member{ID: id, Fields: change.Fields{Addr: n.Addr}})
	}
	f.joins++
	return retry(f.t, func(ctx context.Context) (change.Status, error) { return f.admin.Submit(ctx, name, batch, 0) })
}

// joinUntil adds a node, and returns its change and the epoch once that is held in a phase.
func (f *fleet) joinUntil(phase ring.Phase) (change.Status, uint64) {
	f.t.Helper()
	f.held.Store(phase)
	status := f.join(1)
	r := ringtest.Until(f.t, f.client, string(phase), func(r *ring.Ring) bool {
		n, _ := r.Node(fmt.Sprint("n", len(f.dirs)))
		return r.Phase() == phase && n.State == ring.Joining
	})
	return status, r.Epoch()
}

// letReportsThrough lets the transition that joinUntil holds go on.
func (f *fleet) letReportsThrough() { f.held.Store(ring.Phase("")) }

// RoundTrip empties the nodes' reports while the ring is in the phase that is held.
func (f *fleet) RoundTrip(r *http.Request) (*http.Response, error) {
	held := f.held.Load().(ring.Phase)
	isRenewal := r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/lease/")
	if held == "" || !isRenewal {
		return http.DefaultTransport.RoundTrip(r)
	}
	var report lease.Report
	body, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(body, &report)
	// The node may have heard of the held phase before the test's own client has.
	if err := f.client.WaitFor(r.Context(), max(report.Ack, report.Copied)); err != nil {
		return nil, err
	}
	if f.client.Ring().Phase() == held {
		body = []byte("{}")
	}
	r = r.Clone(r.Context())
	r.Body = io.NopCloser(bytes.NewReader(body))
	r.ContentLength = int64(len(body))
	r.GetBody = nil
	return http.DefaultTransport.RoundTrip(r)
}

// await requires a change to end as done.
func (f *fleet) await(a *admin.Client, status change.Status) change.Status {
	f.t.Helper()
	status = retry(f.t, func(ctx context.Context) (change.Status, error) { return a.Await(ctx, name, status) })
	require.Equal(f.t, change.Done, status.State, status.Error)
	return status
}

// startTraffic reads each key before it writes it again. No read may be stale, and no request fail.
func (f *fleet) startTraffic() {
	var running sync.WaitGroup
	stop := make(chan struct{})
	running.Go(func() {
		pace := time.Tick(20 * time.Millisecond)
		for key := 0; f.check(key); key = (key + 1) % keys {
			ctx, cancel := context.WithTimeout(context.Background(), ringtest.Patience)
			err := f.kv.Put(ctx, strconv.Itoa(key), []byte(strconv.Itoa(f.written[key]+1)))
			cancel()
			if !assert.NoError(f.t, err) {
				return
			}
			f.written[key]++
			f.acknowledged.Add(1)
			select {
			case <-pace:
			case <-stop:
				return
			}
		}
	})
	f.stopTraffic = sync.OnceFunc(func() {
		close(stop)
		running.Wait()
	})
	f.t.Cleanup(f.stopTraffic)
}

// check reads a key, and fails the test unless it has the value that was last written.
func (f *fleet) check(key int) bool {
	ctx, cancel := context.WithTimeout(context.Background(), ringtest.Patience)
	defer cancel()
	value, _, err := f.kv.Get(ctx, strconv.Itoa(key))
	return assert.NoError(f.t, err) && assert.Equal(f.t, strconv.Itoa(f.written[key]), string(value), "key %d", key)
}

func (f *fleet) requireData() {
	f.stopTraffic()
	for key := range keys {
		require.True(f.t, f.check(key))
	}
}

func (f *fleet) audit() {
	f.requireData()
	f.t.Logf("%d writes were acknowledged", f.acknowledged.Load())
	f.auditEpochs(0)
}

// auditEpochs requires that the stored epochs are those that the clients saw, that
// only the test's own joins moved anything, and that at most so many waves failed.
func (f *fleet) auditEpochs(aborts int) {
	history := retry(f.t, func(ctx context.Context) (wire.Epochs, error) {
		return f.admin.Epochs(ctx, name, change.Filter{Limit: wire.MaxPage})
	})
	var moved []uint64 // the ids of changes, once for each of their waves
	downs := 0
	for _, entry := range history.Epochs {
		f.observe(retry(f.t, func(ctx context.Context) (*ring.Ring, error) {
			return f.admin.Snapshot(ctx, name, admin.When{Epoch: entry.Epoch})
		}))
		// A copy that a fault or a busy machine has slowed down starts again in smaller waves.
		wasCutIntoWaves := strings.HasSuffix(entry.Aborted, "goes on in waves")
		if entry.Aborted != "" && !wasCutIntoWaves {
			require.Positive(f.t, aborts, entry.Aborted)
			aborts--
		}
		if entry.Began == entry.Epoch && entry.Phase == ring.Announce {
			require.Len(f.t, entry.Changes, 1, entry.Summary)
			moved = append(moved, entry.Changes[0].ID)
		} else if strings.HasSuffix(entry.Summary, " down") {
			downs++
		}
	}
	require.Len(f.t, history.Epochs, int(history.Epochs[0].Epoch))
	require.Len(f.t, slices.Compact(moved), f.joins-1, "the first members have nothing to copy")
	for _, c := range retry(f.t, func(ctx context.Context) ([]change.Status, error) { return f.admin.Changes(ctx, name, 100) }) {
		require.Equal(f.t, change.Done, c.State, c.Summary)
		require.NotEqual(f.t, transition.Coordinator, c.By, c.Summary)
	}
	f.t.Logf("%d epochs, of which %d showed a node as down", len(history.Epochs), downs)
}
