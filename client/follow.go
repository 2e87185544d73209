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
	fromFile, err := c.readFile()
	if err != nil {
		return err
	}
	if fromFile != nil {
		c.publish(fromFile)
	}
	outcomes := make(chan error)
	dialed := make(chan struct{})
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
		c.tasks.Go(func() { c.keepFile(fromFile) })
	}
	return c.awaitContact(ctx, outcomes, fromFile)
}

// awaitContact returns once a coordinator has answered. After a failure at each of
// them it gives up if one refused, and otherwise makes do with the ring from the
// file, if there is one.
func (c *Client) awaitContact(ctx context.Context, outcomes <-chan error, fromFile *ring.Ring) error {
	hasFile := fromFile != nil
	var last, refusal error
	for attempts := 1; ; attempts++ {
		select {
		case last = <-outcomes:
		case <-ctx.Done():
			if hasFile && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return nil
			}
			return fmt.Errorf("ring %s: %w", c.config.Ring, errors.Join(ctx.Err(), last))
		}
		switch {
		case last == nil:
			return nil
		case errors.Is(last, ErrMismatch) && hasFile:
			refusal = fmt.Errorf("%w; if that is meant, delete %s", last, c.config.File)
		case errors.Is(last, ErrMismatch) || rest.Final(last):
			refusal = last
		}
		triedAll := attempts >= c.rest.Len()
		if triedAll && (refusal != nil || hasFile) {
			return refusal
		}
	}
}

// follow watches one coordinator after another until the client is closed. It calls
// outcome with nil when a watch makes contact, and with the reason when one ends.
func (c *Client) follow(outcome func(error)) {
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval = 50 * time.Millisecond
	pause.MaxInterval = 2 * time.Second
	needsSnapshot := false
	for {
		resumeFrom := c.Ring()
		if needsSnapshot {
			resumeFrom = nil
		}
		madeContact := false
		endpoint, err := c.watch(resumeFrom, func(endpoint string) {
			c.noteContact(endpoint)
			if !madeContact {
				madeContact = true
				outcome(nil)
			}
		})
		if c.life.Err() != nil {
			err = ErrClosed
		}
		if errors.Is(err, rest.ErrMoved) {
			needsSnapshot = needsSnapshot && !madeContact
			continue // the next coordinator has just answered, so the client counts as connected
		}
		c.noteDisconnected(err)
		outcome(err)
		c.rest.MovePast(endpoint)
		if errors.Is(err, errUnusable) {
			needsSnapshot = true // to resume would bring the same delta again
		} else if madeContact {
			needsSnapshot = false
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

// watch reads one stream of the next coordinator until it fails, and calls heard after
// each valid event. With a nil resumeFrom, the stream begins with a snapshot.
func (c *Client) watch(resumeFrom *ring.Ring, heard func(endpoint string)) (endpoint string, err error) {
	endpoint, ctx, cancel := c.rest.Stream(c.life)
	defer cancel(nil)
	c.silence.start(func() { cancel(errSilent) })
	defer c.silence.stop()

	request := rest.Request{Method: http.MethodGet, Path: rest.RingPath(c.config.Ring, "watch"), NeverGivesUp: true}
	if resumeFrom != nil {
		request.Header = http.Header{"Last-Event-Id": {ring.Mark(resumeFrom.Epoch(), resumeFrom.Checksum())}}
	}
	stream, err := c.rest.Open(ctx, endpoint, request)
	if rest.StatusOf(err) == http.StatusNotFound && c.Ring() != nil {
		return endpoint, fmt.Errorf("%w: %w", ErrMismatch, err)
	}
	if err != nil {
		return endpoint, err
	}
	defer stream.Close()
	c.silence.coordinatorAnswered()
	notice := func(text string) { c.rest.Notice(endpoint, text) }
	err = wire.ReadStreamWithNotices(timedReader{Reader: stream, silence: &c.silence}, func(d *ring.Delta) error {
		if d != nil { // nil is a keep-alive
			c.silence.stop() // a slow Observe is not the connection's silence
			if err := c.accept(d); err != nil {
				return err
			}
		}
		if c.Ring() != nil {
			heard(endpoint)
		}
		return nil
	}, notice)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return endpoint, fmt.Errorf("watching %s: %w", endpoint, err)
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
	if err := c.checkSameRing(next); err != nil {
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

// checkSameRing refuses any ring but the one that the client follows.
func (c *Client) checkSameRing(r *ring.Ring) error {
	uid := c.config.UID
	if have := c.Ring(); have != nil {
		uid = have.UID()
	}
	otherUID := uid != "" && r.UID() != uid
	if r.Name() != c.config.Ring || otherUID {
		return fmt.Errorf("%w: it is %s with uid %s, not %s with uid %s", ErrMismatch, r.Name(), r.UID(), c.config.Ring, uid)
	}
	return nil
}
