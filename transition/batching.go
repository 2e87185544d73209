package transition

import "time"

// A fleet that starts together should cost a few transitions, even where each
// is over in milliseconds, and a lone change should not wait at all. So a
// change that follows close on another pauses briefly to see whether more
// come, and once several are ready they wait until no more have come for a while.
const (
	closeBehind  = 100 * time.Millisecond
	briefPause   = 20 * time.Millisecond
	quietPeriod  = 250 * time.Millisecond
	longestDelay = 3 * time.Second
)

// batchTimer delays ready changes, so that those which come together share a transition.
type batchTimer struct {
	ready map[uint64]bool // by the change's id
	// first is since when any change has been ready, and last is when the latest became so.
	first, last time.Time
	// lastCameClose says that the latest came within closeBehind of the one before.
	lastCameClose bool
	// urgent says that a ready change has force or if_epoch, has begun already, or is a failover.
	urgent bool
}

func (t *batchTimer) observe(s *State, ready []Change, now time.Time) {
	readyBefore := t.ready
	if len(readyBefore) == 0 {
		t.first = now
	}
	t.ready = make(map[uint64]bool, len(ready))
	t.urgent = false
	for _, c := range ready {
		t.ready[c.ID] = true
		if !readyBefore[c.ID] {
			t.lastCameClose = now.Sub(t.last) < closeBehind
			t.last = now
		}
		if c.Batch.Force || c.Batch.IfEpoch != 0 || s.BegunOf(c.ID) != nil || s.isFailover(&c.Batch) {
			t.urgent = true
		}
	}
}

// startAt returns when the ready changes may start, or zero for at once.
func (t *batchTimer) startAt() time.Time {
	switch {
	case t.urgent || len(t.ready) >= maxBatched:
		return time.Time{}
	case len(t.ready) > 1:
		return t.quietAt()
	case t.lastCameClose:
		return t.last.Add(briefPause)
	}
	return time.Time{}
}

// quietAt returns when no more changes are waited for.
func (t *batchTimer) quietAt() time.Time {
	quiet, latest := t.last.Add(quietPeriod), t.first.Add(longestDelay)
	if quiet.Before(latest) {
		return quiet
	}
	return latest
}

// isBurst reports whether changes come close on each other, and none of them is urgent.
func (t *batchTimer) isBurst() bool { return t.lastCameClose && !t.urgent }
