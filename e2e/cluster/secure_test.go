package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/ringtest"
)

func TestEtcdWithTLSAndUsers(t *testing.T) {
	t.Parallel()
	ctx := t.Context() // with no deadline, since the test may have to wait for a build
	dir := t.TempDir()
	addr := addrtest.Free(t)
	metrics := "http://" + addrtest.Free(t)
	pair, err := transport.SelfCert(zap.NewNop(), dir, []string{addr}, 1, x509.ExtKeyUsageClientAuth)
	require.NoError(t, err)
	url := "https://" + addr
	m := etcdtest.Lone(t, "--listen-client-urls", url, "--cert-file", pair.CertFile, "--key-file", pair.KeyFile,
		"--client-cert-auth", "--trusted-ca-file", pair.CertFile, "--listen-metrics-urls", metrics,
		"--bcrypt-cost", "4") // under the race detector, a login at the default cost takes seconds

	own, err := tls.LoadX509KeyPair(pair.CertFile, pair.KeyFile)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(own.Leaf)
	root := m.Client(func(c *clientv3.Config) {
		c.Endpoints = []string{url}
		c.TLS = &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{own}}
	})
	enableUsers(t, root)
	right, wrong := filepath.Join(dir, "right"), filepath.Join(dir, "wrong")
	require.NoError(t, errors.Join(os.WriteFile(right, []byte("open sesame\n"), 0o600), os.WriteFile(wrong, []byte("barley"), 0o600)))
	trust := []string{"--etcd-ca-file", pair.CertFile}
	identity := []string{"--etcd-cert", pair.CertFile, "--etcd-key", pair.KeyFile}
	user := []string{"--etcd", url, "--etcd-user", "ringward", "--etcd-password-file"}
	flags := slices.Concat(trust, identity, user, []string{right})

	refused := map[string]*processtest.Process{}
	for saying, flags := range map[string][]string{
		"unknown authority":     slices.Concat(identity, user, []string{right}),
		"cannot use etcd":       slices.Concat(trust, []string{"--etcd", url}),
		"authentication failed": slices.Concat(trust, identity, user, []string{wrong}),
		"under the prefix":      slices.Concat(flags, []string{"--etcd-prefix", "/other"}),
	} {
		refused[saying] = processtest.Spawn(t, processtest.Ringward(t), slices.Concat([]string{"serve", "--listen", addrtest.Loopback()}, flags)...)
	}

	server := processtest.Serve(t, flags...)
	a := ringtest.Admin(t, server.URL)
	ringtest.Create(t, a, "timed", ringtest.Timed(0), "n1", "n2")
	ringtest.Create(t, a, "leased", change.Settings{Tuning: change.Tuning{LeaseTTL: duration(5 * ringtest.Patience)}})
	held, err := a.Grant(ctx, "leased", "n1", lease.Claim{Stateless: true}, 0)
	require.NoError(t, err)
	var exits sync.WaitGroup
	for saying, p := range refused {
		exits.Go(func() {
			assert.Equal(t, 1, p.Wait())
			assert.Contains(t, p.Output(), saying)
			assert.NotRegexp(t, "sesame|barley", p.Output())
		})
	}
	exits.Wait()

	// Each login costs etcd a password hash and a write to disk.
	renew := func(ctx context.Context) (wire.Lease, error) {
		return a.Renew(ctx, "leased", "n1", admin.Renewal{Lease: held.ID})
	}
	before := logins(t, metrics)
	for range 100 {
		retry(t, renew)
	}
	require.Less(t, logins(t, metrics)-before, 10)

	// etcd forgets its tokens when it restarts.
	m.Restart()
	retry(t, renew)
	retry(t, func(ctx context.Context) (change.Status, error) { return a.Run(ctx, "timed", ringtest.Join("n3")) })

	backup := filepath.Join(dir, "backup")
	run(t, 0, "backup", backup, "--server", server.URL)
	server.Kill()
	run(t, 0, slices.Concat([]string{"restore", backup, "--yes"}, flags)...)
	server.Restart()
	r, err := a.Ring(ctx, "timed")
	require.NoError(t, err)
	require.Len(t, r.Nodes, 3)
}

// enableUsers adds the user ringward, who may use only the default prefix.
func enableUsers(t *testing.T, root *clientv3.Client) {
	ctx := ringtest.Context(t)
	for user, password := range map[string]string{"root": "root's", "ringward": "open sesame"} {
		_, err := root.UserAdd(ctx, user, password)
		require.NoError(t, err)
		_, err = root.RoleAdd(ctx, user)
		require.NoError(t, err)
		_, err = root.UserGrantRole(ctx, user, user)
		require.NoError(t, err)
	}
	const prefix = "/ringward/"
	_, err := root.RoleGrantPermission(ctx, "ringward", prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite))
	require.NoError(t, err)
	_, err = root.AuthEnable(ctx)
	require.NoError(t, err)
}

// logins returns how many logins etcd has counted.
func logins(t *testing.T, metrics string) int {
	reply, err := http.Get(metrics + "/metrics")
	require.NoError(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	match := regexp.MustCompile(`grpc_server_started_total\{grpc_method="Authenticate".*} (\d+)`).FindSubmatch(text)
	require.NotNil(t, match)
	count, err := strconv.Atoi(string(match[1]))
	require.NoError(t, err)
	return count
}
