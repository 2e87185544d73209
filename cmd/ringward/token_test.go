package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/ringtest"
	"github.com/ringward/ringward/server"
)

func TestATokenFileWorksHoweverItWasSaved(t *testing.T) {
	dir := t.TempDir()
	credentials := filepath.Join(dir, "credentials.json")
	credential, token, err := access.New("alice", access.Reader, nil)
	require.NoError(t, err)
	require.NoError(t, access.Add(credentials, credential))
	s := ringtest.Start(t, func(config *server.Config) { config.CredentialsFile = credentials })

	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(token + "\r\n")
	require.NoError(t, err)
	for savedBy, text := range map[string]string{
		"a shell":    token + "\n",
		"Notepad":    "\ufeff" + token + "\r\n",
		"PowerShell": utf16,
	} {
		file := filepath.Join(dir, "token")
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		status, output := runLine(t, "ring", "list", "--server", s.URL, "--token-file", file)
		assert.Equal(t, exitDone, status, "%s: %s", savedBy, output)
	}
}
