// Package rest sends requests to whichever coordinator answers. It knows no
// route of the API.
package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/internal/exchange"
)

// Patience is how long one coordinator may take over a request that does not wait.
const Patience = 15 * time.Second

// Caller remembers which coordinator answered last. It is safe for concurrent use.
type Caller struct {
	endpoints []string
	token     string
	http      *http.Client
	owned     bool
	maxReply  int64
	current   atomic.Uint32
}

// Endpoints checks coordinators' URLs, and returns them as a Caller names them.
func Endpoints(given []string) (endpoints []string, err error) {
	if len(given) == 0 {
		return nil, errors.New("no coordinator given: name one, such as http://127.0.0.1:7400")
	}
	for _, endpoint := range given {
		u, err := url.Parse(strings.TrimSpace(endpoint))
		switch {
		case err == nil && (u.User != nil || u.RawQuery != ""), strings.Contains(endpoint, "@"):
			return nil, errors.New("a coordinator's URL must hold no credentials and no query: give the token separately")
		case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
			return nil, fmt.Errorf("coordinator %q is not a URL such as http://127.0.0.1:7400", endpoint)
		}
		endpoints = append(endpoints, strings.TrimRight(u.String(), "/"))
	}
	return endpoints, nil
}

// New checks the endpoints. A nil client means one of the caller's own.
func New(endpoints []string, token string, client *http.Client) (*Caller, error) {
	endpoints, err := Endpoints(endpoints)
	if err != nil {
		return nil, err
	}
	c := &Caller{endpoints: endpoints, token: token, http: client, owned: client == nil, maxReply: MaxReply}
	if c.owned {
		c.http = &http.Client{Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 16, IdleConnTimeout: 90 * time.Second,
		}}
	}
	return c, nil
}

// Close closes idle connections, unless the HTTP client is somebody else's.
func (c *Caller) Close() {
	if c.owned {
		c.http.CloseIdleConnections()
	}
}

// Len returns the number of endpoints.
func (c *Caller) Len() int { return len(c.endpoints) }

// Endpoint returns the coordinator to try next.
func (c *Caller) Endpoint() string { return c.at(c.current.Load()) }

func (c *Caller) at(n uint32) string { return c.endpoints[n%uint32(len(c.endpoints))] }

// StartingAt returns what Endpoints gave, in its order, from the one that a
// Caller has named, if it is among them.
func StartingAt(endpoints []string, first string) []string {
	i := max(0, slices.Index(endpoints, first))
	return slices.Concat(endpoints[i:], endpoints[:i])
}

// Shun moves on from an endpoint that failed, unless another call has already.
func (c *Caller) Shun(endpoint string) {
	if n := c.current.Load(); c.at(n) == endpoint {
		c.current.CompareAndSwap(n, n+1)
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

// Open sends a request to one endpoint, and returns the body of a success or
// else a *wire.Problem.
func (c *Caller) Open(ctx context.Context, endpoint string, r Request) (io.ReadCloser, error) {
	target, query := endpoint+r.Path, url.Values{}
	if maps.Copy(query, r.Query); r.Wait > 0 {
		query.Set("wait", r.Wait.String())
	}
	if len(query) > 0 {
		target += "?" + query.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, r.Method, target, bytes.NewReader(r.Body))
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
	if to, ok := exchange.Redirect(reply); ok {
		return nil, &wire.Problem{Status: reply.StatusCode, Detail: fmt.Sprintf(
			"%s answered %d %s, a redirect to %.200s, and redirects are not followed: give the URL at which the coordinator itself answers",
			endpoint, reply.StatusCode, http.StatusText(reply.StatusCode), strings.TrimSuffix(to, r.Path))}
	}
	var problem wire.Problem
	_ = json.NewDecoder(io.LimitReader(reply.Body, 1<<16)).Decode(&problem) // a proxy's page is no problem document
	problem.Status, problem.RetryAfter = reply.StatusCode, retryAfter(reply)
	problem.Detail = cmp.Or(problem.Detail, fmt.Sprintf("%s answered %d %s", endpoint, reply.StatusCode, http.StatusText(reply.StatusCode)))
	return nil, &problem
}

// Final reports whether asking again would get the same answer.
func Final(err error) bool {
	problem, ok := errors.AsType[*wire.Problem](err)
	return ok && (problem.Status < 500 && problem.Status != http.StatusTooManyRequests || problem.Status == http.StatusInsufficientStorage)
}

// Conclusive reports whether a call needs no other coordinator: it has succeeded,
// or they would all refuse it. A redirect is a fault of one endpoint alone.
func Conclusive(err error) bool {
	problem, ok := errors.AsType[*wire.Problem](err)
	redirected := ok && problem.Status/100 == 3
	return err == nil || Final(err) && !redirected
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
		if c.Shun(endpoint); ctx.Err() != nil {
			break
		}
	}
	return err
}

func (c *Caller) try(ctx context.Context, endpoint string, r Request, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, r.Wait+Patience)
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

// Get sends a request and decodes its JSON reply.
func Get[Out any](ctx context.Context, c *Caller, r Request) (out Out, err error) {
	err = c.Do(ctx, r, func(body io.Reader) error {
		out = *new(Out)
		return json.NewDecoder(body).Decode(&out)
	})
	return out, err
}

// Send is Get with a JSON body.
func Send[Out, In any](ctx context.Context, c *Caller, r Request, in In) (out Out, err error) {
	if r.Body, err = json.Marshal(in); err != nil {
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
