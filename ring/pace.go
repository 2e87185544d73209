package ring

import (
	"errors"
	"fmt"
	"time"
)

// MinCopyRate is the lowest copy_rate. Below it, a forgotten unit is likelier than a wish.
const MinCopyRate Rate = 1000

// Pace is the settings that say how fast a ring's data moves. Unlike Settings,
// they are no part of an epoch, and so are not under its checksum.
type Pace struct {
	CopyRate    Rate     `json:"copy_rate,omitempty" doc:"Bytes a second into or out of one node, for moves and repairs together. Absent if there is no limit."`
	MaxMoving   float64  `json:"max_moving,omitempty" doc:"The largest fraction of the hash space in one wave. Absent if there is no limit."`
	RepairEvery Duration `json:"repair_every,omitempty" doc:"How often the replicas of a shared ring are compared, and deletes are purged. Absent if never."`
	Paused      bool     `json:"paused,omitempty" doc:"No new wave starts, except for repairs."`
}

// DefaultPace returns the pace of a ring for which none was given.
func DefaultPace() Pace { return Pace{RepairEvery: Duration(24 * time.Hour)} }

// Validate names the settings that are out of range.
func (p Pace) Validate() error {
	var errs []error
	if p.CopyRate != 0 && p.CopyRate < MinCopyRate {
		errs = append(errs, fmt.Errorf("copy_rate must be at least %s, or 0 for no limit, not %s: give a unit, as in 50MB", MinCopyRate, p.CopyRate))
	}
	isFraction := 0 <= p.MaxMoving && p.MaxMoving <= 1
	if !isFraction {
		errs = append(errs, fmt.Errorf("max_moving must be a fraction of at most 1, such as 0.05, or 0 for no limit, not %v", p.MaxMoving))
	}
	if p.RepairEvery != 0 {
		errs = append(errs, between("repair_every", p.RepairEvery, Duration(time.Second), year))
	}
	return errors.Join(errs...)
}
