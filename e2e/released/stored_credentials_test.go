//go:build unix

package released_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/etcdtest"
)

func TestTheReleaseIgnoresStoredCredentialsOnASharedEtcd(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Lone(t, "--unsafe-no-fsync")
	oldSite, newSite := newSite(t), newSite(t)
	oldSite.store = []string{"--etcd", etcd.URL}
	newSite.store = oldSite.store
	oldSite.requireCredentials()
	oldSite.serve(oldSite.released)
	newSite.serve(newSite.today)

	newSite.operatorToken = strings.TrimSpace(newSite.run(newSite.today, "credential", "create", "stored", "--role", "operator", "--stored"))
	oldSite.operate("ring create while-watching")
	oldSite.serve(oldSite.released)
	oldSite.operate("ring create after-reading")
	_, stderr, _ := oldSite.try(oldSite.released, newSite.operatorToken, "ring", "list")
	require.Contains(t, stderr, "unknown or revoked")

	// Released programs use a stored token like any other, and can still take a backup.
	require.Contains(t, newSite.run(newSite.released, "ring", "list"), "after-reading")
	newSite.run(newSite.released, "backup", "rings.backup")
	_, stderr, err := newSite.try(newSite.released, "", "restore", "rings.backup", "--data-dir", newSite.path("restored"))
	require.Error(t, err, "it would make an open coordinator of a closed one")
	require.Contains(t, stderr, `"credentials"`)
}
