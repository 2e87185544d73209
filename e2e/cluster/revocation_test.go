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
	"github.com/ringward/ringward/internal/etcdtest"
	"github.com/ringward/ringward/internal/ringtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

var pauses = flag.Int("pauses", 1, "in how many `rounds` etcd's leader is stopped and continued")

// A leader of etcd that is continued may revoke the leases that ran out on its
// clock, though they were renewed on its successor. It does so in some rounds only.
func TestPausedEtcdLeaderMakesNoSecondOwner(t *testing.T) {
	t.Parallel()
	for round := range *pauses {
		t.Run(fmt.Sprint("round", round+1), func(t *testing.T) {
			t.Parallel()
			etcd := etcdtest.Start(t, 3)
			f := startRivalFleet(t, etcd)
			var leader int
			eventually(t, "a leader of etcd", func() bool {
				leader = (leader + 1) % len(etcd)
				leads, _ := etcd[leader].Leads(t.Context())
				return leads
			})

			const pause = 8 * time.Second // the test's input, and longer than a lease
			etcd[leader].Signal(syscall.SIGSTOP)
			time.Sleep(pause - time.Second)
			f.startRivals()
			time.Sleep(time.Second)
			early := f.cutOff(etcd[(leader+1)%len(etcd)], func() { etcd[leader].Signal(syscall.SIGCONT) })
			t.Logf("etcd revoked %d leases early", early)
		})
	}
}

func TestRevokedLeasesMakeNoSecondOwner(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Lone(t)
	f := startRivalFleet(t, []*etcdtest.Member{etcd})
	f.startRivals()
	client := etcd.Client()
	early := f.cutOff(etcd, func() {
		found, err := client.Get(t.Context(), f.leaseKeys(), clientv3.WithPrefix())
		require.NoError(t, err)
		for _, kv := range found.Kvs {
			_, err := client.Revoke(t.Context(), clientv3.LeaseID(kv.Lease))
			require.NoError(t, err)
		}
	})
	require.Positive(t, early)
}

// rivalFleet is an exclusive ring on which each holder of a lease can be cut off
// from the coordinators, while a rival with the same id waits for that lease.
type rivalFleet struct {
	*cluster
	ids    []string
	owners *owners
	// rivalsOwn counts the partitions that rivals have acquired.
	rivalsOwn atomic.Int64

	cut atomic.Bool
	mu  sync.Mutex
	// renewed is, by id, when a holder sent its last renewal that was answered.
	renewed map[string]time.Time
}

const rivalPartitions = 48

func startRivalFleet(t *testing.T, etcd []*etcdtest.Member) *rivalFleet {
	f := &rivalFleet{
		cluster: startCluster(t, etcd), ids: ringtest.IDs(24),
		owners: &owners{t: t, last: map[int]tenure{}}, renewed: map[string]time.Time{},
	}
	a := ringtest.Admin(t, f.urls(0)...)
	settings := change.Settings{Handoff: ring.Exclusive, Partitions: rivalPartitions, Tuning: change.Tuning{LeaseTTL: duration(leaseTTL)}}
	retry(t, func(ctx context.Context) (wire.Ring, error) { return a.PutRing(ctx, name, settings) })
	for i := range f.ids {
		config := f.config(i)
		config.HTTPClient = &http.Client{Transport: f}
		n, err := node.Start(ringtest.Context(t), config)
		require.NoError(t, err)
		t.Cleanup(func() { _ = n.Close() })
	}
	ringtest.Run(t, a, name, ringtest.Join(f.ids...))
	eventually(t, "every partition to be owned", func() bool { held, _ := f.owners.count(); return held == rivalPartitions })
	return f
}

// config is that of a node which takes no requests, so its address is never dialled.
func (f *rivalFleet) config(i int) node.Config {
	config := node.Config{
		Endpoints: f.urls(i), Ring: name, ID: f.ids[i], Addr: f.ids[i] + ".test:80",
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
	sent := time.Now()
	reply, err := http.DefaultTransport.RoundTrip(r)
	nodePath, _, isRenewal := strings.Cut(r.URL.Path, "/lease/")
	if isRenewal && err == nil && reply.StatusCode == http.StatusOK {
		f.mu.Lock()
		defer f.mu.Unlock()
		if id := path.Base(nodePath); sent.After(f.renewed[id]) {
			f.renewed[id] = sent
		}
	}
	return reply, err
}

func (f *rivalFleet) leaseKeys() string { return f.t.Name() + "/live/" + name + "/lease/" }

// cutOff cuts the holders off, runs the fault, and waits until the rivals own
// everything; owners fails the test if one comes too soon. It returns how many
// leases the witness saw vanish within their ttl of a renewal.
func (f *rivalFleet) cutOff(witness *etcdtest.Member, fault func()) (early int) {
	ctx, stop := context.WithCancel(f.t.Context())
	defer stop()
	events := witness.Client().Watch(ctx, f.leaseKeys(), clientv3.WithPrefix(), clientv3.WithFilterPut(), clientv3.WithCreatedNotify())
	<-events
	f.cut.Store(true)
	var watching sync.WaitGroup
	watching.Go(func() {
		for reply := range events {
			f.mu.Lock()
			for _, event := range reply.Events {
				if time.Since(f.renewed[path.Base(string(event.Kv.Key))]) < leaseTTL {
					early++
				}
			}
			f.mu.Unlock()
		}
	})
	fault()
	eventually(f.t, "the rivals to own every partition", func() bool { return f.rivalsOwn.Load() == rivalPartitions })
	stop()
	watching.Wait()
	return early
}
