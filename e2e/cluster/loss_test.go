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
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

var losses = flag.Int("losses", 0, "how often to lose each kind of coordinator and etcd member; by default, one coordinator is paused once")

// probe asks one node for a key without pause.
type probe struct {
	mu       sync.Mutex
	fence    guard.Fence
	answered time.Time
	// Since the last reset: the longest wait for an answer, and whether the fence changed.
	gap    time.Duration
	lapsed bool
}

func startProbe(t *testing.T, c *client.Client, id string) *probe {
	key := 0
	for owner, _ := c.Owner("0"); owner.ID != id; owner, _ = c.Owner(strconv.Itoa(key)) {
		key++
	}
	p, http := &probe{answered: time.Now()}, lineartest.KeepAlive(t)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for pace := time.Tick(20 * time.Millisecond); t.Context().Err() == nil; <-pace {
			r := c.Ring()
			owner, _ := r.Owner(strconv.Itoa(key))
			if n, err := lineartest.Count(t.Context(), http, guard.NewTicket(r, owner, strconv.Itoa(key), guard.Write)); err == nil {
				p.mu.Lock()
				p.gap, p.lapsed = max(p.gap, time.Since(p.answered)), p.lapsed || n.Fence != p.fence
				p.answered, p.fence = time.Now(), n.Fence
				p.mu.Unlock()
			}
		}
	})
	return p
}

// reset waits for an answer, and returns what the probe has seen since the last reset.
func (p *probe) reset(t *testing.T) (gap time.Duration, lapsed bool) {
	now := time.Now()
	eventually(t, "the node to serve", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		if gap, lapsed = p.gap, p.lapsed; p.answered.Before(now) {
			return false
		}
		p.gap, p.lapsed = 0, false
		return true
	})
	return gap, lapsed
}

// etcdLeader returns the index of the member that leads, once all of them answer.
func etcdLeader(t *testing.T, etcd []*etcdtest.Member) (index int) {
	eventually(t, "etcd to have a leader", func() bool {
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
type loss struct{ of, role, how string }

func TestLosingOneOfThreeCostsNoLease(t *testing.T) {
	t.Parallel()
	if *losses == 0 {
		t.Run("coordinator follower paused", loss{"coordinator", "follower", "paused"}.measure)
	}
	for _, of := range []string{"coordinator", "etcd"} {
		for _, role := range []string{"leader", "follower"} {
			for _, how := range []string{"killed", "paused"} {
				for range *losses {
					t.Run(of+" "+role+" "+how, loss{of, role, how}.measure)
				}
			}
		}
	}
}

// measure starts a node on each coordinator, with the default lease_ttl, and logs
// how long keys go unserved after the loss. What is lost stays away.
func (l loss) measure(t *testing.T) {
	etcd := etcdtest.Start(t, 3)
	c := startCluster(t, etcd).counters(change.Tuning{})
	c.join(c.start("n1", c.urls(0)...), c.start("n2", c.urls(1)...), c.start("n3", c.urls(2)...))
	watcher := ringtest.Dial(t, client.Config{Endpoints: c.urls(0), Ring: name})
	var probes []*probe
	for _, id := range ringtest.IDs(3) {
		p := startProbe(t, watcher, id)
		p.reset(t)
		probes = append(probes, p)
	}
	past := slices.Index([]string{"leader", "follower"}, l.role)
	victim := c.coordinators[(c.leader()+past)%3].Process
	if l.of == "etcd" {
		victim = etcd[(etcdLeader(t, etcd)+past)%3].Process
	}

	// These times are the test's input: the loss comes at any point between two
	// renewals, and is watched for longer than a lease can outlast it.
	ttl := time.Duration(watcher.Ring().Settings().LeaseTTL)
	time.Sleep(ttl/4 + rand.N(ttl/4))
	victim.Signal(map[string]syscall.Signal{"killed": syscall.SIGKILL, "paused": syscall.SIGSTOP}[l.how])
	time.Sleep(ttl + time.Second)
	longest, lapses := time.Duration(0), 0
	for _, p := range probes {
		gap, lapsed := p.reset(t)
		if longest = max(longest, gap); lapsed {
			lapses++
		}
	}
	t.Logf("%s %s %s: %d of 3 nodes lost their lease, and the longest wait for an answer was %.2f s", l.of, l.role, l.how, lapses, longest.Seconds())
	require.Zero(t, lapses)
}
