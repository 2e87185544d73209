package coordinator_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

// served is a coordinator in a process of its own.
type served struct {
	*processtest.Process
	t   *testing.T
	url string
}

func serveOn(t *testing.T, m *etcdtest.Member) served {
	p := processtest.Spawn(t, processtest.Ringward(t), "serve", "--listen", "127.0.0.1:0", "--etcd", m.URL)
	return served{Process: p, t: t, url: p.Expect(`msg=serving url=(\S+)`)[1]}
}

// run requires an exit status, and returns what was printed.
func (program served) run(status int, args ...string) string {
	program.t.Helper()
	p := processtest.Spawn(program.t, processtest.Ringward(program.t), append(args, "--server", program.url)...)
	require.Equal(program.t, status, p.Wait(), p.Output())
	return p.Output()
}

func (program served) await(path, text string) {
	program.t.Helper()
	ringtest.Eventually(program.t, path+" to have "+text, func() bool {
		reply, err := http.Get(program.url + path)
		require.NoError(program.t, err)
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body)
		return strings.Contains(string(body), text)
	})
}

func TestDamagedRingSaysSoAndHasWaysOut(t *testing.T) {
	t.Parallel()
	const key, saying = ringstore.DefaultPrefix + "live/a/head", "ring a is damaged and has stopped: etcd key /ringward/live/a/head"
	m := etcdtest.Lone(t)
	ctx := t.Context()
	etcd := m.Client()
	program := serveOn(t, m)
	a := ringtest.Admin(t, program.url)
	ringtest.Create(t, a, "a", smallTimed, "n1")
	ringtest.Create(t, a, "b", smallTimed, "n1")
	watcher := ringtest.Dial(t, client.Config{Endpoints: []string{program.url}, Ring: "a"})
	head, err := etcd.Get(ctx, key)
	require.NoError(t, err)
	_, err = etcd.Put(ctx, key, "junk")
	require.NoError(t, err)

	program.Expect(`level=ERROR msg="ring damaged" ring=a`)
	program.await("/metrics", `ringward_ring_damaged{ring="a"} 1`)
	program.await("/metrics", `ringward_ring_damaged{ring="b"} 0`)
	program.await("/v1/rings/a/watch", `"status":503`)
	require.Contains(t, program.run(1, "status", "a"), saying)
	require.Regexp(t, `(?s)b +1 .*a +- +- +- +DAMAGED.*`+saying, program.run(0, "ring", "list"))
	program.await("/v1/backup", saying)
	_, putErr := a.PutRing(ctx, "a", smallTimed)
	_, renewErr := a.Renew(ctx, "a", "n1", admin.Renewal{Lease: "1"})
	for _, err := range []error{putErr, renewErr, a.DeleteRing(ctx, "a", false)} {
		require.Equal(t, http.StatusServiceUnavailable, admin.StatusOf(err))
		require.ErrorContains(t, err, saying)
	}
	ringtest.Run(t, a, "b", ringtest.Join("n2"))

	_, err = etcd.Put(ctx, key, string(head.Kvs[0].Value))
	require.NoError(t, err)
	program.Expect(`msg="ring mended" ring=a`)
	program.await("/metrics", `ringward_ring_damaged{ring="a"} 0`)
	ringtest.Run(t, a, "a", ringtest.Join("n2"))
	ringtest.Until(t, watcher, "the join after the repair", func(r *ring.Ring) bool { return r.NumNodes() == 2 })

	_, err = etcd.Put(ctx, key, "junk")
	require.NoError(t, err)
	program.await("/metrics", `ringward_ring_damaged{ring="a"} 1`)
	program.run(0, "ring", "delete", "a", "--force", "--yes")
	ringtest.Create(t, a, "a", smallTimed, "n1")
}

func TestOtherRingsAreBackedUpBesideADamagedOne(t *testing.T) {
	t.Parallel()
	m, dir := etcdtest.Lone(t), t.TempDir()
	program, file := serveOn(t, m), filepath.Join(dir, "rings.backup")
	for _, name := range []string{"a", "b"} {
		ringtest.Create(t, ringtest.Admin(t, program.url), name, smallTimed, "n1")
	}
	program.run(0, "backup", file)
	require.NoFileExists(t, file+".partial")
	complete, err := os.ReadFile(file)
	require.NoError(t, err)
	_, err = m.Client().Put(t.Context(), ringstore.DefaultPrefix+"live/a/head", "junk")
	require.NoError(t, err)

	const lacking = "lacks ring a, since etcd key /ringward/live/a/head is damaged"
	require.Contains(t, program.run(1, "backup", file), lacking)
	after, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, complete, after, "it has the only good copy of ring a")

	restore := processtest.Spawn(t, processtest.Ringward(t), "restore", file+".partial", "--data-dir", filepath.Join(dir, "data"))
	require.Zero(t, restore.Wait(), restore.Output())
	require.Contains(t, restore.Output(), lacking)
	require.Contains(t, restore.Output(), "restored 1 ring from the partial backup")
}

// The old owner may be cut off and still at work, as after any deletion.
func TestDeletingADamagedExclusiveRingMakesNoSecondOwner(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t)
	ctx := t.Context()
	a := ringtest.Start(t, external(m)).Admin
	newFleet(t, a, "a", ring.Exclusive, time.Minute, "n1")
	_, err := m.Client().Put(ctx, ringstore.DefaultPrefix+"live/a/grant/n1", "junk")
	require.NoError(t, err)
	ringtest.Eventually(t, "the damage", func() bool { _, err := a.Ring(ctx, "a"); return err != nil })
	require.NoError(t, a.DeleteRing(ctx, "a", true))
	ringtest.Create(t, a, "a", change.Settings{Handoff: ring.Exclusive})
	_, err = a.Grant(ctx, "a", "n2", lease.Claim{Storage: "disk-n2"}, 0)
	require.ErrorContains(t, err, "deleted")
}

func TestCoordinatorThatStartsOnAFullEtcdSaysSo(t *testing.T) {
	t.Parallel()
	m := etcdtest.Lone(t, "--quota-backend-bytes=2000000")
	etcd := m.Client()
	first := ringtest.Start(t, external(m))
	ringtest.Create(t, first.Admin, "a", smallTimed, "n1")
	first.Stop()
	ringtest.Eventually(t, "another program to fill etcd", func() bool {
		_, err := etcd.Put(t.Context(), "theirs", strings.Repeat("x", 1<<20))
		return err != nil
	})

	program := serveOn(t, m)
	program.Expect(`level=ERROR msg="the store is full" .*no leader can be elected`)
	program.await("/metrics", "ringward_store_full 1")
	program.await("/readyz", `"leader":false,"store_full":"etcd has reached its storage quota`)
	require.Contains(t, program.run(0, "status", "a"), "FULL: etcd has reached its storage quota")

	_, err := etcd.Delete(t.Context(), "theirs")
	require.NoError(t, err)
	m.Cure(etcd)
	program.await("/metrics", "ringward_store_full 0")
	program.await("/readyz", `"leader":true}`)
	ringtest.Run(t, ringtest.Admin(t, program.url), "a", ringtest.Join("n2"))
}
