//go:build unix

// Package chaos_test runs the examples as real processes under traffic, while it
// changes their ring and kills, pauses and cuts off them and their coordinator.
package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/examples/kv"
	"github.com/ringward/ringward/examples/workload"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

const (
	name = "chaos"

	kvProgram      = "github.com/ringward/ringward/examples/kv/cmd/kv"
	counterProgram = "github.com/ringward/ringward/examples/counter"
)

func TestMain(m *testing.M) {
	processtest.SetParallel(8) // the tests mostly wait for leases to end
	processtest.TakeTurns()
	processtest.Main(m)
}

// fleet is a coordinator and the nodes of one ring, each in a process.
type fleet struct {
	t           testing.TB
	program     string
	coordinator *processtest.Coordinator
	admin       *admin.Client
	client      *client.Client
	dir         string
	nodes       map[string]*member
	// filled is how many keys a storm has stored beforehand.
	filled int
	// links, unless nil, gives each node a way to the coordinator that can be cut.
	links map[string]*etcdtest.Link
}

type member struct {
	*processtest.Process
	addr string
}

func newFleet(t testing.TB, program string, ttl time.Duration, settings change.Settings) *fleet {
	f := &fleet{t: t, program: program, dir: t.TempDir(), coordinator: processtest.Serve(t), nodes: map[string]*member{}}
	f.admin = ringtest.Admin(t, f.coordinator.URL)
	settings.LeaseTTL = new(ring.Duration(ttl))
	ringtest.Create(t, f.admin, name, settings)
	f.client = f.dial(nil)
	return f
}

func (f *fleet) dial(observe func(*ring.Ring)) *client.Client {
	return ringtest.Dial(f.t, client.Config{Endpoints: []string{f.coordinator.URL}, Ring: name, Observe: observe})
}

// laggard returns a client whose fault is that it hears of each epoch half a second late.
func (f *fleet) laggard() *client.Client {
	return f.dial(func(r *ring.Ring) { time.Sleep(time.Until(r.Time().Add(500 * time.Millisecond))) })
}

func (f *fleet) store(c *client.Client) *kv.Client {
	store, err := kv.NewClient(c)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = store.Close() })
	return store
}

// traffic starts a workload on keys of its own. A timeout of zero is the workload's default.
func (f *fleet) traffic(c *client.Client, prefix string, timeout time.Duration) *workload.Workload {
	w := workload.Start(f.t.Context(), f.store(c), workload.Config{Key: skewed(prefix), Workers: 8, Pause: 40 * time.Millisecond, Timeout: timeout})
	f.t.Cleanup(w.Stop)
	return w
}

func (f *fleet) audit(w *workload.Workload) workload.Stats {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), 5*ringtest.Patience)
	defer cancel()
	stats, err := w.Audit(ctx)
	require.NoError(f.t, err)
	f.t.Logf("%d writes to %d keys and %d reads: none lost or stale, and %d requests failed", stats.Writes, stats.Keys, stats.Reads, stats.Failed)
	return stats
}

// awaitWrites waits for some more writes to be acknowledged.
func (f *fleet) awaitWrites(w *workload.Workload) {
	f.t.Helper()
	want := w.Stats().Writes + 20
	require.Eventually(f.t, func() bool { return w.Stats().Writes >= want }, ringtest.Patience, 5*time.Millisecond)
}

// start starts a node that waits to be added, or starts one again at its address.
func (f *fleet) start(id string) change.Member {
	f.t.Helper()
	listen := addrtest.Loopback()
	if m := f.nodes[id]; m != nil {
		listen = m.addr
	}
	server := f.coordinator.URL
	if f.links != nil {
		if f.links[id] == nil {
			f.links[id] = etcdtest.NewLink(f.t, strings.TrimPrefix(server, "http://"))
		}
		server = f.links[id].URL
	}
	p := f.spawn(id, server, listen)
	f.nodes[id] = &member{p, p.Expect(`serving .*addr=(\S+)\n`)[1]}
	return change.Member{ID: id, Fields: change.Fields{Addr: f.nodes[id].addr}}
}

func (f *fleet) spawn(id, server, listen string) *processtest.Process {
	if hasAgent(f.program) {
		return f.spawnAgent(id, server, listen)
	}
	args := []string{"--server", server, "--ring", name, "--id", id, "--listen", listen, "--await-join"}
	if f.program != counterProgram {
		args = append(args, "--dir", f.disk(id))
	}
	program := processtest.Build(f.t, f.program)
	isEven := id[len(id)-1]%2 == 0
	if *otherKV != "" && f.program == kvProgram && isEven {
		program = *otherKV
	}
	return processtest.Spawn(f.t, program, args...)
}

func (f *fleet) disk(id string) string { return filepath.Join(f.dir, id) }

// startNew starts nodes with ids that have not been used.
func (f *fleet) startNew(count int) (members []change.Member) {
	for range count {
		members = append(members, f.start(fmt.Sprintf("n%d", len(f.nodes)+1)))
	}
	return members
}

// run asks for a change until it is done, and returns how often it was aborted.
func (f *fleet) run(batch change.Batch) (aborts int) {
	f.t.Helper()
	ctx := ringtest.Context(f.t)
	for ; ; aborts++ {
		status, err := f.admin.Run(ctx, name, batch)
		if status.State != change.Aborted {
			require.NoError(f.t, err, "%s, waiting on %v", batch.Summary(), status.WaitingOn)
			require.NoError(f.t, f.client.WaitFor(ctx, status.Epoch))
			return aborts
		}
	}
}

func (f *fleet) untilDown(id string) {
	f.t.Helper()
	ringtest.Until(f.t, f.client, id+" to be down", func(r *ring.Ring) bool { return !isUp(r, id) })
}

func (f *fleet) untilUp(id string) {
	f.t.Helper()
	ringtest.Until(f.t, f.client, id+" to be up", func(r *ring.Ring) bool { return isUp(r, id) })
}

func isUp(r *ring.Ring, id string) bool {
	n, _ := r.Node(id)
	return n.Up
}

// skewed chooses among a few hot keys, where a stale read would show, and many
// that are seldom overwritten, where a loss stays to be found.
func skewed(prefix string) func(*rand.Rand) string {
	return func(r *rand.Rand) string { return prefix + workload.Uniform([]int{16, 5000}[r.IntN(2)])(r) }
}
