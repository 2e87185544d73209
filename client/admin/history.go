package admin

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// When picks an epoch by number or by time. The zero value is the present.
type When struct {
	Epoch uint64
	Time  time.Time
}

func (w When) query() url.Values {
	query := url.Values{}
	setNumber(query, "epoch", w.Epoch)
	setTime(query, "at", w.Time)
	return query
}

func setNumber(query url.Values, name string, n uint64) {
	if n != 0 {
		query.Set(name, decimal(n))
	}
}

func setTime(query url.Values, name string, t time.Time) {
	if !t.IsZero() {
		query.Set(name, t.Format(time.RFC3339Nano))
	}
}

// Snapshot fetches a whole epoch, for any number of local lookups.
func (c *Client) Snapshot(ctx context.Context, name string, when When) (*ring.Ring, error) {
	snapshot, err := rest.Get[ring.Delta](ctx, c.rest, ringGet(name, when.query(), "snapshot"))
	if err != nil {
		return nil, err
	}
	return ring.Load(&snapshot)
}

// Lookup returns the routes of at most wire.MaxKeys keys, all from one epoch.
func (c *Client) Lookup(ctx context.Context, ring string, keys []string, when When) (wire.Routes, error) {
	r := rest.Request{Method: http.MethodPost, Path: rest.RingPath(ring, "lookup"), Query: when.query()}
	return rest.Send[wire.Routes](ctx, c.rest, r, wire.Keys{Keys: keys})
}

// Ranges lists an epoch's ranges.
func (c *Client) Ranges(ctx context.Context, ring string, when When) (wire.Ranges, error) {
	return rest.Get[wire.Ranges](ctx, c.rest, ringGet(ring, when.query(), "ranges"))
}

// Epoch returns a ring as it was.
func (c *Client) Epoch(ctx context.Context, ring string, epoch uint64) (wire.Ring, error) {
	return rest.Get[wire.Ring](ctx, c.rest, ringGet(ring, nil, "epochs", decimal(epoch)))
}

// Epochs returns a page of history, newest first.
func (c *Client) Epochs(ctx context.Context, ring string, filter change.Filter) (wire.Epochs, error) {
	query := url.Values{"settled": {strconv.FormatBool(filter.Settled)}}
	setNumber(query, "before", filter.Before)
	setNumber(query, "limit", uint64(filter.Limit))
	setTime(query, "since", filter.Since)
	setTime(query, "until", filter.Until)
	if filter.Node != "" {
		query.Set("node", filter.Node)
	}
	return rest.Get[wire.Epochs](ctx, c.rest, ringGet(ring, query, "epochs"))
}

// Diff says what differs between two epochs.
func (c *Client) Diff(ctx context.Context, ring string, from, to uint64) (wire.Diff, error) {
	return rest.Get[wire.Diff](ctx, c.rest, ringGet(ring, url.Values{"from": {decimal(from)}, "to": {decimal(to)}}, "diff"))
}

// Tenures lists all the owners that a key has had.
func (c *Client) Tenures(ctx context.Context, ring, key string) (wire.Tenures, error) {
	return rest.Get[wire.Tenures](ctx, c.rest, ringGet(ring, url.Values{"key": {key}}, "tenures"))
}
