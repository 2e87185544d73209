package kv

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
)

// A key and a value are any bytes, or none, up to these lengths.
const (
	MaxKey   = 4 << 10
	MaxValue = 1 << 20
)

// maxRecord is more than any record takes as JSON, in which base64 adds a third
// to the key and the value.
const maxRecord = 2 * MaxValue

// ErrTooLong is wrapped by the error for a key or value past its limit.
var ErrTooLong = errors.New("too long")

// Client reads and writes the store. It is safe for concurrent use. A write whose
// error wraps guard.ErrUnknown may yet take effect.
type Client struct {
	ring   *client.Client
	http   *http.Client
	quorum *call.Quorum[record] // nil on an exclusive ring
}

// NewClient returns a client of the store on the ring that c follows.
func NewClient(c *client.Client) (*Client, error) {
	transport := &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute}
	kv := &Client{ring: c, http: &http.Client{Transport: transport}}
	if c.Ring().Settings().Handoff == ring.Exclusive {
		return kv, nil
	}
	quorum, err := call.NewQuorum(c, call.Replica[record]{Get: kv.get, Put: kv.put})
	if err != nil {
		return nil, err
	}
	kv.quorum = quorum
	return kv, nil
}

// Close closes the connections to the nodes. It leaves the ring's client open.
func (c *Client) Close() error {
	defer c.http.CloseIdleConnections()
	if c.quorum == nil {
		return nil
	}
	return c.quorum.Close()
}

// Get returns a key's value, and whether it has one.
func (c *Client) Get(ctx context.Context, key string) (value []byte, found bool, err error) {
	if err := checkLengths(key, nil); err != nil {
		return nil, false, err
	}
	r, err := c.read(ctx, key)
	// The caller gets a copy, since the quorum may still be sending r to a replica that lacks it.
	return bytes.Clone(r.Value), r.Present, err
}

// Put returns once the value is durable, and every later Get sees it.
func (c *Client) Put(ctx context.Context, key string, value []byte) error {
	return c.write(ctx, key, record{Present: true, Value: value})
}

// Delete returns once every later Get finds the key gone.
func (c *Client) Delete(ctx context.Context, key string) error {
	return c.write(ctx, key, record{Present: false})
}

func (c *Client) read(ctx context.Context, key string) (record, error) {
	if c.quorum != nil {
		r, _, err := c.quorum.Read(ctx, key)
		return r, err
	}
	var r record
	err := call.Owner(ctx, c.ring, key, guard.Read, func(ctx context.Context, ticket guard.Ticket) (err error) {
		r, _, err = c.get(ctx, ticket)
		return err
	})
	return r, err
}

func (c *Client) write(ctx context.Context, key string, r record) error {
	if err := checkLengths(key, r.Value); err != nil {
		return err
	}
	if c.quorum != nil {
		r.Value = bytes.Clone(r.Value) // the slowest replica is written after this returns
		_, err := c.quorum.Write(ctx, key, r)
		return err
	}
	// On an exclusive ring, the owner chooses the stamp.
	return call.Owner(ctx, c.ring, key, guard.Write, func(ctx context.Context, ticket guard.Ticket) error {
		return c.put(ctx, ticket, r, guard.Stamp{})
	})
}

func checkLengths(key string, value []byte) error {
	if len(key) > MaxKey {
		return fmt.Errorf("the key is %w: it may have %d bytes", ErrTooLong, MaxKey)
	}
	if len(value) > MaxValue {
		return fmt.Errorf("the value is %w: it may have %d bytes", ErrTooLong, MaxValue)
	}
	return nil
}

// get reads a record from the one node that the ticket names.
func (c *Client) get(ctx context.Context, ticket guard.Ticket) (record, guard.Stamp, error) {
	answer, err := c.send(ctx, ticket, http.MethodGet, nil)
	if err != nil {
		return record{}, guard.Stamp{}, err
	}
	var r record
	err = json.Unmarshal(answer, &r)
	return r, r.Stamp, err
}

// put writes a record to the one node that the ticket names.
func (c *Client) put(ctx context.Context, ticket guard.Ticket, r record, stamp guard.Stamp) error {
	r.Stamp = stamp
	_, err := c.send(ctx, ticket, http.MethodPut, r.encode())
	return err
}

func (c *Client) send(ctx context.Context, ticket guard.Ticket, method string, body []byte) ([]byte, error) {
	request, err := ticket.NewRequest(ctx, method, "/replica", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	reply, err := ticket.Do(c.http, request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	return io.ReadAll(http.MaxBytesReader(nil, reply.Body, maxRecord))
}
