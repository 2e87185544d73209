package server_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/addrtest"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringstore/peercert"
	"github.com/ringward/ringward/ringtest"
)

func families(t *testing.T, text string) map[string]*dto.MetricFamily {
	parser := expfmt.NewTextParser(model.LegacyValidation)
	parsed, err := parser.TextToMetricFamilies(strings.NewReader(text))
	require.NoError(t, err)
	return parsed
}

func TestMetricsFollowARing(t *testing.T) {
	t.Parallel()
	s := start(t)
	require.Equal(t, 200, s.call("", "PUT /v1/rings/r", `{"overlap":"1h"}`).status)
	for _, line := range []string{
		`ringward_ring_phase{phase="stable",ring="r"} 1`, `ringward_ring_phase_age_seconds{ring="r"} 0`,
		`ringward_node_share_ratio{node="a",ring="r"} 0.5`, `ringward_ring_nodes_down{ring="r"} 0`, "ringward_leader 1", "ringward_etcd_up 1",
		"ringward_store_quota_bytes 2.147483648e+09",
	} {
		s.awaitMetric("", line)
	}
	_, err := s.Admin.Submit(t.Context(), "r", change.Batch{Join: []change.Member{{ID: `q"\`, Fields: change.Fields{Addr: "q:1"}}}}, 0)
	require.NoError(t, err)
	s.awaitMetric("", `ringward_ring_phase{phase="transfer",ring="r"} 1`)
	inPhase := time.Now()
	require.Equal(t, 200, s.call("", "PUT /v1/rings/r/nodes/b?wait=1m", `{"up":false}`).status)
	s.call("", "GET /v1/rings/absent", "")
	for _, line := range []string{
		`ringward_ring_nodes_down{ring="r"} 1`, `ringward_node_up{node="b",ring="r"} 0`, `ringward_node_up{node="q\"\\",ring="r"} 1`,
		`ringward_ring_open_changes{ring="r"} 1`, `ringward_http_errors_total{code="404",route="get-ring"} 1`,
	} {
		s.awaitMetric("", line)
	}
	least := time.Since(inPhase).Seconds()
	got := families(t, s.call("", "GET /metrics", "").body)
	assert.GreaterOrEqual(t, got["ringward_ring_phase_age_seconds"].Metric[0].Gauge.GetValue(), least, "a later epoch of one phase must not reset its age")
	assert.InDelta(t, 1.0/3, got["ringward_ring_moving_ratio"].Metric[0].Gauge.GetValue(), 0.01)
	assert.Positive(t, got["ringward_store_used_bytes"].Metric[0].Gauge.GetValue())
	assert.Positive(t, got["ringward_commit_duration_seconds"].Metric[0].Histogram.GetSampleCount())

	require.NoError(t, s.Admin.DeleteRing(ringtest.Context(t), "r", true))
	assert.NotContains(t, s.call("", "GET /metrics", "").body, `ring="r"`)
}

func TestAlertsAndDocsNameRealMetrics(t *testing.T) {
	t.Parallel()
	s := startWithCredentials(t)
	s.Config.CertFile, s.Config.KeyFile = filepath.Join(t.TempDir(), "cert"), filepath.Join(t.TempDir(), "key")
	s.client = trusting(writeCertificate(t, s.Config.CertFile, s.Config.KeyFile, 1))
	s.Config.Coordinator.Backups.Dir = t.TempDir()
	// Only a member of a cluster has all the metrics.
	s.Config.Store.Cluster.Peer = addrtest.Free(t)
	issued, err := peercert.Issue(t.TempDir(), []string{s.Config.Store.Cluster.Peer})
	require.NoError(t, err)
	s.Config.Store.Cluster.Certs = issued[0].Dir
	s.URL = "https://" + s.Config.Listen
	s.Restart()
	s.call("", "GET /metrics", "")
	s.awaitMetric("reader", `ringward_cluster_voters_up 1`)
	s.awaitMetric("reader", `ringward_http_errors_total{code="401",route="metrics"} 1`)
	served := families(t, s.call("reader", "GET /metrics", "").body)

	read := func(path string) string {
		text, err := os.ReadFile("../" + path)
		require.NoError(t, err)
		return string(text)
	}
	docs := read("docs/operations.md")
	for _, name := range regexp.MustCompile(`ringward_\w+`).FindAllString(read("deploy/alerts.yml")+docs, -1) {
		// This one is absent while all is well. A test in client/node makes it appear.
		if name != "ringward_node_unacquired_partitions" {
			assert.NotNil(t, served[strings.TrimSuffix(name, "_bucket")], name)
		}
	}
	for name := range served {
		assert.True(t, !strings.HasPrefix(name, "ringward_") || strings.Contains(docs, "`"+name+"`"), "%s is not documented", name)
	}
}
