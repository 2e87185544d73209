package backups

import (
	"fmt"
	"time"
)

// Status is the state of a coordinator's automatic backups.
type Status struct {
	// Every is the longest time that should pass between two.
	Every time.Duration
	// Missing says that there are rings, and no whole backup. Otherwise Age is that
	// of the newest whole one, or zero while there is nothing to back up.
	Missing bool
	Age     time.Duration
	// Bytes is what they take on the disk.
	Bytes int64
	// Problem says what is wrong, or is empty. It names no ring.
	Problem string
}

// Status reads only memory, so it also answers while the disk hangs.
func (k *Keeper) Status() Status {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := time.Now()
	status := Status{Every: k.config.Every, Bytes: k.bytes}
	if k.shown.whole.exists() {
		status.Age = now.Sub(k.shown.whole.at)
	} else {
		status.Missing = k.shown.rings.hasRings
	}
	switch {
	case k.failure != nil:
		status.Problem = fmt.Sprintf("automatic backups fail: %v", k.failure)
	case k.shown.newest.partial:
		status.Problem = "the newest automatic backup is partial, since a ring or its history is damaged"
	case k.shown.isOverdue(now):
		status.Problem = fmt.Sprintf("an automatic backup is overdue: check that etcd answers, and that %s can be written", k.config.Dir)
	}
	return status
}
