package plainstore

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/call"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
)

// Client reads and writes the store.
type Client struct {
	ring   *client.Client
	http   *http.Client
	quorum *call.Quorum[record] // nil on an exclusive ring
}

// NewClient returns a client of the store on the ring that c follows.
func NewClient(c *client.Client) (*Client, error) {
	kv := &Client{ring: c, http: http.DefaultClient}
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

// Close leaves the ring's client open.
func (c *Client) Close() error {
	if c.quorum == nil {
		return nil
	}
	return c.quorum.Close()
}

// Get returns a key's value, and whether it has one.
func (c *Client) Get(ctx context.Context, key string) (value []byte, found bool, err error) {
	var r record
	if c.quorum != nil {
		r, _, err = c.quorum.Read(ctx, key)
	} else {
		err = call.Owner(ctx, c.ring, key, guard.Read, func(ctx context.Context, ticket guard.Ticket) (err error) {
			r, _, err = c.get(ctx, ticket)
			return err
		})
	}
	// The caller gets a copy, since the quorum may still be sending r to a replica that lacks it.
	return bytes.Clone(r.Value), r.Present, err
}

// Put returns once every later Get sees the value.
func (c *Client) Put(ctx context.Context, key string, value []byte) error {
	r := record{Present: true, Value: value}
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

// get reads a record from the one node that the ticket names.
func (c *Client) get(ctx context.Context, ticket guard.Ticket) (r record, _ guard.Stamp, err error) {
	answer, err := c.send(ctx, ticket, http.MethodGet, nil)
	if err == nil {
		err = json.Unmarshal(answer, &r)
	}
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
	return io.ReadAll(reply.Body)
}
