package coordinator

import (
	"context"
	"slices"
	"strconv"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ringstore"
)

// Record is an epoch that is encoded once for all watchers.
type Record = ringstore.Record

// Watch is where one watcher starts. A ring's records form a linked list, which
// each watcher walks by itself, so a slow one holds up no other.
type Watch struct {
	// Whole is the whole ring, to send first as the stream's "snapshot" event. It is
	// nil if the watcher resumes.
	Whole *Record
	// At is the epoch that the watcher has after that. Once At.Done is closed,
	// At.Next is the first delta to send.
	At *Record
	// large says that the ring has so many ranges that encoding Whole must wait for a turn.
	large bool
}

// Watch starts a watcher. Unless it fails, the caller must call Unwatch. The watcher
// resumes after mark if that is a recent epoch, named by ring.Mark or by its number alone.
func (c *Coordinator) Watch(ctx context.Context, name, mark string) (Watch, error) {
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return Watch{}, err
	}
	if c.watchers.Add(1) > int64(c.config.MaxWatchers) {
		c.Unwatch()
		return Watch{}, refusal.Limit.Errorf("this coordinator has %d watchers, which is its limit: use another, or raise --max-watchers", c.config.MaxWatchers)
	}
	if mark != "" {
		for _, r := range slices.Backward(snap.Recent) {
			if mark == ring.Mark(r.Epoch, r.Checksum) || mark == strconv.FormatUint(r.Epoch, 10) {
				return Watch{At: r}, nil
			}
		}
	}
	return Watch{Whole: snap.Whole, At: snap.Recent[len(snap.Recent)-1], large: hasManyRanges(snap.Ring)}, nil
}

// EncodeWhole runs encode, which is to encode watch.Whole. Large rings take turns,
// since each takes several times its size while it is encoded.
func (c *Coordinator) EncodeWhole(ctx context.Context, watch Watch, encode func()) error {
	if watch.large {
		turn, err := c.limiter.EnterSnapshot(ctx)
		if err != nil {
			return err
		}
		defer turn.Release()
	}
	encode()
	return nil
}

// Unwatch ends what Watch started.
func (c *Coordinator) Unwatch() { c.watchers.Add(-1) }

// Watchers returns how many watchers there are.
func (c *Coordinator) Watchers() int { return int(c.watchers.Load()) }
