package metrics

import (
	"math"

	"github.com/ringward/ringward/coordinator/backups"
)

// followBackups adds the gauges of a coordinator that takes backups by itself.
func (m *Metrics) followBackups(keeper *backups.Keeper) {
	m.gauge("ringward_backup_age_seconds", "The age of the newest whole automatic backup; +Inf while there are rings and no backup.", func() float64 {
		status := keeper.Status()
		if status.Missing {
			return math.Inf(1)
		}
		return status.Age.Seconds()
	})
	m.gauge("ringward_backup_interval_seconds", "The longest time that should pass between two automatic backups.", func() float64 { return keeper.Status().Every.Seconds() })
	m.gauge("ringward_backup_failing", "1 while automatic backups fail, are partial, or are overdue.", func() float64 { return oneIf(keeper.Status().Problem != "") })
	m.gauge("ringward_backup_bytes", "What the automatic backups take on the disk.", func() float64 { return float64(keeper.Status().Bytes) })
}
