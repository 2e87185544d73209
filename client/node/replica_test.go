package node_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringtest"
)

// rowSize is what a row exports as.
const rowSize = 100

// row is a record that is known by its hash alone.
type row struct {
	hash  uint64
	stamp guard.Stamp
	value uint64
}

func (r row) encode(into *[rowSize]byte) []byte {
	binary.BigEndian.PutUint64(into[0:], r.hash)
	binary.BigEndian.PutUint64(into[8:], r.value)
	copy(into[16:], r.stamp[:])
	return into[:]
}

func byHash(r row, hash uint64) int { return cmp.Compare(r.hash, hash) }

// table is a Store that holds a million rows with ease, and finds a span at once.
type table struct {
	// shuffled makes Export write in a new order each time.
	shuffled bool
	// exported counts the rows that Export has read.
	exported atomic.Int64
	// beforeImport, if set, runs as each Import begins.
	beforeImport atomic.Pointer[func(context.Context)]

	mu sync.RWMutex
	// pages are by the hash's top bits, and each is sorted.
	pages [1 << 12][]row
}

func pageOf(hash uint64) uint64 { return hash >> 52 }

func (t *table) get(hash uint64) row {
	if found := t.within(ring.Span{First: hash, Last: hash}); len(found) > 0 {
		return found[0]
	}
	return row{}
}

func (t *table) merge(r row) {
	t.mu.Lock()
	defer t.mu.Unlock()
	page := &t.pages[pageOf(r.hash)]
	i, found := slices.BinarySearchFunc(*page, r.hash, byHash)
	if !found {
		*page = slices.Insert(*page, i, r)
	} else if r.stamp.After((*page)[i].stamp) {
		(*page)[i] = r
	}
}

func (t *table) within(spans ...ring.Span) (rows []row) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, s := range spans {
		for _, page := range t.pages[pageOf(s.First) : pageOf(s.Last)+1] {
			i, _ := slices.BinarySearchFunc(page, s.First, byHash)
			for ; i < len(page) && page[i].hash <= s.Last; i++ {
				rows = append(rows, page[i])
			}
		}
	}
	return rows
}

func (t *table) all() []row { return t.within(ring.Everything) }

func (t *table) Export(_ context.Context, spans ring.Spans, w io.Writer) error {
	rows := t.within(spans...)
	t.exported.Add(int64(len(rows)))
	if t.shuffled {
		rand.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	}
	var buffer [rowSize]byte
	for _, r := range rows {
		if _, err := w.Write(r.encode(&buffer)); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) Import(ctx context.Context, from io.Reader) error {
	if hook := t.beforeImport.Load(); hook != nil {
		(*hook)(ctx)
	}
	buffered := bufio.NewReader(from)
	var data [rowSize]byte
	for {
		_, err := io.ReadFull(buffered, data[:])
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		t.merge(row{binary.BigEndian.Uint64(data[0:]), guard.Stamp(data[16:]), binary.BigEndian.Uint64(data[8:])})
	}
}

func (t *table) Delete(_ context.Context, spans ring.Spans) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range spans {
		for i := pageOf(s.First); i <= pageOf(s.Last); i++ {
			t.pages[i] = slices.DeleteFunc(t.pages[i], func(r row) bool { return s.Contains(r.hash) })
		}
	}
	return nil
}

// digestingTable is a table that makes its own digests.
type digestingTable struct{ *table }

func (t digestingTable) Digest(_ context.Context, spans []ring.Span) ([]node.Digest, error) {
	digests := make([]node.Digest, len(spans))
	var buffer [rowSize]byte
	for i, s := range spans {
		for _, r := range t.within(s) {
			digests[i].Add(r.encode(&buffer))
		}
	}
	return digests, nil
}

// replica is a node on a table. It outlives the node's restarts.
type replica struct {
	*table
	fleet  *fleet
	config node.Config
	node   *node.Node
	server *httptest.Server
	// polls count apart from its other calls to nodes, since they go on for as long as a
	// test takes.
	calls, polls countedTransport
	// failsWrites has its handler fail every write, and released makes its Peers look like
	// that of a node without repair.
	failsWrites, released atomic.Bool
}

// countedTransport counts all bytes of its connections, HTTP included.
type countedTransport struct {
	http.Transport
	sent, received atomic.Int64
}

func (t *countedTransport) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return countedConn{conn, t}, nil
}

func (t *countedTransport) takeCount() int64 { return t.sent.Swap(0) + t.received.Swap(0) }

func (r *replica) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.HasSuffix(request.URL.Path, "/poll") {
		return r.polls.RoundTrip(request)
	}
	return r.calls.RoundTrip(request)
}

type countedConn struct {
	net.Conn
	of *countedTransport
}

func (c countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.of.received.Add(int64(n))
	return n, err
}

