package cluster

import (
	"context"
	"errors"
	"flag"
	"net/http"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/e2e/lineartest"
	"github.com/ringward/ringward/examples/workload"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// owners is who holds each partition, as the nodes' own callbacks say.
type owners struct {
	t    *testing.T
	mu   sync.Mutex
	last map[int]tenure
	// regains counts the partitions that a node took up again under another lease.
	regains int
}

func newOwners(t *testing.T) *owners { return &owners{t: t, last: map[int]tenure{}} }

// tenure is one node's ownership of a partition, under one fence.
type tenure struct {
	node  string
	fence guard.Fence
	held  bool
}

// follow requires that a partition is released before it is acquired again, and
// that its fence then rises.
func (o *owners) follow(config *node.Config) {
	id := config.ID
	config.Acquire = func(_ context.Context, owned []node.Ownership) error {
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, is := range owned {
			was := o.last[is.Partition]
			assert.False(o.t, was.held, "two owners: %s takes partition %d from %s", id, is.Partition, was.node)
			assert.Positive(o.t, is.Fence.Compare(was.fence), "the fence of partition %d: %v, then %v", is.Partition, was.fence, is.Fence)
			if was.node == id {
				o.regains++
			}
			o.last[is.Partition] = tenure{node: id, fence: is.Fence, held: true}
		}
		return nil
	}
	config.Release = func(lost []node.Ownership) {
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, was := range lost {
			o.last[was.Partition] = tenure{node: id, fence: was.Fence}
		}
	}
}

// held returns how many partitions have an owner.
func (o *owners) held() (held int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, is := range o.last {
		if is.held {
			held++
		}
	}
	return held
}

func (o *owners) regained() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.regains
}

// exclusiveFleet is the example store on an exclusive ring, under traffic on a few
// hot keys and on many that are seldom overwritten, where a loss stays to be found.
type exclusiveFleet struct {
	*fleet
	owners *owners
	hot    lineartest.Registers
	cold   *workload.Workload
}

func startExclusiveFleet(c *cluster) *exclusiveFleet {
	t := c.t
	f := &exclusiveFleet{owners: newOwners(t)}
	f.fleet = newFleet(t, c.urls, change.Settings{Handoff: ring.Exclusive}, f.owners.follow)
	f.hot = lineartest.StartRegisters(t, f.kv)
	// The timeout frees a worker whose key has no owner, yet lets a slow write succeed.
	f.cold = workload.Start(t.Context(), f.kv, workload.Config{Pause: 50 * time.Millisecond, Timeout: leaseTTL})
	t.Cleanup(f.cold.Stop)
	f.served()
	return f
}

// served waits until every partition has an owner, and more writes are acknowledged.
func (f *exclusiveFleet) served() {
	ringtest.Eventually(f.t, "every partition to be owned", func() bool { return f.owners.held() == f.client.Ring().Settings().Partitions })
	want := f.cold.Stats().Writes + 10
	ringtest.Eventually(f.t, "writes", func() bool { return f.cold.Stats().Writes >= want })
}

func (f *exclusiveFleet) audit(aborts int) {
	f.served()
	f.hot.Check()
	stats, err := f.cold.Audit(ringtest.Context(f.t))
	require.NoError(f.t, err)
	f.t.Logf("%d writes to %d keys: none lost, and %d requests failed", stats.Writes, stats.Keys, stats.Failed)
	f.auditEpochs(aborts)
}

func TestLeaderFailsInEachPhaseOfAnExclusiveRing(t *testing.T) {
	t.Parallel()
	eachFault(t, func(c *cluster, strike fault) {
		f := startExclusiveFleet(c)
		c.strikeEachPhase(f.fleet, strike)
		assert.Zero(c.t, f.owners.regained(), "losing one coordinator cost a node its lease")
		f.audit(0)
	})
}

var outagePhase = flag.String("outage-phase", string(ring.Cutover), "the `phase` in which an exclusive ring loses etcd")

func TestEtcdFailsUnderAnExclusiveRing(t *testing.T) {
	t.Parallel()
	etcd := startEtcd(t)
	c := startCluster(t, etcd)
	f := startExclusiveFleet(c)
	status, _ := f.joinUntil(ring.Phase(*outagePhase))

	etcd[0].Signal(syscall.SIGSTOP)
	etcd[1].Kill()
	lost := time.Now()
	for _, k := range c.coordinators {
		k.awaitReady(t, http.StatusServiceUnavailable)
	}
	f.letReportsThrough()
	ringtest.Eventually(t, "every owner to stop", func() bool { return f.owners.held() == 0 })
	t.Logf("the last owner stopped %.1f s after the quorum was lost", time.Since(lost).Seconds())
	time.Sleep(time.Until(lost.Add(*outage))) // the outage is the fault
	r := f.client.Ring()
	var asking sync.WaitGroup // a node that has yet to hear of the epoch holds each request for a while
	for key := range keys {
		for _, owner := range r.Route(strconv.Itoa(key)).Write() {
			ticket := guard.NewTicket(r, owner, strconv.Itoa(key), guard.Read)
			asking.Go(func() { assert.True(t, f.refuses(ticket), "%s serves without a lease", owner.ID) })
		}
	}
	asking.Wait()

	etcd[0].Signal(syscall.SIGCONT)
	etcd[1].Restart()
	back := time.Now()
	f.served()
	t.Logf("every key was served %.1f s after etcd's members came back", time.Since(back).Seconds())
	require.Positive(t, f.owners.regained())

	// Until cutover, the end of the incoming node's lease may undo its wave.
	status = retry(t, func(ctx context.Context) (change.Status, error) { return f.admin.Await(ctx, name, status) })
	c.requireAtLeast(status.Epoch)
	if ring.Phase(*outagePhase) != ring.Cutover {
		f.audit(1)
	} else {
		f.audit(0)
	}
}

func (f *exclusiveFleet) refuses(ticket guard.Ticket) bool {
	request, err := ticket.NewRequest(f.t.Context(), http.MethodGet, "/replica", nil)
	if !assert.NoError(f.t, err) {
		return false
	}
	reply, err := ticket.Do(nil, request)
	if err == nil {
		_ = reply.Body.Close()
	}
	_, refused := errors.AsType[*guard.Refusal](err)
	return refused
}
