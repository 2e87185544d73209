package metrics

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringward/ringward/coordinator"
)

var (
	backupAge      = prometheus.NewDesc("ringward_backup_age_seconds", "The age of the newest whole automatic backup; +Inf while there are rings and no backup.", nil, nil)
	backupInterval = prometheus.NewDesc("ringward_backup_interval_seconds", "The longest time that should pass between two automatic backups.", nil, nil)
	backupFailing  = prometheus.NewDesc("ringward_backup_failing", "1 while automatic backups fail, are partial, or are overdue.", nil, nil)
	backupBytes    = prometheus.NewDesc("ringward_backup_bytes", "What the automatic backups take on the disk.", nil, nil)
)

// backups has no series on a coordinator that takes no automatic backups.
type backups struct{ coordinator *coordinator.Coordinator }

// Describe sends nothing, which tells the registry to check the series as they come.
func (backups) Describe(chan<- *prometheus.Desc) {}

func (b backups) Collect(out chan<- prometheus.Metric) {
	keeper := b.coordinator.Backups()
	if keeper == nil {
		return
	}
	status := keeper.Status()
	age := status.Age.Seconds()
	if status.Missing {
		age = math.Inf(1)
	}
	out <- prometheus.MustNewConstMetric(backupAge, prometheus.GaugeValue, age)
	out <- prometheus.MustNewConstMetric(backupInterval, prometheus.GaugeValue, status.Every.Seconds())
	out <- prometheus.MustNewConstMetric(backupFailing, prometheus.GaugeValue, oneIf(status.Problem != ""))
	out <- prometheus.MustNewConstMetric(backupBytes, prometheus.GaugeValue, float64(status.Bytes))
}
