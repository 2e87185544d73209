package discovery

import (
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

var (
	operatorRights = wire.Rights{Role: "operator"}
	readerRights   = wire.Rights{Role: "reader"}
)

// as returns a client of one coordinator alone.
func as(t *testing.T, s *ringtest.Server, token string) *admin.Client {
	a, err := admin.New(admin.Config{Endpoints: []string{s.URL}, Token: token, NoDiscovery: true})
	require.NoError(t, err)
	t.Cleanup(a.Close)
	return a
}

func create(t *testing.T, a *admin.Client, name string, rights wire.Rights) (token string) {
	t.Helper()
	token, err := a.CreateCredential(t.Context(), name, rights)
	require.NoError(t, err)
	return token
}

func send(t *testing.T, s *ringtest.Server, token, line, body string) *http.Response {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(ringtest.Context(t), method, s.URL+path, strings.NewReader(body))
	require.NoError(t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	request.Close = true
	reply, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	return reply
}

func statusOf(t *testing.T, s *ringtest.Server, token, line, body string) int {
	t.Helper()
	reply := send(t, s, token, line, body)
	require.NoError(t, reply.Body.Close())
	return reply.StatusCode
}

func admits(t *testing.T, s *ringtest.Server, token string) bool {
	t.Helper()
	return statusOf(t, s, token, "GET /v1/whoami", "") == http.StatusOK
}

// watch opens a stream, and returns a function that waits for the coordinator to end it.
func watch(t *testing.T, s *ringtest.Server, token string) (awaitEnd func()) {
	reply := send(t, s, token, "GET /v1/rings/r/watch", "")
	t.Cleanup(func() { _ = reply.Body.Close() })
	require.Equal(t, http.StatusOK, reply.StatusCode)
	return func() {
		_, err := io.Copy(io.Discard, reply.Body)
		require.NoError(t, err)
	}
}

func withFirstToken(path string) func(*server.Config) {
	return func(c *server.Config) { c.FirstTokenFile = path }
}

func readToken(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.TrimSpace(string(text))
}

func TestStoredCredentialsHoldOnEveryCoordinator(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Lone(t, "--unsafe-no-fsync")
	logFile, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = logFile.Close() })
	a := ringtest.Start(t, on(etcd), func(c *server.Config) { c.Log = slog.New(slog.NewTextHandler(logFile, nil)) })
	b := ringtest.Start(t, on(etcd))
	ringtest.Create(t, a.Admin, "r", ringtest.Timed(0), "n")

	_, err = a.Admin.CreateCredential(t.Context(), "app", readerRights)
	require.ErrorContains(t, err, "store an operator without rings first")
	openWatchEnds := watch(t, b, "")
	aliceToken := create(t, a.Admin, "alice", operatorRights)
	alice := as(t, a, aliceToken)
	openWatchEnds()
	assert.False(t, admits(t, a, ""))
	assert.False(t, admits(t, b, ""))

	app := create(t, alice, "app", readerRights)
	appWatchEnds := watch(t, b, app)
	_, err = alice.RevokeCredential(t.Context(), "app", false)
	require.NoError(t, err)
	appWatchEnds()
	assert.False(t, admits(t, b, app))
	log := readToken(t, logFile.Name())
	assert.Regexp(t, `credential stored" name=app role=reader .* by=alice\n.*credential revoked" name=app .* by=alice`, log)
	assert.NotContains(t, log, "rw_")

	t.Run("no credential comes out wider than was meant", func(t *testing.T) {
		limited := create(t, alice, "limited", wire.Rights{Role: "operator", Rings: []string{"r"}})
		assert.Equal(t, 403, statusOf(t, b, limited, "PUT /v1/credentials/wide", `{"role": "operator"}`))
		assert.Equal(t, 403, statusOf(t, b, limited, "DELETE /v1/credentials/alice?force=true", ""))
		for _, body := range []string{
			`{"role": "node", "rings": []}`, `{"role": "node", "rings": null}`, `{"role": "node", "ring": ["r"]}`,
			`{"role": "node", "nodes": []}`, `{"role": "node", "sha256": ""}`, `{}`,
		} {
			assert.Equal(t, 422, statusOf(t, a, aliceToken, "PUT /v1/credentials/wide", body), body)
		}
		_, err := alice.CreateCredential(t.Context(), "wide", wire.Rights{Role: "node", Rings: []string{}})
		assert.Equal(t, 422, admin.StatusOf(err))
		_, err = alice.CreateCredential(t.Context(), "limited", operatorRights)
		assert.Equal(t, 409, admin.StatusOf(err))
	})

	t.Run("a damaged value admits nobody and opens nothing", func(t *testing.T) {
		keys := etcd.Client()
		for old, damaged := range map[string]string{`"format":1`: `"format":2`, `"rings"`: `"ringz"`, `{`: ``} {
			token := create(t, alice, "victim", wire.Rights{Role: "reader", Rings: []string{"r"}})
			require.True(t, admits(t, b, token))
			const key = "/ringward/keyring/credential/victim"
			found, err := keys.Get(t.Context(), key)
			require.NoError(t, err)
			_, err = keys.Put(t.Context(), key, strings.Replace(string(found.Kvs[0].Value), old, damaged, 1))
			require.NoError(t, err)
			ringtest.Eventually(t, "the token to be refused", func() bool { return !admits(t, b, token) })
			list, err := as(t, b, aliceToken).Credentials(t.Context())
			require.NoError(t, err)
			assert.NotEmpty(t, list.Credentials[len(list.Credentials)-1].Problem)
			_, err = as(t, b, aliceToken).RevokeCredential(t.Context(), "victim", false)
			require.NoError(t, err)
		}
	})

	t.Run("one operator always remains", func(t *testing.T) {
		_, err := alice.RevokeCredential(t.Context(), "alice", false)
		require.ErrorContains(t, err, "last stored operator")
		name, token := "alice", aliceToken
		for _, rival := range []string{"bob", "carol", "dave", "erin"} {
			rivalToken := create(t, as(t, a, token), rival, operatorRights)
			one, other := as(t, a, token), as(t, b, rivalToken)
			var oneErr, otherErr error
			var both sync.WaitGroup
			both.Go(func() { _, oneErr = one.RevokeCredential(t.Context(), name, false) })
			both.Go(func() { _, otherErr = other.RevokeCredential(t.Context(), rival, false) })
			both.Wait()
			require.True(t, (oneErr == nil) != (otherErr == nil), "%v; %v", oneErr, otherErr)
			if oneErr == nil {
				name, token = rival, rivalToken
			}
		}
		require.NoError(t, as(t, a, token).DisableCredentials(t.Context()))
		ringtest.Eventually(t, "both to be open again", func() bool { return admits(t, a, "") && admits(t, b, "") })
	})
}

