package cluster

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/lineartest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// counters is the counter example on an exclusive ring, each node in a process.
type counters struct {
	*cluster
	admin *admin.Client
}

func (c *cluster) counters(tuning change.Tuning) counters {
	a := ringtest.Admin(c.t, c.urls(0)...)
	retry(c.t, func(ctx context.Context) (wire.Ring, error) {
		return a.PutRing(ctx, name, change.Settings{Handoff: ring.Exclusive, Partitions: 64, Tuning: tuning})
	})
	return counters{c, a}
}

// start starts a node that knows only these coordinators, and waits to be added.
func (c counters) start(id string, urls ...string) change.Member {
	p := processtest.Spawn(c.t, processtest.Build(c.t, "github.com/ringward/ringward/examples/counter"),
		"--server", strings.Join(urls, ","), "--ring", name, "--id", id, "--await-join", "--no-discovery")
	return change.Member{ID: id, Fields: change.Fields{Addr: p.Expect(`serving .*addr=(\S+)\n`)[1]}}
}

func (c counters) join(members ...change.Member) {
	ringtest.Run(c.t, c.admin, name, change.Batch{Join: members})
}

// The node runs all along and callers reach it, but it knows no coordinator besides
// the leader that fails. The next leader evicts it, and only its own clock tells it to stop.
func TestAnOwnerThatIsStrandedWithTheLeaderStopsInTime(t *testing.T) {
	t.Parallel()
	c := startCluster(t, startEtcd(t)).counters(change.Tuning{LeaseTTL: duration(leaseTTL), EvictAfter: duration(leaseTTL / 2)})
	leader := c.leader()
	stranded, others := c.urls(leader)[0], c.urls(leader)[1:]
	c.join(c.start("stranded", stranded), c.start("n1", c.urls(0)...), c.start("n2", c.urls(1)...), c.start("n3", c.urls(2)...))
	config := client.Config{Endpoints: others, NoDiscovery: true, Ring: name}
	traffic := lineartest.StartCounters(t, config)
	watcher := ringtest.Dial(t, config)
	traffic.Served()

	undo := faults["cut off"](t, c.coordinators[leader])
	ringtest.Until(t, watcher, "the eviction", func(r *ring.Ring) bool { return r.NumNodes() == 3 && r.Phase() == ring.Stable })
	for range 4 {
		traffic.Served()
	}
	undo()
	traffic.Served()
	traffic.Check()
	require.Zero(t, watcher.Ring().Share("stranded"))
}
