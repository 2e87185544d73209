//go:build unix

package members

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/membertest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func TestOneTokenAndOneURLAreEnoughForACluster(t *testing.T) {
	t.Parallel()
	c := membertest.New(t)
	certs, tokens := t.TempDir(), t.TempDir()
	var hosts []string
	for _, m := range c.Members {
		hosts = append(hosts, hostOf(m))
	}
	c.Members[0].MustRun(append([]string{"cluster", "certs", certs}, slices.Compact(hosts)...)...)
	for i, m := range c.Members {
		m.Flags = []string{"--peer-certs", filepath.Join(certs, hostOf(m)), "--first-token-file", filepath.Join(tokens, strconv.Itoa(i))}
		m.Start()
	}
	for _, m := range c.Members {
		m.AwaitServing()
		_, err := m.Admin.Rings(t.Context())
		require.Equal(t, http.StatusUnauthorized, admin.StatusOf(err), "%v", err)
	}
	files, err := os.ReadDir(tokens)
	require.NoError(t, err)
	require.Len(t, files, 1, "only the member whose token was stored keeps it")
	token := strings.TrimSpace(string(read(t, filepath.Join(tokens, files[0].Name()))))

	given := c.Members[0]
	operator, err := admin.New(admin.Config{Endpoints: c.URLs(given), Token: token})
	require.NoError(t, err)
	defer operator.Close()
	answered(t, func(ctx context.Context) (wire.Ring, error) { return operator.PutRing(ctx, name, ringtest.Timed(0)) })
	reader, err := operator.CreateCredential(ringtest.Context(t), "app", wire.Rights{Role: "reader"})
	require.NoError(t, err)

	// A client that has moved has learned the others. Each does with a chance of two in three.
	var followers []*client.Client
	for range 16 {
		followers = append(followers, ringtest.Dial(t, client.Config{Endpoints: []string{given.URL}, Ring: name, Token: reader}))
	}
	var follower *client.Client
	ringtest.Eventually(t, "a client to move", func() bool {
		i := slices.IndexFunc(followers, func(f *client.Client) bool { return f.Status().Endpoint != given.URL })
		if i >= 0 {
			follower = followers[i]
		}
		return i >= 0
	})
	given.Kill()
	answered(t, func(ctx context.Context) (change.Status, error) { return operator.Run(ctx, name, ringtest.Join("a")) })
	ringtest.Until(t, follower, "the join", func(r *ring.Ring) bool { return r.NumNodes() == 1 })

	// A member that was away during a revocation never serves the token again.
	_, err = operator.RevokeCredential(ringtest.Context(t), "app", false)
	require.NoError(t, err)
	ringtest.Eventually(t, "the watch to end", func() bool { return !follower.Status().Connected })
	given.Start()
	given.AwaitServing()
	_, err = client.Dial(ringtest.Context(t), client.Config{Endpoints: []string{given.URL}, Ring: name, Token: reader})
	require.Equal(t, http.StatusUnauthorized, admin.StatusOf(err), "%v", err)
}
