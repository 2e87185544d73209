package node_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

const name = "test"

// These tests mostly wait for leases, so more of them can run than there are cores.
func TestMain(m *testing.M) {
	processtest.SetParallel(12)
	m.Run()
}

type record struct {
	Key   []byte
	Hash  uint64
	Value int
	Stamp guard.Stamp
}

// memory is a Store. It outlives a node, as a disk does.
type memory struct {
	mu      sync.Mutex
	records map[string]record
	// beforeExport, if set, runs before each Export writes its records.
	beforeExport atomic.Pointer[exportHook]
	// afterExport, if set, runs after each Export has written its records.
	afterExport atomic.Pointer[func(context.Context) error]
}

func (m *memory) all() map[string]record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.records)
}

func (m *memory) get(key string) record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.records[key]
}

func (m *memory) Export(ctx context.Context, spans ring.Spans, w io.Writer) error {
	if hook := m.beforeExport.Load(); hook != nil {
		if err := (*hook)(ctx, w); err != nil {
			return err
		}
	}
	for _, r := range m.all() {
		if spans.Contains(r.Hash) {
			if err := json.NewEncoder(w).Encode(r); err != nil {
				return err
			}
		}
	}
	if hook := m.afterExport.Load(); hook != nil {
		return (*hook)(ctx)
	}
	return nil
}

func (m *memory) Import(_ context.Context, from io.Reader) error {
	decoder := json.NewDecoder(from)
	for {
		var r record
		err := decoder.Decode(&r)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		m.mu.Lock()
		if r.Stamp.After(m.records[string(r.Key)].Stamp) {
			m.records[string(r.Key)] = r
		}
		m.mu.Unlock()
	}
}

func (m *memory) Delete(_ context.Context, spans ring.Spans) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.records, func(_ string, r record) bool { return spans.Contains(r.Hash) })
	return nil
}

// fleet is one ring on a real coordinator.
type fleet struct {
	t testing.TB
	*ringtest.Server
	ctx    context.Context
	client *client.Client
	http   *http.Client
	quorum *call.Quorum[int] // nil on an exclusive ring
}

func shared(replicas int) change.Settings { return change.Settings{Replicas: replicas, Partitions: 64} }
func exclusive() change.Settings {
	return change.Settings{Handoff: ring.Exclusive, Partitions: 64}
}

// withShortLease gives a ring leases that a test can wait out.
func withShortLease(s change.Settings) change.Settings {
	s.LeaseTTL = new(ring.Duration(2 * time.Second))
	return s
}

func newFleet(t testing.TB, settings change.Settings) *fleet {
	f := &fleet{t: t, Server: ringtest.Start(t), ctx: ringtest.Context(t)}
	f.http = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	t.Cleanup(f.http.CloseIdleConnections)
	ringtest.Create(t, f.Admin, name, settings)
	f.client = ringtest.Dial(t, client.Config{Endpoints: []string{f.URL}, Ring: name})
	if settings.Handoff != ring.Exclusive {
		var err error
		f.quorum, err = call.NewQuorum(f.client, call.Replica[int]{
			Get: func(ctx context.Context, ticket guard.Ticket) (int, guard.Stamp, error) {
				r, err := f.send(ctx, ticket, record{})
				return r.Value, r.Stamp, err
			},
			Put: func(ctx context.Context, ticket guard.Ticket, value int, stamp guard.Stamp) error {
				_, err := f.send(ctx, ticket, record{Value: value, Stamp: stamp})
				return err
			},
		})
		require.NoError(t, err)
		t.Cleanup(func() { _ = f.quorum.Close() })
	}
	return f
}

// send asks one node.
func (f *fleet) send(ctx context.Context, ticket guard.Ticket, r record) (record, error) {
	body, _ := json.Marshal(r)
	request, err := ticket.NewRequest(ctx, http.MethodPost, "/kv", bytes.NewReader(body))
	if err != nil {
		return r, err
	}
	reply, err := ticket.Do(f.http, request)
	if err != nil {
		return r, err
	}
	defer reply.Body.Close()
	body, err = io.ReadAll(reply.Body)
	if err != nil {
		return r, err
	}
	if reply.StatusCode != http.StatusOK {
		return r, fmt.Errorf("%s: %s", reply.Status, body)
	}
	err = json.Unmarshal(body, &r)
	return r, err
}

// do reads or writes a key as a caller of this kind of ring does.
func (f *fleet) do(key string, op guard.Op, value int) (result int, err error) {
	switch {
	case f.quorum == nil:
		err = call.Owner(f.ctx, f.client, key, op, func(ctx context.Context, ticket guard.Ticket) error {
			r, err := f.send(ctx, ticket, record{Value: value})
			result = r.Value
			return err
		})
	case op == guard.Read:
		result, _, err = f.quorum.Read(f.ctx, key)
	default:
		_, err = f.quorum.Write(f.ctx, key, value)
	}
	return result, err
}

func (f *fleet) write(key string, value int) {
	_, err := f.do(key, guard.Write, value)
	require.NoError(f.t, err)
}

func (f *fleet) read(key string) int {
	value, err := f.do(key, guard.Read, 0)
	require.NoError(f.t, err)
	return value
}

const keys = 40

// fill writes the keys that requireFilled reads back.
func (f *fleet) fill() {
	f.until("members", func(r *ring.Ring) bool { return r.NumNodes() > 0 })
	for i := range keys {
		f.write(strconv.Itoa(i), i+1)
	}
}

