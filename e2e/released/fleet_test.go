//go:build unix

package released_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/examples/workload"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ringtest"
)

// kvFleet is the nodes of the example store on the ring kv, each of either version.
type kvFleet struct {
	*site
	nodes map[string]*kvNode
}

type kvNode struct {
	*processtest.Process
	addr string
}

// newKVFleet creates the ring, with leases that outlast an upgrade on a busy machine.
func newKVFleet(s *site, settings string) *kvFleet {
	s.operate("ring create kv --partitions 64 --lease-ttl 30s " + settings)
	return &kvFleet{site: s, nodes: map[string]*kvNode{}}
}

// start starts a node. One that has run before gets its directory and address again.
func (f *kvFleet) start(v version, id string, flags ...string) *kvNode {
	f.t.Helper()
	listen := addrtest.Loopback()
	if before := f.nodes[id]; before != nil {
		listen = before.addr
		addrtest.AwaitClosed(f.t, listen)
	}
	p := f.spawn(f.nodeToken, v.kv, append([]string{"--id", id, "--listen", listen, "--dir", f.path(id)}, flags...)...)
	f.nodes[id] = &kvNode{p, p.Expect(`serving .*addr=(\S+)\n`)[1]}
	return f.nodes[id]
}

// join starts nodes that ask to join by themselves, and waits until they have their ranges.
func (f *kvFleet) join(v version, ids ...string) {
	f.t.Helper()
	for _, id := range ids {
		f.start(v, id)
	}
	for _, id := range ids {
		f.nodes[id].Expect(`INFO ready`)
	}
}

// upgrade stops a node, and starts today's on its directory.
func (f *kvFleet) upgrade(id string) {
	f.t.Helper()
	stop(f.t, f.nodes[id].Process)
	f.join(f.today, id)
}

// caller starts a node that never joins, so that all it does is ask the owners
// as that version's callers do. It returns its address.
func (f *kvFleet) caller(v version, id string) string { return f.start(v, id, "--await-join").addr }

// traffic is audited reads and writes, each through any of these callers.
func (f *kvFleet) traffic(keyPrefix string, callers ...string) *workload.Workload {
	store := gateways{addrs: callers, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}}}
	// A few hot keys show a stale read, and many cold ones keep a loss until the audit.
	key := func(r *rand.Rand) string { return keyPrefix + workload.Uniform([]int{8, 2000}[r.IntN(2)])(r) }
	w := workload.Start(f.t.Context(), store, workload.Config{Key: key, Pause: 20 * time.Millisecond})
	f.t.Cleanup(w.Stop)
	f.awaitWrites(w)
	return w
}

// awaitWrites waits for some more writes to be acknowledged.
func (f *kvFleet) awaitWrites(w *workload.Workload) {
	f.t.Helper()
	want := w.Stats().Writes + 30
	until(f.t, "writes to be acknowledged", func() bool { return w.Stats().Writes >= want })
}

// audit requires that no acknowledged write was lost, and that no read was stale.
func (f *kvFleet) audit(w *workload.Workload) {
	f.t.Helper()
	stats, err := w.Audit(ringtest.Context(f.t))
	require.NoError(f.t, err)
	f.t.Logf("%d writes to %d keys and %d reads: none lost or stale, and %d requests failed", stats.Writes, stats.Keys, stats.Reads, stats.Failed)
}

// disks returns each member's storage id, which changes if the node is rebuilt.
func (f *kvFleet) disks() map[string]string {
	disks := map[string]string{}
	for _, n := range f.ring("kv").Nodes {
		disks[n.ID] = n.Storage
	}
	return disks
}

// gateways is a workload.Store on the /kv/KEY that the example store's nodes serve.
type gateways struct {
	addrs  []string
	client *http.Client
}

func (g gateways) Get(ctx context.Context, key string) ([]byte, bool, error) {
	return g.send(ctx, http.MethodGet, key, nil)
}

func (g gateways) Put(ctx context.Context, key string, value []byte) error {
	_, _, err := g.send(ctx, http.MethodPut, key, value)
	return err
}

func (g gateways) Delete(ctx context.Context, key string) error {
	_, _, err := g.send(ctx, http.MethodDelete, key, nil)
	return err
}

func (g gateways) send(ctx context.Context, method, key string, value []byte) (answer []byte, found bool, err error) {
	addr := g.addrs[rand.N(len(g.addrs))]
	request, err := http.NewRequestWithContext(ctx, method, "http://"+addr+"/kv/"+key, bytes.NewReader(value))
	if err != nil {
		return nil, false, err
	}
	reply, err := g.client.Do(request)
	if err != nil {
		return nil, false, err
	}
	defer reply.Body.Close()
	answer, err = io.ReadAll(reply.Body)
	switch {
	case reply.StatusCode == http.StatusOK:
		return answer, true, err
	case reply.StatusCode == http.StatusNotFound && method == http.MethodGet:
		return nil, false, err
	}
	return nil, false, fmt.Errorf("%s through %s: %s: %s", method, addr, reply.Status, strings.TrimSpace(string(answer)))
}
