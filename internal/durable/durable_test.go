package durable_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/durable"
)

func TestAFileChangesOnlyWhenItIsCommitted(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	require.NoError(t, os.WriteFile(path, []byte("old"), 0o644))
	stage := func(text string) *durable.Staged {
		staged, err := durable.StageBeside(path, 0o600)
		require.NoError(t, err)
		_, err = staged.WriteString(text)
		require.NoError(t, err)
		return staged
	}
	content := func() string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(text)
	}

	abandoned, committed := stage("abandoned"), stage("new")
	abandoned.Discard()
	assert.Equal(t, "old", content())

	require.NoError(t, committed.Commit(path))
	committed.Discard()
	assert.Equal(t, "new", content())

	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 1, "nothing staged may be left")
	info, err := entries[0].Info()
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
}
