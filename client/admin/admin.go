// Package admin makes typed calls to a coordinator's REST API, and fails over
// between coordinators. It keeps no ring and decides nothing.
//
// A call that the coordinator refuses returns a *wire.Problem.
package admin

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/internal/rest"
	"github.com/ringward/ringward/ring/change"
)

// Config says how to reach the coordinators.
type Config struct {
	// Endpoints are URLs such as "http://127.0.0.1:7400".
	Endpoints []string
	// Token is a bearer credential, if the coordinators ask for one.
	Token string
	// HTTPClient is for TLS settings. It must have no Timeout.
	HTTPClient *http.Client
	// NoDiscovery keeps to Endpoints, in their order. Otherwise the client learns the other
	// coordinators that it can verify, and picks one so that clients are spread evenly.
	NoDiscovery bool
}

// Client is safe for concurrent use.
type Client struct{ rest *rest.Caller }

// New checks the config. It makes no call.
func New(config Config) (*Client, error) {
	caller, err := rest.New(rest.Config(config))
	if err != nil {
		return nil, err
	}
	return &Client{rest: caller}, nil
}

// Close closes idle connections.
func (c *Client) Close() { c.rest.Close() }

// StatusOf returns the HTTP status with which a call was refused, or zero.
func StatusOf(err error) int { return rest.StatusOf(err) }

// Rings lists the rings that the credential may read. It leaves out damaged ones.
func (c *Client) Rings(ctx context.Context) ([]wire.Ring, error) {
	list, err := c.ListRings(ctx)
	return list.Rings, err
}

// ListRings is Rings together with the rings that are damaged.
func (c *Client) ListRings(ctx context.Context) (wire.Rings, error) {
	return rest.Get[wire.Rings](ctx, c.rest, rest.Request{Method: http.MethodGet, Path: "/v1/rings"})
}

// PutRing creates a ring, or changes the settings of one that exists.
func (c *Client) PutRing(ctx context.Context, name string, settings change.Settings) (wire.Ring, error) {
	return rest.Send[wire.Ring](ctx, c.rest, rest.Request{Method: http.MethodPut, Path: rest.RingPath(name)}, settings)
}

// CreateRing creates a ring. If there is one of that name, it fails with status
// 409 and changes nothing.
func (c *Client) CreateRing(ctx context.Context, name string, settings change.Settings) (wire.Ring, error) {
	request := rest.Request{Method: http.MethodPut, Path: rest.RingPath(name), Query: url.Values{"create_only": {"true"}}}
	return rest.Send[wire.Ring](ctx, c.rest, request, settings)
}

// Ring returns a ring as it is now.
func (c *Client) Ring(ctx context.Context, name string) (wire.Ring, error) {
	return rest.Get[wire.Ring](ctx, c.rest, ringGet(name, nil))
}

// DeleteRing deletes a ring and its history. One with members needs force.
func (c *Client) DeleteRing(ctx context.Context, name string, force bool) error {
	return c.delete(ctx, rest.RingPath(name), url.Values{"force": {strconv.FormatBool(force)}})
}

func (c *Client) delete(ctx context.Context, path string, query url.Values) error {
	return c.rest.Do(ctx, rest.Request{Method: http.MethodDelete, Path: path, Query: query}, func(io.Reader) error { return nil })
}

// ringGet returns a GET of something under a ring.
func ringGet(ring string, query url.Values, parts ...string) rest.Request {
	return rest.Request{Method: http.MethodGet, Path: rest.RingPath(ring, parts...), Query: query}
}

// heldRequest returns a request whose reply the coordinator may hold for wait.
func heldRequest(method, path string, wait time.Duration) rest.Request {
	return rest.Request{Method: method, Path: path, Query: url.Values{}, Wait: wait}
}

func decimal(n uint64) string { return strconv.FormatUint(n, 10) }
