package access_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/transition"
)

// format1 holds the token "abc".
const format1 = `{
  "format": 1,
  "credentials": [
    {"name": "app", "role": "node", "rings": ["cache"], "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}
  ]
}`

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "credentials.json")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func open(t *testing.T, path string) *access.Keyring {
	k, err := access.Open(path, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return k
}

func TestFileAsEditorsSaveIt(t *testing.T) {
	for _, text := range []string{format1, "\ufeff" + strings.ReplaceAll(format1, "\n", "\r\n\r\n"), strings.Replace(format1, "ba78", "BA78", 1)} {
		k := open(t, write(t, text))
		require.NotNil(t, k.Holder("abc"))
		assert.True(t, k.Holder("abc").Covers("cache"))
		assert.False(t, k.Holder("abc").Covers("cache2"))
		assert.Nil(t, k.Holder("ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"), "the hash is not a token")
	}
}

func TestBadFilesAreRefusedAndLeftAlone(t *testing.T) {
	c, _, err := access.New("other", access.Reader, nil)
	require.NoError(t, err)
	for _, edit := range []struct{ old, text, want string }{
		{`"format": 1`, `"format": 3, "new": 1`, "format 3"},
		{`"rings"`, `"nodes": [], "rings"`, "nodes is empty"},
		{`"rings"`, `"nodes": null, "rings"`, "nodes is empty"},
		{`"rings"`, `"nodes": ["*"], "rings"`, "ties a credential to nothing"},
		{`"rings"`, `"nodes": ["kv-*-a"], "rings"`, "before its end"},
		{`"rings"`, `"nodes": [""], "rings"`, "node id is empty"},
		{`"rings"`, `"nodes": ["a "], "rings"`, "white space"},
		{`"node"`, `"operator", "nodes": ["a"]`, "only the role node"},
		{`"rings"`, `"ring"`, `unknown field "ring"`},
		{`["cache"]`, `[]`, "rings is empty"},
		{`["cache"]`, `null`, "rings is empty"},
		{`["cache"]`, `["*"]`, "ring name"},
		{`"node"`, `"anyone"`, "role"},
		{`"node"`, `"admin"`, "role"},
		{`"app"`, `"rw_SECRET"`, "name"},
		{`"ba78`, `"rw_SECRET`, "hexadecimal"},
		{"\n}", "\n}{}", "after top-level"},
		{format1, "", "end of JSON"},
	} {
		text := strings.Replace(format1, edit.old, edit.text, 1)
		path := write(t, text)
		err := access.Add(path, c)
		require.ErrorContains(t, err, edit.want)
		assert.NotContains(t, err.Error(), "SECRET")
		after, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, text, string(after))
	}
}

func TestNames(t *testing.T) {
	for _, name := range []string{transition.Coordinator, "Ringward", "ringward ", "", "127.0.0.1", "fe80::1", "a\x1b[2J", strings.Repeat("a", 64)} {
		_, _, err := access.New(name, access.Reader, nil)
		assert.Error(t, err, name)
	}
	c, _, err := access.New("app", access.Operator, nil)
	require.NoError(t, err)
	path := write(t, format1)
	assert.ErrorContains(t, access.Add(path, c), "already has")
	assert.ErrorContains(t, access.Revoke(path, "ap"), "no credential named ap")
}

func TestEditsAtOnceKeepEachOtherAndTheMode(t *testing.T) {
	path := write(t, format1)
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Chmod(path, 0o640))
	require.NoError(t, os.Symlink(path, link))
	var edits sync.WaitGroup
	for i := range 20 {
		c, _, err := access.New(fmt.Sprint("c", i), access.Reader, nil)
		require.NoError(t, err)
		edits.Go(func() { assert.NoError(t, access.Add(path, c)) })
	}
	edits.Go(func() { assert.NoError(t, access.Revoke(link, "app")) })
	edits.Wait()
	k := open(t, path)
	assert.Equal(t, 20, k.Len())
	assert.Nil(t, k.Holder("abc"))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.EqualValues(t, 0o640, info.Mode().Perm())
}

func TestNarrowingEndsWhatIsOpen(t *testing.T) {
	path := write(t, format1)
	k := open(t, path)
	ctx, cancel := k.Holder("abc").UntilRevoked(t.Context())
	defer cancel()
	require.NoError(t, os.WriteFile(path, []byte(strings.Replace(format1, "cache", "other", 1)), 0o600))
	k.Reload()
	<-ctx.Done()
	assert.False(t, k.Holder("abc").Covers("cache"))
}

func TestATiedCredentialActsOnlyAsItsNodes(t *testing.T) {
	c, _, err := access.New("fleet", access.Node, nil, "kv-*", "a.b", "[::1]:80")
	require.NoError(t, err)
	for _, id := range []string{"kv-", "kv-1", "kv-rack/7", "a.b", "[::1]:80"} {
		assert.True(t, c.ActsAs(id), id)
	}
	for _, id := range []string{"", "*", "kv", "KV-1", "my-kv-1", "a.bc", "axb", "1:80"} {
		assert.False(t, c.ActsAs(id), id)
	}
}

func TestTheFileHasFormat2OnlyWhileACredentialIsTied(t *testing.T) {
	path := write(t, format1)
	c, token, err := access.New("fleet", access.Node, nil, "kv-*")
	require.NoError(t, err)
	require.NoError(t, access.Add(path, c))
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(text), `"format": 2`)
	assert.False(t, open(t, path).Holder(token).ActsAs("other"))
	assert.True(t, open(t, path).Holder("abc").ActsAs("other"))

	require.NoError(t, access.Revoke(path, "fleet"))
	text, err = os.ReadFile(path)
	require.NoError(t, err)
	assert.JSONEq(t, format1, string(text))
}

func TestTyingACredentialInUseTakesEffect(t *testing.T) {
	path := write(t, format1)
	k := open(t, path)
	ctx, cancel := k.Holder("abc").UntilRevoked(t.Context())
	defer cancel()
	require.NoError(t, os.WriteFile(path, []byte(strings.Replace(format1, `"rings"`, `"nodes": ["a"], "rings"`, 1)), 0o600))
	k.Reload()
	require.False(t, k.Holder("abc").ActsAs("b"))
	<-ctx.Done()
}
