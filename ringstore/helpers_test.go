package ringstore_test

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/transition"
)

func TestMain(m *testing.M) {
	processtest.SetParallel(4) // the tests mostly wait for etcd
	etcdtest.Main(m)
}

// store adds helpers to a Store, which fail the test on an error. It is closed
// when the test ends, if not before.
type store struct {
	*ringstore.Store
	t     *testing.T
	close func()
}

func open(t *testing.T, config ringstore.Config) *store {
	t.Helper()
	s, err := ringstore.Open(ringtest.Context(t), config)
	require.NoError(t, err)
	opened := &store{Store: s, t: t, close: sync.OnceFunc(s.Close)}
	t.Cleanup(opened.close)
	return opened
}

func configFor(members ...*etcdtest.Member) (config ringstore.Config) {
	for _, m := range members {
		config.Endpoints = append(config.Endpoints, m.URL)
	}
	return config
}

// lead returns once the store is elected. The context ends with the leadership.
func (s *store) lead() (ringstore.Leadership, context.Context) {
	s.t.Helper()
	var leadership ringstore.Leadership
	elected, done := make(chan context.Context), make(chan error, 1)
	go func() {
		done <- s.Lead(s.t.Context(), func(ctx context.Context, won ringstore.Leadership) {
			leadership = won
			elected <- ctx
			<-ctx.Done()
		})
	}()
	select {
	case ctx := <-elected:
		s.t.Cleanup(func() { <-done })
		return leadership, ctx
	case err := <-done:
		require.FailNow(s.t, "not elected", "%v", err)
		return leadership, nil
	}
}

func (s *store) create(name string) {
	s.t.Helper()
	r, err := ring.New(name, "uid-"+name, change.Settings{}.Complete(), time.Now())
	require.NoError(s.t, err)
	require.NoError(s.t, s.Create(s.t.Context(), r, ring.DefaultPace(), change.Entry{Epoch: 1}))
}

// synced returns a ring as etcd has it.
func (s *store) synced(name string) *ringstore.Snapshot {
	s.t.Helper()
	ringtest.Eventually(s.t, "the mirror to catch up", func() bool { return s.Sync(s.t.Context()) == nil })
	return s.Snapshot(name)
}

// nextStep returns a step that gives count nodes a new address of about size bytes.
func nextStep(t *testing.T, snap *ringstore.Snapshot, count, size int) *transition.Step {
	t.Helper()
	draft := snap.Ring.Draft(time.Now())
	for i := range count {
		addr := fmt.Sprint(draft.Epoch, strings.Repeat("a", size))
		draft.Nodes = append(draft.Nodes, ring.Node{ID: fmt.Sprint("n", i), Addr: addr, Weight: 1, State: ring.Active})
	}
	r, err := snap.Ring.Next(draft)
	require.NoError(t, err)
	return &transition.Step{Ring: r, Delta: draft, Entry: change.Entry{Epoch: r.Epoch(), Time: r.Time()}}
}

// advance commits small epochs, and returns the last.
func (s *store) advance(leadership ringstore.Leadership, name string, epochs int) *ring.Ring {
	s.t.Helper()
	for range epochs {
		snap := s.Snapshot(name)
		require.NoError(s.t, s.Commit(s.t.Context(), leadership, snap, nextStep(s.t, snap, 1, 1)))
	}
	return s.Snapshot(name).Ring
}

func countKeys(t *testing.T, etcd *clientv3.Client, prefix string) int64 {
	t.Helper()
	found, err := etcd.Get(ringtest.Context(t), ringstore.DefaultPrefix+prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())
	require.NoError(t, err)
	return found.Count
}

// etcdMetric returns the value of one of a member's metrics that has no labels.
func etcdMetric(t *testing.T, m *etcdtest.Member, name string) float64 {
	t.Helper()
	reply, err := http.Get(m.URL + "/metrics")
	require.NoError(t, err)
	defer reply.Body.Close()
	lines := bufio.NewScanner(reply.Body)
	for lines.Scan() {
		if text, found := strings.CutPrefix(lines.Text(), name+" "); found {
			value, err := strconv.ParseFloat(text, 64)
			require.NoError(t, err)
			return value
		}
	}
	require.FailNow(t, "etcd has no metric "+name)
	return 0
}

// awaitReads returns once a member has served that many more reads. Each round of
// a store's probe and of its compaction makes one, so this waits for such rounds.
func awaitReads(t *testing.T, m *etcdtest.Member, reads float64) {
	t.Helper()
	const metric = "etcd_mvcc_range_total"
	want := etcdMetric(t, m, metric) + reads
	ringtest.Eventually(t, "the store to read etcd", func() bool { return etcdMetric(t, m, metric) >= want })
}

// revokeTimerOf revokes the etcd lease of a key, if the key exists, as an etcd
// leader does that was paused.
func revokeTimerOf(t *testing.T, etcd *clientv3.Client, key string) {
	t.Helper()
	found, err := etcd.Get(t.Context(), ringstore.DefaultPrefix+key)
	require.NoError(t, err)
	for _, kv := range found.Kvs {
		_, err = etcd.Revoke(t.Context(), clientv3.LeaseID(kv.Lease))
		require.NoError(t, err)
	}
}
