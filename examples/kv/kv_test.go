package kv_test

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/node"
	"github.com/ringward/ringward/examples/kv"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

func config(t *testing.T, s *ringtest.Server, id string) node.Config {
	return node.Config{Endpoints: []string{s.URL}, Ring: "kv", ID: id, Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
}

func start(t *testing.T, config node.Config) *kv.Node {
	n, err := kv.Start(ringtest.Context(t), "127.0.0.1:0", config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, n.Close()) })
	require.NoError(t, n.Ready(ringtest.Context(t)))
	return n
}

func dial(t *testing.T, s *ringtest.Server) *kv.Client {
	c, err := kv.NewClient(ringtest.Dial(t, client.Config{Endpoints: []string{s.URL}, Ring: "kv"}))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

func TestAnyKeyAndValueSurvivesAMove(t *testing.T) {
	want := map[string][]byte{"empty": {}, "largest": bytes.Repeat([]byte{0xff}, kv.MaxValue)}
	awkwardKeys := []string{
		"", " ", "a//b", "../x", "\x00", "\xff\xfe", "\xff\xfd", "a\r\nb", "%2F&key=x+y", "ключ",
		strings.Repeat("\x80", kv.MaxKey),
	}
	for _, key := range awkwardKeys {
		want[key] = []byte("of " + key)
	}
	for i := range 12 { // enough for a copy of several pages
		want["big"+strconv.Itoa(i)] = bytes.Repeat([]byte{byte(i)}, 200<<10)
	}
	for _, handoff := range []ring.Handoff{ring.Shared, ring.Exclusive} {
		t.Run(string(handoff), func(t *testing.T) {
			t.Parallel()
			s := ringtest.Start(t)
			ctx := ringtest.Context(t)
			ringtest.Create(t, s.Admin, "kv", change.Settings{Handoff: handoff})
			a := start(t, config(t, s, "a"))
			c := dial(t, s)
			for key, value := range want {
				require.NoError(t, c.Put(ctx, key, value))
			}
			require.NoError(t, c.Put(ctx, "deleted", []byte("x")))
			require.NoError(t, c.Delete(ctx, "deleted"))
			require.ErrorContains(t, c.Put(ctx, strings.Repeat("k", kv.MaxKey+1), nil), "the key is too long")
			require.ErrorContains(t, c.Put(ctx, "empty", make([]byte, kv.MaxValue+1)), "the value is too long")

			// All keys move from a to b, which then restarts on its disk.
			configOfB := config(t, s, "b")
			b := start(t, configOfB)
			require.NoError(t, a.Leave(ctx))
			require.NoError(t, a.Close())
			require.NoError(t, b.Close())
			start(t, configOfB)
			for key, value := range want {
				got, found, err := c.Get(ctx, key)
				require.NoError(t, err)
				require.True(t, found && bytes.Equal(value, got), "key %.20q", key)
			}
			for _, key := range []string{"deleted", "never"} {
				_, found, err := c.Get(ctx, key)
				require.NoError(t, err)
				require.False(t, found, key)
			}
		})
	}
}

func TestAnyNodeAnswersPlainHTTP(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "kv", change.Settings{})
	a := start(t, config(t, s, "a"))
	b := start(t, config(t, s, "b"))
	do := func(n *kv.Node, method, path, body string) string {
		request, err := http.NewRequestWithContext(t.Context(), method, "http://"+n.Addr+"/kv/"+path, strings.NewReader(body))
		require.NoError(t, err)
		reply, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer reply.Body.Close()
		text, err := io.ReadAll(reply.Body)
		require.NoError(t, err)
		return strconv.Itoa(reply.StatusCode) + " " + string(text)
	}
	for _, path := range []string{"", "a/b", "a//b", "..", url.PathEscape("\x00\xff?#")} {
		require.Equal(t, "404 no such key\n", do(b, "GET", path, ""))
		require.Equal(t, "200 ", do(a, "PUT", path, "of "+path))
		require.Equal(t, "200 of "+path, do(b, "GET", path, ""))
	}
	require.Equal(t, "200 ", do(b, "DELETE", "a/b", ""))
	require.Equal(t, "404 no such key\n", do(a, "GET", "a/b", ""))
	require.Contains(t, do(a, "PUT", "k", strings.Repeat("v", kv.MaxValue+1)), "400 the value is too long")
	require.Contains(t, do(a, "POST", "k", "v"), "405")
}

func TestANodeWithoutItsDataFileDoesNotStart(t *testing.T) {
	t.Parallel()
	s := ringtest.Start(t)
	ringtest.Create(t, s.Admin, "kv", change.Settings{})
	a := config(t, s, "a")
	require.NoError(t, start(t, a).Close())
	require.NoError(t, os.Remove(filepath.Join(a.Dir, "kv.db")))
	_, err := kv.Start(t.Context(), "127.0.0.1:0", a)
	require.ErrorContains(t, err, "kv.db is gone")
}
