package peercert_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ringstore/peercert"
)

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestACertificateServesOnlyItsHosts(t *testing.T) {
	issued, err := peercert.Issue(t.TempDir(), []string{"*.Pods.test", "[::1]:7401"})
	require.NoError(t, err)
	wildcard, address := issued[0], issued[1]
	require.Equal(t, "_.pods.test", filepath.Base(string(wildcard.Dir)))
	expires, err := wildcard.Dir.Check("ringward-0.pods.test")
	require.NoError(t, err)
	require.WithinDuration(t, wildcard.Expires, expires, time.Second)
	_, err = address.Dir.Check("::1")
	require.NoError(t, err)
	_, err = wildcard.Dir.Check("other.test")
	require.ErrorContains(t, err, "not other.test")

	key, err := os.Stat(wildcard.Dir.Key())
	require.NoError(t, err)
	require.Zero(t, key.Mode().Perm()&0o077)
}

func TestARenewalReplacesOnlyTheCertificate(t *testing.T) {
	dir := t.TempDir()
	issued, err := peercert.Issue(dir, []string{"a.test"})
	require.NoError(t, err)
	member := issued[0].Dir
	authority, key, certificate := read(t, member.Authority()), read(t, member.Key()), read(t, member.Certificate())
	_, err = peercert.Issue(dir, []string{"a.test"})
	require.NoError(t, err)
	require.Equal(t, authority, read(t, member.Authority()))
	require.Equal(t, key, read(t, member.Key()))
	require.NotEqual(t, certificate, read(t, member.Certificate()))

	// A member's own folder has the authority's certificate without its key.
	_, err = peercert.Issue(string(member), []string{"b.test"})
	require.ErrorContains(t, err, "cannot sign")
	require.Equal(t, authority, read(t, member.Authority()))

	// The authority is kept elsewhere, and was not brought back.
	elsewhere, files := t.TempDir(), []string{"ca.crt", "ca.key"}
	for _, file := range files {
		require.NoError(t, os.Rename(filepath.Join(dir, file), filepath.Join(elsewhere, file)))
	}
	_, err = peercert.Issue(dir, []string{"a.test"})
	require.ErrorContains(t, err, "is from an earlier authority")
	for _, file := range files {
		require.NoError(t, os.Rename(filepath.Join(elsewhere, file), filepath.Join(dir, file)))
	}
	_, err = peercert.Issue(dir, []string{"a.test"})
	require.NoError(t, err)
	require.Equal(t, authority, read(t, member.Authority()))
}
