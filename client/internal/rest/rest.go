// Package rest sends requests to whichever coordinator answers. It knows no
// route of the API.
package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/ringward/ringward/client/internal/exchange"
)

// Timeout is how long one coordinator may take over a request that does not wait.
const Timeout = 15 * time.Second

// Caller remembers which coordinator answered last. It is safe for concurrent use.
type Caller struct {
	endpoints []string
	token     string
	http      *http.Client
	ownsHTTP  bool
	maxReply  int64
	// current counts the moves from one endpoint to the next.
	current atomic.Uint32
}

// New checks the endpoints. A nil client means one of the caller's own.
func New(endpoints []string, token string, client *http.Client) (*Caller, error) {
	endpoints, err := Endpoints(endpoints)
	if err != nil {
		return nil, err
	}
	c := &Caller{endpoints: endpoints, token: token, http: client, ownsHTTP: client == nil, maxReply: MaxReply}
	if c.ownsHTTP {
		c.http = &http.Client{Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 16, IdleConnTimeout: 90 * time.Second,
		}}
	}
	return c, nil
}

// Close closes idle connections, unless the HTTP client is somebody else's.
func (c *Caller) Close() {
	if c.ownsHTTP {
		c.http.CloseIdleConnections()
	}
}

// Request is one call.
type Request struct {
	Method, Path string
	Query        url.Values
	Header       http.Header
	Body         []byte
	// Wait is how long the coordinator is asked to hold its reply.
	Wait time.Duration
}

func (r Request) urlAt(endpoint string) string {
	query := url.Values{}
	maps.Copy(query, r.Query)
	if r.Wait > 0 {
		query.Set("wait", r.Wait.String())
	}
	if len(query) == 0 {
		return endpoint + r.Path
	}
	return endpoint + r.Path + "?" + query.Encode()
}

// Open sends a request to one endpoint, and returns the body of a success or
// else a *wire.Problem.
func (c *Caller) Open(ctx context.Context, endpoint string, r Request) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, r.Method, r.urlAt(endpoint), bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	if r.Header != nil {
		req.Header = r.Header.Clone()
	}
	if r.Body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	reply, err := exchange.Do(c.http, req, r.Wait)
	if err != nil {
		if failed, ok := errors.AsType[*url.Error](err); ok {
			err = failed.Err // the URL may hold a key
		}
		return nil, fmt.Errorf("cannot reach %s: %w", endpoint, err)
	}
	if reply.StatusCode/100 == 2 {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	return nil, problemOf(reply, endpoint, r.Path)
}

// Do tries each endpoint, and hands the first success to read. It tries them
// again only if the last was busy. Every call of the API is harmless to repeat.
func (c *Caller) Do(ctx context.Context, r Request, read func(io.Reader) error) error {
	return WhileBusy(ctx, func() error { return c.tryEach(ctx, r, read) })
}

func (c *Caller) tryEach(ctx context.Context, r Request, read func(io.Reader) error) (err error) {
	for range c.endpoints {
		endpoint := c.Endpoint()
		err = c.try(ctx, endpoint, r, read)
		if Conclusive(err) || errors.Is(ctx.Err(), context.Canceled) {
			break
		}
		// A deadline that passed is held against the endpoint, and a cancellation is not.
		c.MovePast(endpoint)
		if ctx.Err() != nil {
			break
		}
	}
	return err
}

func (c *Caller) try(ctx context.Context, endpoint string, r Request, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, r.Wait+Timeout)
	defer cancel()
	body, err := c.Open(ctx, endpoint, r)
	if err != nil {
		return err
	}
	defer body.Close()
	if err := readAtMost(body, c.maxReply, read); err != nil {
		return fmt.Errorf("reading the reply of %s: %w", endpoint, err)
	}
	return nil
}

// Get sends a request of any method, and decodes its JSON reply.
func Get[Out any](ctx context.Context, c *Caller, r Request) (out Out, err error) {
	err = c.Do(ctx, r, func(body io.Reader) error {
		out = *new(Out) // an earlier endpoint may have filled part of it
		return json.NewDecoder(body).Decode(&out)
	})
	return out, err
}

// Send is Get with a JSON body.
func Send[Out, In any](ctx context.Context, c *Caller, r Request, in In) (out Out, err error) {
	r.Body, err = json.Marshal(in)
	if err != nil {
		return out, err
	}
	return Get[Out](ctx, c, r)
}

// RingPath returns the path of a ring, or of something under it. Each part
// stays one segment whatever it holds.
func RingPath(ring string, parts ...string) string {
	path := "/v1/rings/" + url.PathEscape(ring)
	for _, part := range parts {
		path += "/" + url.PathEscape(part)
	}
	return path
}