func (c countedConn) Write(p []byte) (int, error) {
	c.of.sent.Add(int64(len(p)))
	return c.Conn.Write(p)
}

type storeKind string

const (
	sortedStore    storeKind = "sorted"
	shuffledStore  storeKind = "shuffled"
	digestingStore storeKind = "shuffled with digests"
)

func (f *fleet) newReplica(id string, kind storeKind) *replica {
	r := &replica{table: &table{shuffled: kind != sortedStore}, fleet: f, config: f.config(id)}
	r.config.Store = r.table
	if kind == digestingStore {
		r.config.Store = digestingTable{r.table}
	}
	for _, transport := range []*countedTransport{&r.calls, &r.polls} {
		transport.DialContext = transport.dial
		f.t.Cleanup(transport.CloseIdleConnections)
	}
	r.config.PeerClient = &http.Client{Transport: r}
	return r
}

// replicas starts a, b and c, each with the same rows.
func (f *fleet) replicas(kind storeKind, rows int) (a, b, c *replica) {
	all := []*replica{f.newReplica("a", kind), f.newReplica("b", kind), f.newReplica("c", kind)}
	for _, r := range all {
		r.start()
	}
	f.untilWell()
	current := f.latest()
	for i := range rows {
		for _, r := range all {
			r.merge(row{current.Hash(strconv.Itoa(i)), guard.NewStamp(1, 0, uint64(i)), 1})
		}
	}
	return all[0], all[1], all[2]
}

// start returns once the node is up, and has all its ranges.
func (r *replica) start() {
	r.listen()
	require.NoError(r.fleet.t, r.node.Ready(r.fleet.ctx))
	r.fleet.untilLastWave()
}

func (r *replica) listen() {
	f := r.fleet
	mux := http.NewServeMux()
	r.server = httptest.NewUnstartedServer(mux)
	r.config.Addr = r.server.Listener.Addr().String()
	started, err := node.Start(f.ctx, r.config)
	require.NoError(f.t, err)
	r.node = started
	f.t.Cleanup(r.stop)
	mux.Handle("/kv", r.node.Guard(r))
	peers := r.node.Peers()
	mux.HandleFunc(node.PeersPath, func(w http.ResponseWriter, request *http.Request) {
		if r.released.Load() && strings.Contains(request.URL.Path, "/repair/") {
			http.NotFound(w, request)
			return
		}
		peers.ServeHTTP(w, request)
	})
	r.server.Start()
}

func (r *replica) stop() {
	_ = r.node.Close()
	r.server.Close()
}

// crash leaves the node's directory as a crash does, without the wait for its lease.
func (r *replica) crash() {
	r.stop()
	require.NoError(r.fleet.t, os.Remove(filepath.Join(r.config.Dir, "ringward-missed.json")))
}

func (r *replica) ServeHTTP(w http.ResponseWriter, httpRequest *http.Request) {
	request := node.RequestOf(httpRequest)
	var written record
	err := json.NewDecoder(httpRequest.Body).Decode(&written)
	if err != nil || request.Op == guard.Write && r.failsWrites.Load() {
		http.Error(w, "not stored", http.StatusConflict)
		return
	}
	if request.Op == guard.Write {
		r.merge(row{request.Hash, request.Stamp(), uint64(written.Value)})
	}
	stored := r.get(request.Hash)
	_ = json.NewEncoder(w).Encode(record{Value: int(stored.value), Stamp: stored.stamp})
}

// traffic returns the bytes that have passed between some replicas since the last call.
// Beside a small store it leaves the polls out.
func traffic(replicas ...*replica) (bytes int64) {
	for _, r := range replicas {
		bytes += r.calls.takeCount()
		if polls := r.polls.takeCount(); *rows > defaultRows {
			bytes += polls
		}
	}
	return bytes
}

// overwrite writes that many of the rows that replicas made, through the guard.
func (f *fleet) overwrite(count int) {
	f.latest()
	for i := range count {
		f.write(strconv.Itoa(i), 2)
	}
}

func (f *fleet) degraded() float64 {
	r, err := f.Admin.Ring(f.ctx, name)
	require.NoError(f.t, err)
	return r.Degraded
}

// untilLastWave waits for the end of a join, whose node is ready after the first wave.
func (f *fleet) untilLastWave() {
	ringtest.Eventually(f.t, "every change to end", func() bool {
		open, err := f.Admin.Changes(f.ctx, name, 0)
		return err == nil && len(open) == 0
	})
}

func (f *fleet) untilWell() {
	ringtest.Eventually(f.t, "every replica to be up and caught up", func() bool { return f.degraded() == 0 })
}

func equalReplicas(first *replica, others ...*replica) bool {
	rows := first.all()
	return !slices.ContainsFunc(others, func(r *replica) bool { return !slices.Equal(rows, r.all()) })
}
