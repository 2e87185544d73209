package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/ring"
)

// start begins to follow the ring and waits until the client has one.
func (c *Client) start(ctx context.Context) error {
	kept, err := c.readFile()
	if err != nil {
		return err
	}
	if kept != nil {
		c.publish(kept)
	}
	// Each attempt's outcome: nil on contact, or why it failed.
	outcomes, dialed := make(chan error), make(chan struct{})
	defer close(dialed)
	c.tasks.Go(func() {
		c.follow(func(err error) {
			select {
			case outcomes <- err:
			case <-dialed:
			}
		})
	})
	if c.config.File != "" {
		c.tasks.Go(func() { c.keepFile(kept) })
	}
	var last, refused error
	for failures := 0; ; {
		select {
		case last = <-outcomes:
		case <-ctx.Done():
			if kept != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return nil
			}
			return fmt.Errorf("ring %s: %w", c.config.Ring, errors.Join(ctx.Err(), last))
		}
		switch failures++; {
		case last == nil:
			return nil
		case errors.Is(last, ErrMismatch) && kept != nil:
			refused = fmt.Errorf("%w; if that is meant, delete %s", last, c.config.File)
		case errors.Is(last, ErrMismatch) || rest.Final(last):
			refused = last
		}
		if failures >= c.rest.Len() && (refused != nil || kept != nil) {
			return refused
		}
	}
}

// follow watches one coordinator after another until the client is closed.
func (c *Client) follow(outcome func(error)) {
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.MaxInterval = 50*time.Millisecond, 2*time.Second
	for resume := true; ; {
		endpoint, events := c.rest.Endpoint(), 0
		err := c.watch(endpoint, resume, func() {
			c.note(func(s *Status) { s.Connected, s.Endpoint, s.LastContact, s.Err = true, endpoint, time.Now(), nil })
			if events++; events == 1 {
				outcome(nil)
			}
		})
		if c.life.Err() != nil {
			err = ErrClosed
		}
		c.note(func(s *Status) { s.Connected, s.Err = false, err })
		outcome(err)
		c.rest.Shun(endpoint)
		// A delta that did not apply would be sent again, so ask for a snapshot.
		unusable := errors.Is(err, errUnusable)
		if resume = !unusable && (resume || events > 0); events > 0 && !unusable {
			pause.Reset()
		}
		select {
		case <-time.After(pause.NextBackOff()):
		case <-c.life.Done():
			return
		}
	}
}

var (
	errSilent   = errors.New("the connection went silent")
	errUnusable = errors.New("the coordinator sent an epoch that cannot be applied")
)

// watch reads one stream until it fails, and calls heard after each sound event.
func (c *Client) watch(endpoint string, resume bool, heard func()) error {
	ctx, cancel := context.WithCancelCause(c.life)
	defer cancel(nil)
	c.watchdog.guard(func() { cancel(errSilent) })
	defer c.watchdog.rest()

	request := rest.Request{Method: http.MethodGet, Path: rest.RingPath(c.config.Ring, "watch")}
	if r := c.Ring(); r != nil && resume {
		request.Header = http.Header{"Last-Event-Id": {ring.Mark(r.Epoch(), r.Checksum())}}
	}
	stream, err := c.rest.Open(ctx, endpoint, request)
	if problem, ok := errors.AsType[*wire.Problem](err); ok && problem.Status == http.StatusNotFound && c.Ring() != nil {
		return fmt.Errorf("%w: %w", ErrMismatch, err)
	}
	if err != nil {
		return err
	}
	defer stream.Close()
	c.watchdog.found()
	err = wire.ReadStream(watched{stream, &c.watchdog}, func(d *ring.Delta) error {
		if d != nil {
			c.watchdog.rest() // a slow Observe is not the connection's silence
			if err := c.accept(d); err != nil {
				return err
			}
		}
		if c.Ring() != nil {
			heard()
		}
		return nil
	})
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return fmt.Errorf("watching %s: %w", endpoint, err)
}

// accept verifies a snapshot or a delta, and publishes the epoch that it leads to.
func (c *Client) accept(d *ring.Delta) error {
	have := c.Ring()
	var next *ring.Ring
	var err error
	if d.Prev == 0 || have == nil {
		next, err = ring.Load(d)
	} else {
		next, err = have.Apply(d)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errUnusable, err)
	}
	if err := c.belongs(next); err != nil {
		return err
	}
	switch {
	case have == nil || next.Epoch() > have.Epoch():
		c.publish(next)
	case next.Checksum() != have.Checksum():
		return fmt.Errorf("%w: it is at epoch %d, which is older than the client's epoch %d or from another history", ErrMismatch, next.Epoch(), have.Epoch())
	}
	return nil
}

// belongs refuses any ring but the one that the client follows.
func (c *Client) belongs(r *ring.Ring) error {
	uid := c.config.UID
	if have := c.Ring(); have != nil {
		uid = have.UID()
	}
	if r.Name() != c.config.Ring || uid != "" && r.UID() != uid {
		return fmt.Errorf("%w: it is %s with uid %s, not %s with uid %s", ErrMismatch, r.Name(), r.UID(), c.config.Ring, uid)
	}
	return nil
}
