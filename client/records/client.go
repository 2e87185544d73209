package records

import (
	"bytes"
	"context"
	"net/http"
	"time"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/call"
)

// ClientConfig is what a Client may need besides its ring. The zero value will do.
type ClientConfig struct {
	// HTTPClient calls the nodes, with whatever TLS settings or credentials they need.
	HTTPClient *http.Client
	// Earlier is as in Config.
	Earlier *Earlier
}

// Client reads and writes the store. It is safe for concurrent use. A write whose
// error wraps guard.ErrUnknown may yet take effect. A call whose context has no
// deadline ends after call.Timeout.
type Client struct {
	config ClientConfig
	http   *http.Client
	many   *call.Many[Record]
}

// NewClient returns a client of the store on the ring that c follows.
func NewClient(c *client.Client, config ClientConfig) (*Client, error) {
	store := &Client{config: config, http: config.HTTPClient}
	if store.http == nil {
		store.http = newHTTPClient()
	}
	many, err := call.NewMany(c, store.send)
	if err != nil {
		return nil, err
	}
	store.many = many
	return store, nil
}

func newHTTPClient() *http.Client {
	return &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute}}
}

// Close ends all calls. It leaves the ring's client open.
func (c *Client) Close() error {
	if c.config.HTTPClient == nil {
		defer c.http.CloseIdleConnections()
	}
	return c.many.Close()
}

// Get returns a key's value, and whether it has one.
func (c *Client) Get(ctx context.Context, key string) (value []byte, found bool, err error) {
	result := c.GetMany(ctx, []string{key})[0]
	return result.Value, result.Found, result.Err
}

// Put returns once the value is durable, and every later Get sees it.
func (c *Client) Put(ctx context.Context, key string, value []byte) error {
	return c.WriteMany(ctx, []Write{{Key: key, Value: value}})[0]
}

// Delete returns once every later Get finds the key gone.
func (c *Client) Delete(ctx context.Context, key string) error {
	return c.WriteMany(ctx, []Write{{Key: key, Delete: true}})[0]
}

// Result is what Get would return for one key.
type Result struct {
	Value []byte
	Found bool
	Err   error
}

// GetMany is Get for each key, with one request for each node. The results are in
// the order of the keys, and are no snapshot.
func (c *Client) GetMany(ctx context.Context, keys []string) []Result {
	results := make([]Result, len(keys))
	valid := make([]string, 0, len(keys))
	for i, key := range keys {
		results[i].Err = checkLengths(len(key), 0)
		if results[i].Err == nil {
			valid = append(valid, key)
		}
	}
	read := c.many.Read(ctx, valid)
	for i := range results {
		if results[i].Err != nil {
			continue
		}
		results[i].Err = read[0].Err
		if record := read[0].Value; read[0].Err == nil && record.Found() {
			// The caller gets a copy, since the record may still be on its way to a replica that lacks it.
			results[i] = Result{Value: bytes.Clone(record.Value), Found: true}
		}
		read = read[1:]
	}
	return results
}

// Write is one Put or Delete of WriteMany.
type Write struct {
	Key   string
	Value []byte
	// Delete removes the key, whatever Value is.
	Delete bool
}

// WriteMany is Put or Delete for each write, and returns their errors in order, so
// errors.Join tells whether all succeeded. Each succeeds or fails by itself. Of
// several writes to one key only the last is sent, and its result stands for them all.
func (c *Client) WriteMany(ctx context.Context, writes []Write) []error {
	errs := make([]error, len(writes))
	keys := make([]string, 0, len(writes))
	values := make([]Record, 0, len(writes))
	places := make(map[string]int, len(writes))
	for i, w := range writes {
		if w.Delete {
			w.Value = nil
		}
		errs[i] = checkLengths(len(w.Key), len(w.Value))
		if errs[i] != nil {
			continue
		}
		// The value is copied, since the slowest replica is written after this returns.
		record := Record{Deleted: w.Delete, Value: bytes.Clone(w.Value)}
		if place, repeated := places[w.Key]; repeated {
			values[place] = record
			continue
		}
		places[w.Key] = len(keys)
		keys = append(keys, w.Key)
		values = append(values, record)
	}
	results := c.many.Write(ctx, keys, values)
	for i, w := range writes {
		if errs[i] == nil {
			errs[i] = results[places[w.Key]].Err
		}
	}
	return errs
}