func (f *fleet) requireFilled() {
	for i := range keys {
		require.Equal(f.t, i+1, f.read(strconv.Itoa(i)), "key %d", i)
	}
}

// traffic writes and reads back until stop is called. No request may fail.
func (f *fleet) traffic() (stop func()) {
	var workers sync.WaitGroup
	var over atomic.Bool
	for worker := range 2 {
		workers.Go(func() {
			var last [8]int
			for i := 1; !over.Load() || i <= len(last); i++ {
				key := fmt.Sprint("traffic", worker, i%len(last))
				value, readErr := f.do(key, guard.Read, 0)
				_, writeErr := f.do(key, guard.Write, i)
				if !assert.NoError(f.t, errors.Join(readErr, writeErr)) || !assert.Equal(f.t, last[i%len(last)], value, key) {
					return
				}
				last[i%len(last)] = i
			}
		})
	}
	stop = func() {
		over.Store(true)
		workers.Wait()
	}
	f.t.Cleanup(stop)
	return stop
}

func (f *fleet) until(what string, done func(*ring.Ring) bool) {
	ringtest.Until(f.t, f.client, what, done)
}

func (f *fleet) untilTransfer() {
	f.until("transfer", func(r *ring.Ring) bool { return r.Phase() == ring.Transfer })
}

func (f *fleet) untilDown(ids ...string) {
	for _, id := range ids {
		f.until(id+" to be down", func(r *ring.Ring) bool { n, _ := r.Node(id); return !n.Up })
	}
}

func (f *fleet) run(batch change.Batch) { ringtest.Run(f.t, f.Admin, name, batch) }

// latest waits until the client has the coordinator's epoch, and returns it.
func (f *fleet) latest() *ring.Ring {
	r, err := f.Admin.Ring(f.ctx, name)
	require.NoError(f.t, err)
	require.NoError(f.t, f.client.WaitFor(f.ctx, r.Epoch))
	return f.client.Ring()
}

// proxyTo returns a handler that passes requests on to a server.
func (f *fleet) proxyTo(serverURL string) *httputil.ReverseProxy {
	target, err := url.Parse(serverURL)
	require.NoError(f.t, err)
	return httputil.NewSingleHostReverseProxy(target)
}

// member is a node with its HTTP server.
type member struct {
	*node.Node
	config node.Config
	store  *memory
	server *httptest.Server
	// cutOff keeps its calls from the coordinator.
	cutOff   atomic.Bool
	admitted atomic.Int64
	// duringRequest, if set, runs in each admitted request.
	duringRequest atomic.Pointer[func(*http.Request)]
}

func (m *member) RoundTrip(r *http.Request) (*http.Response, error) {
	if m.cutOff.Load() {
		return nil, errors.New("cut off")
	}
	return http.DefaultTransport.RoundTrip(r)
}

func (m *member) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := node.RequestOf(r)
	m.admitted.Add(1)
	var written record
	body, err := io.ReadAll(r.Body)
	if hook := m.duringRequest.Load(); hook != nil {
		(*hook)(r)
	}
	err = errors.Join(err, json.Unmarshal(body, &written))
	if err == nil && request.Op == guard.Write {
		written.Key = []byte(request.Key)
		written.Hash = request.Hash
		if written.Stamp.IsZero() {
			written.Stamp = request.Stamp()
		}
		body, _ = json.Marshal(written)
		err = request.Commit(r.Context(), body)
	}
	if err != nil {
		guard.WriteError(w, err)
		return
	}
	_ = json.NewEncoder(w).Encode(m.store.get(request.Key))
}

// stallExports keeps every copy from this member from ending.
func (m *member) stallExports() {
	m.store.afterExport.Store(new(func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}))
}

func (m *member) stop() {
	_ = m.Close()
	m.server.Close()
}

// kill stops a member without a word to the coordinator.
func (m *member) kill() {
	m.cutOff.Store(true)
	if m.config.Stateless { // Close would first try to hand over
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = m.Shutdown(ended)
	}
	m.stop()
}

func (f *fleet) config(id string) node.Config {
	return node.Config{
		Endpoints: []string{f.URL}, Ring: name, ID: id, Addr: "127.0.0.1:1", Dir: f.t.TempDir(),
		Store: &memory{records: map[string]record{}}, Logger: slog.New(slog.DiscardHandler),
	}
}

// start runs a node at a new address.
func (f *fleet) start(config node.Config) *member {
	mux := http.NewServeMux()
	m := &member{config: config, server: httptest.NewUnstartedServer(mux)}
	m.store, _ = config.Store.(*memory)
	config.Addr = m.server.Listener.Addr().String()
	config.HTTPClient = &http.Client{Transport: m}
	var err error
	m.Node, err = node.Start(f.ctx, config)
	require.NoError(f.t, err)
	f.t.Cleanup(m.stop)
	mux.Handle("/kv", m.Guard(m))
	mux.Handle(node.PeersPath, m.Peers())
	m.server.Start()
	return m
}

func (f *fleet) startReady(config node.Config) *member {
	m := f.start(config)
	require.NoError(f.t, m.Ready(f.ctx))
	return m
}

// join adds nodes one at a time.
func (f *fleet) join(ids ...string) (members []*member) {
	for _, id := range ids {
		members = append(members, f.startReady(f.config(id)))
	}
	f.latest()
	return members
}
