package main

import (
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestListenReplacesOnlyAnAbandonedSocket(t *testing.T) {
	t.Chdir(t.TempDir()) // keeps the paths short
	require.NoError(t, os.WriteFile("file", nil, 0o600))
	_, err := listenOn("unix:file")
	require.Error(t, err)

	first, err := listenOn("unix:socket")
	require.NoError(t, err)
	_, err = listenOn("unix:socket")
	require.Error(t, err)

	first.(*net.UnixListener).SetUnlinkOnClose(false)
	require.NoError(t, first.Close())
	second, err := listenOn("unix:socket")
	require.NoError(t, err)
	require.NoError(t, second.Close())
}
