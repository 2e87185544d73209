package workqueue

import (
	"context"
	"math"
)

// maxDutyBytes is what the long lists of one ring's duties may hold.
const maxDutyBytes = 16 << 20

// DutyQueue limits how many long lists of duties are built and sent at once. Each
// ring has its own, so that no renewal waits for another ring or for a read.
type DutyQueue struct{ queue Queue }

// NewDutyQueue returns an empty queue.
func NewDutyQueue() *DutyQueue {
	return &DutyQueue{Queue{maxTurns: math.MaxInt, maxBytes: maxDutyBytes}}
}

// Reserve waits for room, which the request holds until ReleaseHeld. It is never
// refused, since the lease has been granted or renewed already.
func (q *DutyQueue) Reserve(ctx context.Context, bytes int64) error {
	reservation, err := q.queue.enter(ctx, entry{rank: rankOf(ctx), bytes: bytes})
	if err != nil {
		return err
	}
	holdForRequest(ctx, reservation, reservation.Release)
	return nil
}
