package coordinator_test

import (
	"net/http/httptest"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/api"
	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/traffic"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

func TestPastEpochsAndDeletedRingsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	c, store := startWithoutHTTP(t, ringstore.Config{Endpoints: []string{m.URL}}, coordinator.Config{LoadPeriod: 100 * time.Millisecond})
	served := httptest.NewServer(api.New(c, api.Config{}))
	defer served.Close()
	defer served.CloseClientConnections()
	etcd := m.Client()
	a := ringtest.Admin(t, served.URL)
	keys := func() int64 {
		found, err := etcd.Get(t.Context(), ringstore.DefaultPrefix, clientv3.WithPrefix(), clientv3.WithCountOnly())
		require.NoError(t, err)
		return found.Count
	}
	present := func() weak.Pointer[ring.Ring] { return weak.Make(store.Snapshot("a").Ring) }
	requireFreed := func(what string, r weak.Pointer[ring.Ring]) {
		ringtest.Eventually(t, what+" to be freed", func() bool { runtime.GC(); return r.Value() == nil })
	}
	ringtest.Eventually(t, "a leader", c.Leading)
	before := keys()

	f := newFleet(t, a, "a", ring.Shared, time.Minute, "n1")
	first := present()
	watcher := ringtest.Dial(t, client.Config{Endpoints: []string{served.URL}, Ring: "a"})
	f.join("n2")
	f.driveTo(ring.Stable)
	_, err := a.ReportLoad(t.Context(), "a", traffic.LoadReport{Reporter: "n1", Partitions: []traffic.PartitionRate{{Partition: 1, Rate: 1}}})
	require.NoError(t, err)
	_, err = a.Submit(t.Context(), "a", ringtest.Join("absent"), 0)
	require.NoError(t, err)
	requireFreed("the epoch at which a watcher began", first)

	last := present()
	require.NoError(t, a.DeleteRing(t.Context(), "a", true))
	requireFreed("the deleted ring", last)
	require.NoError(t, watcher.Close())
	ringtest.Eventually(t, "its keys and its watcher to go", func() bool { return keys() == before && c.Watchers() == 0 })
}