func TestTheFirstCredentialWorksOnAnotherCoordinatorAtOnce(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Lone(t, "--unsafe-no-fsync")
	a, b := ringtest.Start(t, on(etcd)), ringtest.Start(t, on(etcd))
	for range 60 { // the call races with b's watch of etcd
		alice := as(t, b, create(t, a.Admin, "alice", operatorRights))
		require.NoError(t, alice.DisableCredentials(t.Context()))
		ringtest.Eventually(t, "the other to be open again", func() bool { return admits(t, a, "") })
	}
}

func TestAWatcherHearsOfItsRevocationFromALearnedCoordinator(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Lone(t, "--unsafe-no-fsync")
	given, learned := ringtest.Start(t, on(etcd)), ringtest.Start(t, on(etcd))
	ringtest.Create(t, given.Admin, "r", ringtest.Timed(0), "n")
	alice := as(t, learned, create(t, given.Admin, "alice", operatorRights))
	config := client.Config{Endpoints: []string{given.URL}, Ring: "r", Token: create(t, alice, "app", readerRights)}
	var watchers []*client.Client
	for range 30 { // each moves with a chance of one in two
		watchers = append(watchers, ringtest.Dial(t, config))
	}
	moved := -1
	ringtest.Eventually(t, "a watcher to move", func() bool {
		moved = slices.IndexFunc(watchers, func(c *client.Client) bool { return c.Status().Endpoint == learned.URL })
		return moved >= 0
	})

	given.Stop()
	_, err := alice.RevokeCredential(ringtest.Context(t), "app", false)
	require.NoError(t, err)
	ringtest.Eventually(t, "the status to say 401", func() bool {
		return admin.StatusOf(watchers[moved].Status().Err) == http.StatusUnauthorized
	})
}

func TestAFileOnOneCoordinatorClosesTheOthers(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Lone(t, "--unsafe-no-fsync")
	file := filepath.Join(t.TempDir(), "credentials.json")
	credential, token, err := access.New("root", access.Operator, nil)
	require.NoError(t, err)
	require.NoError(t, access.Add(file, credential))
	behindProxy := func(c *server.Config) { c.BehindTLSProxy = true }
	config := server.Config{Listen: "127.0.0.1:0"}
	on(etcd)(&config)
	behindProxy(&config)
	_, err = server.Start(ringtest.Context(t), config)
	require.ErrorContains(t, err, "needs credentials")

	withFile := ringtest.Start(t, on(etcd), func(c *server.Config) { c.CredentialsFile = file })
	without := ringtest.Start(t, on(etcd))
	assert.False(t, admits(t, without, ""))
	assert.False(t, admits(t, without, token), "a file holds only where it is")
	root := as(t, withFile, token)
	require.ErrorContains(t, root.DisableCredentials(t.Context()), "has a credentials file")

	hash, err := credential.Hash.MarshalText()
	require.NoError(t, err)
	require.NoError(t, root.PutCredential(t.Context(), "root", wire.NewCredential{Rights: operatorRights, SHA256: string(hash)}))
	assert.True(t, admits(t, without, token))
	require.ErrorContains(t, as(t, without, token).DisableCredentials(t.Context()), "has a credentials file")
	public := ringtest.Start(t, on(etcd), behindProxy)
	assert.True(t, admits(t, public, token))

	revocation, err := root.RevokeCredential(t.Context(), "root", true)
	require.NoError(t, err)
	assert.True(t, revocation.StillInFile)
	withFile.Stop()
	without.Restart()
	assert.False(t, admits(t, without, ""), "with no credential left, everyone is refused")

	// Even with the keyring deleted by hand, one that other machines can reach stays closed, and closes the rest again.
	_, err = etcd.Client().Delete(t.Context(), "/ringward/keyring/", clientv3.WithPrefix())
	require.NoError(t, err)
	assert.False(t, admits(t, public, ""))
	ringtest.Eventually(t, "the mark to be back", func() bool {
		found, err := etcd.Client().Get(t.Context(), "/ringward/keyring/required")
		return err == nil && len(found.Kvs) == 1
	})
}

