package export

import (
	"io/fs"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACopyIsNoMorePublicThanItsBase(t *testing.T) {
	const absent = 0
	for _, c := range []struct{ base, before, after fs.FileMode }{
		{base: 0o600, before: absent, after: 0o600},
		{base: 0o660, before: absent, after: 0o640},
		{base: 0o600, before: 0o644, after: 0o600},
		{base: 0o600, before: 0o640, after: 0o640},
		{base: 0o644, before: 0o600, after: 0o600},
	} {
		config := configOf(t, upstream("a", "old")).withBase("base")
		write(t, "base", upstream("a", "old"))
		require.NoError(t, os.Chmod("base", c.base))
		require.NoError(t, os.Chmod("out", c.before))
		if c.before == absent {
			require.NoError(t, os.Remove("out"))
		}
		require.NoError(t, Once(t.Context(), config, ringOf(t, "a", "old")))
		for _, path := range []string{"out", ".out" + stateSuffix} {
			got, err := accessOf(path)
			require.NoError(t, err)
			assert.Equal(t, c.after, got.mode, "%s, %v", path, c)
		}
	}
}

func TestTheOwnerIsKept(t *testing.T) {
	needRoot(t)
	config := configOf(t, upstream("a", "old"))
	require.NoError(t, os.Chown("out", otherUser, proxyGroup))
	require.NoError(t, os.Chmod("out", 0o640))
	require.Error(t, Once(t.Context(), config.withExec("false"), ringOf(t, "a", "new")))
	config.Output = "copy"
	require.NoError(t, Once(t.Context(), config.withBase("out"), ringOf(t, "a", "new")))
	for _, path := range []string{"out", "copy"} {
		got, err := accessOf(path)
		require.NoError(t, err)
		assert.Equal(t, access{mode: 0o640, owner: &owner{user: otherUser, group: proxyGroup}}, got, path)
	}
}

const (
	otherUser  = 1234
	otherGroup = 1234
	proxyGroup = 5678
)

// becomeOtherUser gives up root for the rest of the test, as a user who owns the current directory.
func becomeOtherUser(t *testing.T) {
	t.Helper()
	require.NoError(t, os.Chown(".", otherUser, otherGroup))
	require.NoError(t, syscall.Setegid(otherGroup))
	require.NoError(t, syscall.Seteuid(otherUser))
	t.Cleanup(func() {
		require.NoError(t, syscall.Seteuid(0))
		require.NoError(t, syscall.Setegid(0))
	})
}

func needRoot(t *testing.T) {
	t.Helper()
	if os.Getuid() != 0 {
		t.Skip("only root can give files away and act as another user")
	}
}

func TestAnExportByRootDoesNotLockOutTheFilesOwner(t *testing.T) {
	needRoot(t)
	config := configOf(t, upstream("a", "old"))
	require.NoError(t, os.Chown("out", otherUser, otherGroup))
	defer syscall.Umask(syscall.Umask(0o077))
	require.Error(t, Once(t.Context(), config.withExec("false"), ringOf(t, "a", "new")))

	becomeOtherUser(t)
	require.NoError(t, Once(t.Context(), config, ringOf(t, "a", "new")))
	assert.Equal(t, upstream("a", "new"), read(t, "out"))
}

func TestLosingTheGroupThatCouldReadTheFileIsSaid(t *testing.T) {
	needRoot(t)
	config := configOf(t, upstream("a", "old"))
	require.NoError(t, os.Chown("out", otherUser, proxyGroup))
	require.NoError(t, os.Chmod("out", 0o640))
	var said string
	config.Notify = func(sentence string) { said += sentence }

	becomeOtherUser(t)
	require.NoError(t, Once(t.Context(), config, ringOf(t, "a", "new")))
	got, err := accessOf("out")
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), got.mode, "the user's own group must not gain what the proxy's had")
	assert.Contains(t, said, "1234:5678")
}
