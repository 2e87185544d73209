package cluster

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

var pauses = flag.Int("pauses", 1, "in how many `rounds` etcd's leader is stopped and continued")

// A leader of etcd that is continued may revoke the leases that ran out on its
// clock, though they were renewed on its successor. It does so in some rounds only.
func TestPausedEtcdLeaderMakesNoSecondOwner(t *testing.T) {
	t.Parallel()
	for round := range *pauses {
		t.Run(fmt.Sprint("round", round+1), func(t *testing.T) {
			if *pauses > 1 { // a lone round is the package's longest test, and should not queue again
				t.Parallel()
			}
			etcd := startEtcd(t)
			f := startRivalFleet(t, etcd)
			leader := etcdLeader(t, etcd)
			f.watchRevocations(etcd[(leader+1)%len(etcd)])

			// The pause is the fault, and outlasts a lease. The rivals start in its
			// last second, so that they are asking when the leader goes on.
			etcd[leader].Signal(syscall.SIGSTOP)
			time.Sleep(rivalTTL)
			f.startRivals()
			time.Sleep(time.Second)
			etcd[leader].Signal(syscall.SIGCONT)

			// etcd revokes 16 leases at a time, and the first 16 may wait 7 s in vain.
			// A round in which it revokes none must pass as well.
			select {
			case <-f.revoked:
			case <-time.After(9 * time.Second):
			}
			f.cut.Store(true)
			f.awaitRivals()
			t.Logf("etcd revoked %d leases early", f.early.Load())
		})
	}
}

func TestRevokedLeasesMakeNoSecondOwner(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Lone(t)
	f := startRivalFleet(t, []*etcdtest.Member{etcd})
	f.startRivals()
	f.watchRevocations(etcd)
	client := etcd.Client()
	found, err := client.Get(t.Context(), f.leaseKeys(), clientv3.WithPrefix())
	require.NoError(t, err)
	f.cut.Store(true)
	var revoking sync.WaitGroup
	for _, kv := range found.Kvs {
		// One that has just run out is not found. The count below shows that others were.
		revoking.Go(func() { _, _ = client.Revoke(t.Context(), clientv3.LeaseID(kv.Lease)) })
	}
	revoking.Wait()
	f.awaitRivals()
	ringtest.Eventually(t, "the watch to show an early revocation", func() bool { return f.early.Load() > 0 })
}

// rivalFleet is an exclusive ring on which each holder of a lease can be cut off
// from the coordinators, while a rival with the same id waits for that lease.
type rivalFleet struct {
	*cluster
	ids    []string
	owners *owners
	// rivalsOwn counts the partitions that rivals have acquired.
	rivalsOwn atomic.Int64
	// early counts the leases that etcd revoked within their ttl of a renewal, and
	// revoked is closed at the first.
	early   atomic.Int64
	revoked chan struct{}

	cut atomic.Bool
	mu  sync.Mutex
	// renewed is, by id, when a holder sent its last renewal that was answered.
	// A release clears it.
	renewed map[string]time.Time
}

const (
	rivalPartitions = 48
	// rivalTTL lets holders outlast an election in etcd.
	rivalTTL = 7 * time.Second
)

func startRivalFleet(t *testing.T, etcd []*etcdtest.Member) *rivalFleet {
	f := &rivalFleet{
		cluster: &cluster{t: t}, ids: ringtest.IDs(24), revoked: make(chan struct{}),
		owners: newOwners(t), renewed: map[string]time.Time{},
	}
	var members []string
	for _, m := range etcd {
		m.Expect("ready to serve client requests")
		members = append(members, m.URL)
	}
	for range 2 {
		f.addCoordinator(members...)
	}
	a := ringtest.Admin(t, f.urls(0)...)
	settings := change.Settings{Handoff: ring.Exclusive, Partitions: rivalPartitions, Tuning: change.Tuning{LeaseTTL: duration(rivalTTL)}}
	retry(t, func(ctx context.Context) (wire.Ring, error) { return a.PutRing(ctx, name, settings) })
	for i := range f.ids {
		config := f.config(i)
		config.HTTPClient = &http.Client{Transport: f}
		n, err := node.Start(ringtest.Context(t), config)
		require.NoError(t, err)
		t.Cleanup(func() { _ = n.Close() })
	}
	retry(t, func(ctx context.Context) (change.Status, error) {
		return a.Submit(ctx, name, ringtest.Join(f.ids...), 0)
	})
	ringtest.Eventually(t, "every partition to be owned", func() bool { return f.owners.held() == rivalPartitions })
	return f
}