func TestTheFirstTokenIsStoredOnce(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "admin.token")
	s := ringtest.Start(t, withFirstToken(path), func(c *server.Config) { c.BehindTLSProxy = true })
	first := readToken(t, path)
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode().Perm())
	assert.False(t, admits(t, s, ""))
	alice := create(t, as(t, s, first), "alice", operatorRights)
	_, err = as(t, s, first).RevokeCredential(t.Context(), access.FirstName, false)
	require.NoError(t, err)

	s.Restart()
	assert.False(t, admits(t, s, first), "a revoked first token stays revoked")
	s.Config.FirstTokenFile = ""
	s.Restart()
	assert.True(t, admits(t, s, alice))

	s.Stop()
	config := s.Config
	config.BehindTLSProxy = false
	config.Store.Cluster.Peer = "127.0.0.1:1"
	_, err = server.Start(ringtest.Context(t), config)
	assert.ErrorContains(t, err, "peer port would let anyone past")

	config = server.Config{Listen: "127.0.0.1:0", FirstTokenFile: path}
	config.Store.DataDir = t.TempDir()
	require.NoError(t, os.WriteFile(path, []byte("secret\n"), 0o600))
	_, err = server.Start(ringtest.Context(t), config)
	require.ErrorContains(t, err, "26 to 512")
	require.NoError(t, os.WriteFile(path, []byte("\ufeff"+first+"\r\n\r\n"), 0o600))
	assert.True(t, admits(t, ringtest.Start(t, withFirstToken(path)), first))
}

func TestTheAdviceToACoordinatorWithoutCredentialsFitsItsStore(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "admin.token")
	s := ringtest.Start(t, withFirstToken(path))
	_, err := as(t, s, readToken(t, path)).RevokeCredential(t.Context(), access.FirstName, true)
	require.NoError(t, err)

	logFile, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = logFile.Close() })
	s.Stop()
	s.Config.Log = slog.New(slog.NewTextHandler(logFile, nil))
	s.Restart()
	assert.Contains(t, readToken(t, logFile.Name()), "start one coordinator with --credentials", "--first-token-file acts only once")
}

func TestRevokingNeedsAQuorumButNoRoom(t *testing.T) {
	t.Parallel()
	etcd := etcdtest.Lone(t, "--unsafe-no-fsync", "--quota-backend-bytes=1000000")
	path := filepath.Join(t.TempDir(), "admin.token")
	a, b := ringtest.Start(t, on(etcd), withFirstToken(path)), ringtest.Start(t, on(etcd))
	operator := as(t, a, readToken(t, path))
	leaked, kept := create(t, operator, "leaked", readerRights), create(t, operator, "kept", readerRights)
	require.True(t, admits(t, b, leaked))

	keys := etcd.Client()
	ringtest.Eventually(t, "etcd to be full", func() bool {
		_, err := keys.Put(t.Context(), "filler", strings.Repeat("x", 300_000))
		return err != nil && strings.Contains(err.Error(), "space exceeded")
	})
	_, err := operator.CreateCredential(t.Context(), "more", readerRights)
	require.Equal(t, http.StatusInsufficientStorage, admin.StatusOf(err))
	_, err = operator.RevokeCredential(t.Context(), "leaked", false)
	require.NoError(t, err)
	ringtest.Eventually(t, "the other to refuse it", func() bool { return !admits(t, b, leaked) })

	etcd.Kill()
	ctx := ringtest.Context(t)
	_, err = operator.RevokeCredential(ctx, "kept", false)
	assert.Equal(t, http.StatusServiceUnavailable, admin.StatusOf(err))
	assert.True(t, admits(t, b, kept), "the last known credentials stay in force")
	assert.False(t, admits(t, b, ""))
}
