package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator"
)

var (
	clusterVoters   = prometheus.NewDesc("ringward_cluster_voters", "Members of the embedded cluster that vote.", nil, nil)
	clusterVotersUp = prometheus.NewDesc("ringward_cluster_voters_up", "Members that vote and are up, as this one sees them.", nil, nil)
	clusterLearners = prometheus.NewDesc("ringward_cluster_learners", "Members that were added, and have yet to join or catch up.", nil, nil)
	clusterCanLose  = prometheus.NewDesc("ringward_cluster_can_lose", "How many more members may be lost before the cluster stops.", nil, nil)
	clusterDegraded = prometheus.NewDesc("ringward_cluster_degraded", "1 while the cluster's state is not ok.", nil, nil)
	leaderChanges   = prometheus.NewDesc("ringward_cluster_leader_changes_total", "New leaders that this member has seen.", nil, nil)
	peerCertificate = prometheus.NewDesc("ringward_peer_certificate_expiry_timestamp_seconds", "When this member's peer certificate, or its authority, expires.", nil, nil)
)

// cluster has the series of an embedded cluster. Any other store has none of them.
type cluster struct{ coordinator *coordinator.Coordinator }

// Describe sends nothing, which lets a series come and go.
func (cluster) Describe(chan<- *prometheus.Desc) {}

func (c cluster) Collect(out chan<- prometheus.Metric) {
	view := c.coordinator.Cluster()
	if view.Kind != wire.ClusterEmbedded {
		return
	}
	gauge := func(desc *prometheus.Desc, value float64) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value)
	}
	var voters, up, learners float64
	for _, m := range view.Members {
		voters += oneIf(m.Role == wire.Voter)
		up += oneIf(m.Role == wire.Voter && m.Up)
		learners += oneIf(m.Role == wire.Learner)
		if m.Self && !m.CertificateExpires.IsZero() {
			gauge(peerCertificate, float64(m.CertificateExpires.Unix()))
		}
	}
	gauge(clusterVoters, voters)
	gauge(clusterVotersUp, up)
	gauge(clusterLearners, learners)
	gauge(clusterCanLose, float64(view.CanLose))
	gauge(clusterDegraded, oneIf(view.State != wire.ClusterOK))
	out <- prometheus.MustNewConstMetric(leaderChanges, prometheus.CounterValue, float64(c.coordinator.LeaderChanges()))
}
