package ringstore_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

func TestCompactIsRefusedAtStartToAUserWhoMayNot(t *testing.T) {
	t.Parallel()
	m, ctx := etcdtest.Lone(t, "--bcrypt-cost=4"), ringtest.Context(t)
	etcd := m.Client()
	must := func(_ any, err error) {
		t.Helper()
		require.NoError(t, err)
	}
	for _, name := range []string{"root", "ringward"} {
		must(etcd.RoleAdd(ctx, name))
		must(etcd.UserAdd(ctx, name, "secret"))
		must(etcd.UserGrantRole(ctx, name, name))
	}
	prefix := ringstore.DefaultPrefix
	must(etcd.RoleGrantPermission(ctx, "ringward", prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite)))
	must(etcd.AuthEnable(ctx))
	root := m.Client(func(c *clientv3.Config) { c.Username, c.Password = "root", "secret" })
	first, err := root.Put(ctx, "theirs", "1")
	require.NoError(t, err)
	must(root.Put(ctx, "theirs", "2"))

	config := configFor(m)
	config.Username, config.Password = "ringward", "secret"
	config.Compact = true
	plainUser := m.Client(func(c *clientv3.Config) { c.Username, c.Password = "ringward", "secret" })
	if _, err := plainUser.Compact(ctx, first.Header.Revision); err == nil {
		t.Skip("this version of etcd lets any user compact")
	}
	_, err = ringstore.Open(ctx, config)
	require.ErrorContains(t, err, "--etcd-compact needs an etcd user with the role root")
	require.Zero(t, countKeys(t, root, ""))

	must(root.UserGrantRole(ctx, "ringward", "root"))
	open(t, config).create("a")
	must(root.Get(ctx, "theirs", clientv3.WithRev(first.Header.Revision))) // asking compacted nothing
}

// hookedWriter is called at each write, and discards the data.
type hookedWriter func()

func (hook hookedWriter) Write(data []byte) (int, error) {
	hook()
	return len(data), nil
}

func TestCompactsOnlyWhenAskedAndNeverUnderABackup(t *testing.T) {
	ringstore.SetKeepRevisions(t, 20*time.Millisecond)
	m := etcdtest.Lone(t)
	etcd, config := m.Client(), configFor(m)
	compacted := func() bool {
		_, err := etcd.Get(t.Context(), "theirs", clientv3.WithRev(1))
		return errors.Is(err, rpctypes.ErrCompacted)
	}
	s := open(t, config)
	s.create("a")
	snap := s.Snapshot("a")
	require.NoError(t, s.Commit(t.Context(), ringstore.Leadership{}, snap, nextStep(t, snap, 500, 200)))
	const severalRounds = 8
	awaitReads(t, m, severalRounds)
	require.False(t, compacted())

	config.Compact = true
	s = open(t, config)
	ringtest.Eventually(t, "a compaction", compacted)
	require.NoError(t, s.Backup(t.Context(), hookedWriter(func() {
		s.advance(ringstore.Leadership{}, "a", 1)
		awaitReads(t, m, severalRounds)
	})))
}
