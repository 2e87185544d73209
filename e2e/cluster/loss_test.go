package cluster

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/e2e/lineartest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

var losses = flag.Int("losses", 0, "how often to lose each kind of coordinator and etcd member; by default, one coordinator is paused once")

// probe asks one node for a key without pause.
type probe struct {
	mu    sync.Mutex
	fence guard.Fence
	// asked and answered are the times of the last request that succeeded.
	asked, answered time.Time
	seen            disruption
}

// disruption is what a probe has seen since it was last reset.
type disruption struct {
	longestGap time.Duration
	// lostLease says that the fence changed, as it does under a new lease.
	lostLease bool
}

func keyOwnedBy(c *client.Client, id string) string {
	for n := 0; ; n++ {
		key := strconv.Itoa(n)
		if owner, _ := c.Owner(key); owner.ID == id {
			return key
		}
	}
}

func startProbe(t *testing.T, c *client.Client, id string) *probe {
	key := keyOwnedBy(c, id)
	p := &probe{answered: time.Now()}
	httpClient := lineartest.KeepAlive(t)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		pace := time.Tick(20 * time.Millisecond)
		for t.Context().Err() == nil {
			r := c.Ring()
			owner, _ := r.Owner(key)
			asked := time.Now()
			n, err := lineartest.Count(t.Context(), httpClient, guard.NewTicket(r, owner, key, guard.Write))
			if err == nil {
				p.noteAnswer(asked, n.Fence)
			}
			<-pace
		}
	})
	return p
}

func (p *probe) noteAnswer(asked time.Time, fence guard.Fence) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seen.longestGap = max(p.seen.longestGap, time.Since(p.answered))
	p.seen.lostLease = p.seen.lostLease || fence != p.fence
	p.asked = asked
	p.answered = time.Now()
	p.fence = fence
}

// resetOnceServed waits until the node answers a request that was sent after an
// instant, and returns what the probe has seen since the last reset.
func (p *probe) resetOnceServed(t *testing.T, after time.Time) (seen disruption) {
	ringtest.Eventually(t, "the node to serve", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.asked.Before(after) {
			return false
		}
		seen = p.seen
		p.seen = disruption{}
		return true
	})
	return seen
}

// etcdLeader returns the index of the member that leads, once all of them answer.
func etcdLeader(t *testing.T, etcd []*etcdtest.Member) (index int) {
	ringtest.Eventually(t, "etcd to have a leader", func() bool {
		var leads []bool
		for _, m := range etcd {
			leads = append(leads, retry(t, m.Leads))
		}
		index = slices.Index(leads, true)
		return index >= 0
	})
	return index
}

// A loss is of the leader or a follower, among the coordinators or etcd's members.
type loss struct {
	of, role, how string
	// tuning is empty for the default lease_ttl.
	tuning change.Tuning
}

func TestLosingOneOfThreeCostsNoLease(t *testing.T) {
	t.Parallel()
	if *losses == 0 {
		// The longer lease outlasts the stalls of a machine that runs other tests too.
		tuning := change.Tuning{LeaseTTL: duration(10 * time.Second)}
		t.Run("coordinator follower paused", loss{of: "coordinator", role: "follower", how: "paused", tuning: tuning}.measure)
	}
	for _, of := range []string{"coordinator", "etcd"} {
		for _, role := range []string{"leader", "follower"} {
			for _, how := range []string{"killed", "paused"} {
				for range *losses {
					t.Run(of+" "+role+" "+how, loss{of: of, role: role, how: how}.measure)
				}
			}
		}
	}
}

func (l loss) victim(c *cluster, etcd []*etcdtest.Member) *processtest.Process {
	afterLeader := 0
	if l.role == "follower" {
		afterLeader = 1
	}
	if l.of == "etcd" {
		return etcd[(etcdLeader(c.t, etcd)+afterLeader)%3].Process
	}
	return c.coordinators[(c.leader()+afterLeader)%3].Process
}

// measure starts a node on each coordinator, and logs how long keys go unserved
// after the loss. What is lost stays away.
func (l loss) measure(t *testing.T) {
	etcd := startEtcd(t)
	c := startCluster(t, etcd).counters(l.tuning)
	c.join(c.start("n1", c.urls(0)...), c.start("n2", c.urls(1)...), c.start("n3", c.urls(2)...))
	watcher := ringtest.Dial(t, client.Config{Endpoints: c.urls(0), Ring: name})
	var probes []*probe
	for _, id := range ringtest.IDs(3) {
		probes = append(probes, startProbe(t, watcher, id))
	}
	victim := l.victim(c.cluster, etcd)

	// The loss comes at any point between two renewals.
	ttl := time.Duration(watcher.Ring().Settings().LeaseTTL)
	lossAt := time.Now().Add(ttl/4 + rand.N(ttl/4))
	for _, p := range probes {
		p.resetOnceServed(t, lossAt)
	}
	victim.Signal(map[string]syscall.Signal{"killed": syscall.SIGKILL, "paused": syscall.SIGSTOP}[l.how])

	// A node that serves after this under its old fence has renewed its lease since the loss.
	unrenewedLeasesEnded := time.Now().Add(ttl + time.Second)
	var longestGap time.Duration
	lostLeases := 0
	for _, p := range probes {
		seen := p.resetOnceServed(t, unrenewedLeasesEnded)
		longestGap = max(longestGap, seen.longestGap)
		if seen.lostLease {
			lostLeases++
		}
	}
	t.Logf("%s %s %s: %d of 3 nodes lost their lease, and the longest wait for an answer was %.2f s", l.of, l.role, l.how, lostLeases, longestGap.Seconds())
	require.Zero(t, lostLeases)
}
