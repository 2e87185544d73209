package node

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/ring"
)

// throttle holds all of a node's copies to the ring's copy_rate, in each direction.
// Forwarded writes and requests never pass through it. The zero value has no limit.
type throttle struct {
	in, out bandwidth
	newest  atomic.Pointer[ring.Pace]
}

// set takes the pace from the coordinator's replies, which must be given in order.
func (t *throttle) set(pace ring.Pace) {
	last := t.newest.Swap(&pace)
	if last == nil || last.CopyRate != pace.CopyRate {
		t.in.set(pace.CopyRate)
		t.out.set(pace.CopyRate)
	}
}

// bandwidth is what the copies in one direction share, first come first served.
type bandwidth struct {
	bucket atomic.Pointer[bucket] // nil without a limit
}

// bucket enforces one rate. Another rate gets another bucket, so that turns which
// were booked at a low rate need not be waited for.
type bucket struct {
	*rate.Limiter
	replaced chan struct{}
}

// burstsPerSecond makes a burst short enough not to be felt by requests, and long
// enough to make up for timers that fire late.
const burstsPerSecond = 20

func (b *bandwidth) set(limit ring.Rate) {
	var next *bucket
	if limit > 0 {
		burst := int(min(max(limit/burstsPerSecond, 1), 1<<30))
		next = &bucket{Limiter: rate.NewLimiter(rate.Limit(limit), burst), replaced: make(chan struct{})}
	}
	if last := b.bucket.Swap(next); last != nil {
		close(last.replaced)
	}
}

// turn is one copy's place in the line for a bandwidth. It is not safe for concurrent use.
type turn struct {
	bandwidth *bandwidth
	// longestWait is how long the copy may move nothing. However many wait in the line,
	// it may then move one byte ahead of its turn, and so never looks stalled.
	longestWait time.Duration

	// booked bytes may move from readyAt on, as long as bucket is the bandwidth's.
	bucket  *bucket
	booked  int
	readyAt time.Time
}

// wait returns how many of the bytes that are at hand may move now, which is at
// least one. Call moved with how many did.
func (t *turn) wait(ctx context.Context, atHand int) (int, error) {
	for {
		current := t.bandwidth.bucket.Load()
		if current == nil {
			return atHand, nil
		}
		if current != t.bucket || t.booked <= 0 {
			now := time.Now()
			t.bucket = current
			t.booked = min(atHand, current.Burst())
			t.readyAt = now.Add(current.ReserveN(now, t.booked).DelayFrom(now))
		}
		delay := time.Until(t.readyAt)
		if delay <= 0 {
			return min(atHand, t.booked), nil
		}
		select {
		case <-time.After(min(delay, t.longestWait)):
			if delay > t.longestWait {
				return 1, nil
			}
		case <-current.replaced:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func (t *turn) moved(bytes int) { t.booked -= bytes }

// newTurn puts a copy in the line for n.throttle.in or n.throttle.out.
func (n *Node) newTurn(b *bandwidth) turn {
	return turn{bandwidth: b, longestWait: handoff.StallLimit(n.client.Ring().Settings()) / 4}
}
