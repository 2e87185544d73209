// Package metrics describes a coordinator to Prometheus. It reads only memory,
// and never asks etcd.
package metrics

import (
	"context"
	"crypto/tls"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/coordinator/workqueue"
)

// Metrics has a registry of its own, since the default one holds the embedded etcd's.
// Nothing in it names a ring; those series are made for each caller.
type Metrics struct {
	registry           *prometheus.Registry
	requests, failures *prometheus.CounterVec
	commits            prometheus.Histogram
	commitFailures     prometheus.Counter
}

// New returns the metrics of one coordinator.
func New(version string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	factory.NewGauge(prometheus.GaugeOpts{Name: "ringward_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version}}).Set(1)
	return &Metrics{
		registry: registry,
		requests: factory.NewCounterVec(prometheus.CounterOpts{Name: "ringward_http_requests_total", Help: "Requests that have ended."}, []string{"route"}),
		failures: factory.NewCounterVec(prometheus.CounterOpts{Name: "ringward_http_errors_total", Help: "Requests that were refused or failed."}, []string{"route", "code"}),
		commits: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "ringward_commit_duration_seconds", Help: "Time that the leader took to store a step of a ring.", Buckets: prometheus.ExponentialBuckets(0.0005, 2, 15),
		}),
		commitFailures: factory.NewCounter(prometheus.CounterOpts{Name: "ringward_commit_failures_total", Help: "Steps that the leader could not store."}),
	}
}

// Requests returns the counter of a route's requests.
func (m *Metrics) Requests(route string) prometheus.Counter { return m.requests.WithLabelValues(route) }

// Failed counts a reply whose status is 400 or more.
func (m *Metrics) Failed(route string, status int) {
	m.failures.WithLabelValues(route, strconv.Itoa(status)).Inc()
}

// Committed records one of the leader's commits. It is for coordinator.Config.Committed.
func (m *Metrics) Committed(took time.Duration, err error) {
	if err != nil {
		m.commitFailures.Inc()
		return
	}
	m.commits.Observe(took.Seconds())
}

// Follow adds the gauges of a coordinator, and of its keyring if it has one.
func (m *Metrics) Follow(c *coordinator.Coordinator, keyring *access.Keyring) {
	m.gauge("ringward_leader", "1 if this coordinator drives the rings.", func() float64 { return oneIf(c.Leading()) })
	m.gauge("ringward_etcd_up", "1 while this coordinator is in touch with etcd.", func() float64 { return oneIf(c.Ready() == nil) })
	m.gauge("ringward_store_full", "1 while a full disk or etcd's quota keeps anything new from being stored.", func() float64 { return oneIf(c.Full() != nil) })
	m.gauge("ringward_store_used_bytes", "What the embedded etcd holds; 0 with an external one.", func() float64 {
		used, _ := c.Usage()
		return float64(used)
	})
	m.gauge("ringward_store_quota_bytes", "The most that the embedded etcd may hold; 0 with an external one.", func() float64 {
		_, quota := c.Usage()
		return float64(quota)
	})
	m.gauge("ringward_watchers", "Open watch streams.", func() float64 { return float64(c.Watchers()) })
	m.gauge("ringward_watchers_limit", "The most watch streams that may be open.", func() float64 { return float64(c.MaxWatchers()) })
	m.registry.MustRegister(queues{c}, cluster{c}, backups{c})
	if keyring != nil {
		m.gauge("ringward_credentials_stale", "1 while the credentials file cannot be read, and revocations are not applied.", func() float64 { return oneIf(keyring.Stale()) })
	}
}

// FollowCertificate adds the expiry of the certificate that is served.
func (m *Metrics) FollowCertificate(current func() *tls.Certificate) {
	m.gauge("ringward_tls_certificate_expiry_timestamp_seconds", "When the served certificate expires.", func() float64 { return float64(current().Leaf.NotAfter.Unix()) })
}

func (m *Metrics) gauge(name, help string, value func() float64) {
	m.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value))
}

// Handler serves the metrics, with those of the rings that are shown.
func (m *Metrics) Handler(c *coordinator.Coordinator, shown func(ring string) bool) http.Handler {
	ringSeries := prometheus.NewRegistry()
	ringSeries.MustRegister(rings{c, shown})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		inTurn := func() ([]*dto.MetricFamily, error) {
			return gather(r.Context(), c.Limiter(), prometheus.Gatherers{m.registry, ringSeries})
		}
		promhttp.HandlerFor(prometheus.GathererFunc(inTurn), promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
}

// gather waits for a turn, since it goes through every range and node. It is never refused.
func gather(ctx context.Context, limiter *workqueue.Limiter, from prometheus.Gatherer) ([]*dto.MetricFamily, error) {
	const bytesPerSeries = 512
	return workqueue.Do(ctx, limiter, workqueue.Job{NeverRefused: true}, func(context.Context) (families []*dto.MetricFamily, bytes int64, err error) {
		families, err = from.Gather()
		for _, family := range families {
			bytes += int64(len(family.GetMetric())) * bytesPerSeries
		}
		return families, bytes, err
	})
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
