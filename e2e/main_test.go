// Package e2e tests Ringward with real processes and real faults.
package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/processtest"
)

func TestMain(m *testing.M) { processtest.Main(m) }

func TestClientsLinkNoServerCode(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("go", "list", "-deps", "github.com/ringward/ringward/client/...").CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "xxhash")
	for pkg := range strings.Lines(string(out)) {
		require.NotRegexp(t, `etcd\.io/etcd|grpc|gin-gonic|huma`, pkg)
	}
}
