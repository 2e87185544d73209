package ringstore_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ringstore"
	"github.com/ringward/ringward/ringtest"
)

func TestCompactIsRefusedAtStartToAUserWhoMayNot(t *testing.T) {
	t.Parallel()
	m, ctx := etcdtest.Lone(t, "--bcrypt-cost=4"), ringtest.Context(t)
	etcd := m.Client()
	must := func(_ any, err error) { t.Helper(); require.NoError(t, err) }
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

	config := on(m)
	config.Username, config.Password, config.Compact = "ringward", "secret", true
	if _, err := m.Client(func(c *clientv3.Config) { c.Username, c.Password = "ringward", "secret" }).Compact(ctx, first.Header.Revision); err == nil {
		t.Skip("this version of etcd lets any user compact")
	}
	_, err = ringstore.Open(ctx, config)
	require.ErrorContains(t, err, "--etcd-compact needs an etcd user with the role root")
	require.Zero(t, count(t, root, ""))

	must(root.UserGrantRole(ctx, "ringward", "root"))
	open(t, config).create("a")
	must(root.Get(ctx, "theirs", clientv3.WithRev(first.Header.Revision))) // asking compacted nothing
}
