// Package rest sends requests to whichever coordinator answers, among those that it
// was given and those that it learns. It knows no route of the API but their list.
package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/internal/exchange"
)

// Timeout is how long one coordinator may take over a request that does not wait.
const Timeout = 15 * time.Second

const (
	maxIdleConns = 16
	idleTimeout  = 90 * time.Second
)

// Config is client/admin's, where its fields are described.
type Config struct {
	Endpoints   []string
	Token       string
	HTTPClient  *http.Client
	NoDiscovery bool
}

// Caller remembers which coordinator answered last, and learns of others. It is safe for concurrent use.
type Caller struct {
	given    []string
	token    string
	http     *http.Client
	ownsHTTP bool
	maxReply int64
	// transport has the settings with which learned coordinators are reached. It is nil if none may be.
	transport *http.Transport

	// life ends at Close, which then waits for tasks.
	life  context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup

	mu sync.Mutex
	// order has every endpoint, beginning with the one to try next. One that fails goes last.
	order     []string
	learned   map[string]*http.Client
	discovery discovery
	endStream context.CancelCauseFunc
}

// New checks the endpoints. Without an HTTPClient it makes one of its own.
func New(config Config) (*Caller, error) {
	given, err := Endpoints(config.Endpoints)
	if err != nil {
		return nil, err
	}
	c := &Caller{
		given: given, order: slices.Clone(given), token: config.Token, maxReply: MaxReply,
		http: config.HTTPClient, ownsHTTP: config.HTTPClient == nil,
		discovery: discovery{seed: maphash.MakeSeed()},
	}
	c.life, c.stop = context.WithCancel(context.Background())
	if c.ownsHTTP {
		c.http = &http.Client{Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: maxIdleConns, IdleConnTimeout: idleTimeout,
		}}
	}
	if !config.NoDiscovery {
		c.transport = verifiableTransport(c.http)
	}
	return c, nil
}

// Close stops learning, and closes idle connections but for those of somebody else's HTTP client.
func (c *Caller) Close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.tasks.Wait()
	for _, client := range c.learned { // only a task writes it
		client.CloseIdleConnections()
	}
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
	// NeverGivesUp says that the caller goes on to the next endpoint whatever this one
	// answers. So a learned coordinator's 401 is returned as the refusal that it is.
	NeverGivesUp bool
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
	reply, err := c.send(ctx, endpoint, r)
	if err != nil {
		return nil, err
	}
	return reply.Body, nil
}

func (c *Caller) send(ctx context.Context, endpoint string, r Request) (*http.Response, error) {
	client, err := c.clientFor(endpoint)
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %w", endpoint, err)
	}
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
	reply, err := exchange.Do(client, req, r.Wait)
	if err != nil {
		if failed, ok := errors.AsType[*url.Error](err); ok {
			err = failed.Err // the URL may hold a key
		}
		return nil, fmt.Errorf("cannot reach %s: %w", endpoint, err)
	}
	if reply.StatusCode/100 == 2 {
		return reply, nil
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusUnauthorized && !c.isGiven(endpoint) && !r.NeverGivesUp {
		// Its credentials file may differ, so this is no answer for the others.
		return nil, fmt.Errorf("%s, which was learned from another coordinator, does not take the token", endpoint)
	}
	return nil, problemOf(reply, endpoint, r.Path)
}

// Do tries each endpoint, and hands the first success to read. It tries them
// again only if the last was busy. Every call of the API is harmless to repeat.
func (c *Caller) Do(ctx context.Context, r Request, read func(io.Reader) error) error {
	return WhileBusy(ctx, func() error { return c.tryEach(ctx, r, read) })
}

func (c *Caller) tryEach(ctx context.Context, r Request, read func(io.Reader) error) (err error) {
	var tried []string
	for {
		untried := slices.DeleteFunc(c.inOrder(), func(endpoint string) bool { return slices.Contains(tried, endpoint) })
		if len(untried) == 0 {
			break
		}
		endpoint := untried[0]
		tried = append(tried, endpoint)
		err = c.worthReporting(err, endpoint, c.try(ctx, endpoint, r, read))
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
	reply, err := c.send(ctx, endpoint, r)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if err := readAtMost(reply.Body, c.maxReply, read); err != nil {
		return fmt.Errorf("reading the reply of %s: %w", endpoint, err)
	}
	c.Notice(endpoint, reply.Header.Get(wire.NoticeName))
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
