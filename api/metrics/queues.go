package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringward/ringward/coordinator"
)

var (
	workRunning = ofQueue("ringward_work_running", "Costly work that has its turn.")
	workWaiting = ofQueue("ringward_work_waiting", "Costly work that waits for its turn.")
	workHeld    = ofQueue("ringward_work_held_bytes", "An estimate of what is held for bodies and replies that are under way.")
	workRefused = ofQueue("ringward_work_refused_total", "Costly work that did not get its turn in time.")
)

func ofQueue(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"queue"}, nil)
}

// queues describes where costly work waits.
type queues struct{ coordinator *coordinator.Coordinator }

func (queues) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{workRunning, workWaiting, workHeld, workRefused} {
		out <- desc
	}
}

func (q queues) Collect(out chan<- prometheus.Metric) {
	for name, queue := range q.coordinator.Limiter().Queues() {
		usage := queue.Usage()
		out <- prometheus.MustNewConstMetric(workRunning, prometheus.GaugeValue, float64(usage.Working), name)
		out <- prometheus.MustNewConstMetric(workWaiting, prometheus.GaugeValue, float64(usage.Waiting), name)
		out <- prometheus.MustNewConstMetric(workHeld, prometheus.GaugeValue, float64(usage.HeldBytes), name)
		out <- prometheus.MustNewConstMetric(workRefused, prometheus.CounterValue, float64(usage.Refused), name)
	}
}
