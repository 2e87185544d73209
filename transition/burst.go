package transition

import "time"

// A fleet that starts together should cost a few transitions, even where each
// is over in milliseconds, and a lone change should not wait at all. So a
// change that follows close on another pauses briefly to see whether more
// come, and once several are ready they wait for a lull.
const (
	closeBehind = 100 * time.Millisecond
	briefPause  = 20 * time.Millisecond
	lull        = 250 * time.Millisecond
	longestHold = 3 * time.Second
)

// burst follows when changes became ready.
type burst struct {
	ready       map[uint64]bool
	first, last time.Time
	crowded     bool
	urgent      bool
}

func (b *burst) observe(ready []Change, now time.Time) {
	seen := b.ready
	if len(seen) == 0 {
		b.first = now
	}
	b.ready, b.urgent = make(map[uint64]bool, len(ready)), false
	for _, c := range ready {
		if b.ready[c.ID] = true; !seen[c.ID] {
			b.crowded, b.last = now.Sub(b.last) < closeBehind, now
		}
		b.urgent = b.urgent || c.Batch.Force || c.Batch.IfEpoch != 0
	}
}

// over returns when the ready changes may start.
func (b *burst) over() time.Time {
	switch {
	case b.urgent || len(b.ready) >= maxBatched:
		return time.Time{}
	case len(b.ready) > 1:
		if quiet := b.last.Add(lull); quiet.Before(b.first.Add(longestHold)) {
			return quiet
		}
		return b.first.Add(longestHold)
	case b.crowded:
		return b.last.Add(briefPause)
	}
	return time.Time{}
}
