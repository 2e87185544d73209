package server_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheSampleAlertsFire(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("needs Prometheus's promtool on PATH")
	}
	t.Parallel()
	out, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", "../deploy/alerts_test.yml").CombinedOutput()
	require.NoError(t, err, "%s", out)
}
