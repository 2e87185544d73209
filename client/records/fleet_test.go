package records_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/client/records"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

var (
	threeReplicas = change.Settings{Replicas: 3}
	exclusive     = change.Settings{Handoff: ring.Exclusive, Partitions: 256}
)

func onBothHandoffs(t *testing.T, test func(*testing.T, *fleet)) {
	t.Parallel()
	for name, settings := range map[string]change.Settings{"shared": threeReplicas, "exclusive": exclusive} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newFleet(t, settings))
		})
	}
}

// fleet is a real coordinator, and nodes in the test's process.
type fleet struct {
	t           testing.TB
	ctx         context.Context
	coordinator *ringtest.Server
	ring        *client.Client
	store       *records.Client
	nodes       map[string]*member
	// sent counts the requests of store, by path and address.
	mu   sync.Mutex
	sent map[string]int
}

type member struct {
	*records.Node
	storage *faultyStorage
}

// faultyStorage is a Memory that can be made to fail or hang.
type faultyStorage struct {
	records.Memory
	failing, hanging atomic.Bool
	failures         atomic.Int64
}

var errDisk = errors.New("the disk is full")

func (s *faultyStorage) Get(ctx context.Context, at records.Position) (records.Record, error) {
	if s.hanging.Load() {
		<-ctx.Done()
		return records.Record{}, ctx.Err()
	}
	return s.Memory.Get(ctx, at)
}

func (s *faultyStorage) Merge(ctx context.Context, batch []records.Record) error {
	if s.failing.Load() {
		s.failures.Add(1)
		return errDisk
	}
	return s.Memory.Merge(ctx, batch)
}

func newFleet(t testing.TB, settings change.Settings) *fleet {
	f := &fleet{t: t, ctx: ringtest.Context(t), coordinator: ringtest.Start(t), nodes: map[string]*member{}, sent: map[string]int{}}
	ringtest.Create(t, f.coordinator.Admin, "store", settings)
	f.ring = ringtest.Dial(t, client.Config{Endpoints: []string{f.coordinator.URL}, Ring: "store"})
	transport := &http.Transport{MaxIdleConnsPerHost: 64}
	store, err := records.NewClient(f.ring, records.ClientConfig{HTTPClient: &http.Client{Transport: counting{f, transport}}})
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, store.Close())
		transport.CloseIdleConnections()
	})
	f.store = store
	return f
}

type counting struct {
	f    *fleet
	next http.RoundTripper
}

func (c counting) RoundTrip(r *http.Request) (*http.Response, error) {
	c.f.mu.Lock()
	c.f.sent[r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]+" "+r.URL.Host]++
	c.f.mu.Unlock()
	return c.next.RoundTrip(r)
}

// mostSent returns the most requests with a path's last word that any one node was sent.
func (f *fleet) mostSent(word string) (most int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.nodes {
		most = max(most, f.sent[word+" "+m.Addr])
	}
	return most
}

func (f *fleet) config(id string) records.Config {
	return records.Config{Listen: "127.0.0.1:0", Node: node.Config{
		Endpoints: []string{f.coordinator.URL}, Ring: "store", ID: id, Dir: f.t.TempDir(), AwaitJoin: true, Logger: slog.New(slog.DiscardHandler),
	}}
}

// start starts nodes, and returns the change that joins them.
func (f *fleet) start(ids ...string) (batch change.Batch) {
	for _, id := range ids {
		config, storage := f.config(id), new(faultyStorage)
		config.Storage = storage
		n, err := records.Start(f.ctx, config)
		require.NoError(f.t, err)
		f.t.Cleanup(func() { require.NoError(f.t, n.Close()) })
		f.nodes[id] = &member{Node: n, storage: storage}
		batch.Join = append(batch.Join, change.Member{ID: id, Fields: change.Fields{Addr: n.Addr}})
	}
	return batch
}

func (f *fleet) join(ids ...string) { f.run(f.start(ids...)) }

func (f *fleet) run(batch change.Batch) {
	status := ringtest.Run(f.t, f.coordinator.Admin, "store", batch)
	require.NoError(f.t, f.ring.WaitFor(f.ctx, status.Epoch))
}

func (f *fleet) write(writes []records.Write) {
	f.t.Helper()
	require.NoError(f.t, errors.Join(f.store.WriteMany(f.ctx, writes)...))
}

// scan fails the test if it meets a key twice.
func (f *fleet) scan(span ring.Span, each func(seen int)) map[string]string {
	f.t.Helper()
	seen := map[string]string{}
	require.NoError(f.t, f.store.Scan(f.ctx, span, func(key string, value []byte) error {
		if _, repeated := seen[key]; repeated {
			return errors.New("the scan repeats " + key)
		}
		seen[key] = string(value)
		if each != nil {
			each(len(seen))
		}
		return nil
	}))
	return seen
}

func keys(prefix string, count int) (all []string) {
	for i := range count {
		all = append(all, prefix+strconv.Itoa(i))
	}
	return all
}

func puts(keys []string, value string) (writes []records.Write) {
	for _, key := range keys {
		writes = append(writes, records.Write{Key: key, Value: []byte(value)})
	}
	return writes
}

func contents(writes []records.Write) map[string]string {
	all := map[string]string{}
	for _, w := range writes {
		all[w.Key] = string(w.Value)
	}
	return all
}