// config is that of a node which takes no requests, so its address is never dialled.
func (f *rivalFleet) config(i int) node.Config {
	config := node.Config{
		Endpoints: f.urls(i), NoDiscovery: true, Ring: name, ID: f.ids[i], Addr: f.ids[i] + ".test:80",
		Stateless: true, AwaitJoin: true, Logger: slog.New(slog.DiscardHandler),
	}
	f.owners.follow(&config)
	return config
}

func (f *rivalFleet) startRivals() {
	var running sync.WaitGroup
	f.t.Cleanup(running.Wait)
	for i := range f.ids {
		config := f.config(i)
		acquire, release := config.Acquire, config.Release
		config.Acquire = func(ctx context.Context, owned []node.Ownership) error {
			defer f.rivalsOwn.Add(int64(len(owned)))
			return acquire(ctx, owned)
		}
		config.Release = func(lost []node.Ownership) {
			f.rivalsOwn.Add(-int64(len(lost)))
			release(lost)
		}
		running.Go(func() {
			n, err := node.Start(f.t.Context(), config)
			if err != nil {
				assert.Error(f.t, f.t.Context().Err(), "the rival did not start: %v", err)
				return
			}
			<-f.t.Context().Done()
			_ = n.Close()
		})
	}
}

// RoundTrip carries the holders' calls until they are cut off.
func (f *rivalFleet) RoundTrip(r *http.Request) (*http.Response, error) {
	if f.cut.Load() {
		return nil, errors.New("cut off")
	}
	nodePath, _, aboutLease := strings.Cut(r.URL.Path, "/lease/")
	id := path.Base(nodePath)
	sent := time.Now()
	if aboutLease && r.Method == http.MethodDelete {
		f.noteRenewal(id, time.Time{})
	}
	reply, err := http.DefaultTransport.RoundTrip(r)
	if aboutLease && r.Method == http.MethodPut && err == nil && reply.StatusCode == http.StatusOK {
		f.noteRenewal(id, sent)
	}
	return reply, err
}

func (f *rivalFleet) noteRenewal(id string, sent time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.renewed[id] = sent
}

func (f *rivalFleet) renewedWithinTTL(id string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.renewed[id]) < rivalTTL
}

func (f *rivalFleet) leaseKeys() string { return f.t.Name() + "/live/" + name + "/lease/" }

// watchRevocations counts the early ones, and cuts the holders off at the first,
// before they can hear of it.
func (f *rivalFleet) watchRevocations(witness *etcdtest.Member) {
	events := witness.Client().Watch(f.t.Context(), f.leaseKeys(), clientv3.WithPrefix(), clientv3.WithFilterPut(), clientv3.WithCreatedNotify())
	<-events
	var watching sync.WaitGroup
	f.t.Cleanup(watching.Wait)
	watching.Go(func() {
		for reply := range events {
			for _, event := range reply.Events {
				if !f.renewedWithinTTL(path.Base(string(event.Kv.Key))) {
					continue
				}
				isFirst := f.early.Add(1) == 1
				if isFirst {
					f.cut.Store(true)
					close(f.revoked)
				}
			}
		}
	})
}

// awaitRivals waits until they own everything. owners fails the test if one comes too soon.
func (f *rivalFleet) awaitRivals() {
	ringtest.Eventually(f.t, "the rivals to own every partition", func() bool { return f.rivalsOwn.Load() == rivalPartitions })
}
