package rest

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Endpoints checks coordinators' URLs, and returns them as a Caller names them.
func Endpoints(given []string) ([]string, error) {
	if len(given) == 0 {
		return nil, errors.New("no coordinator given: name one, such as http://127.0.0.1:7400")
	}
	var endpoints []string
	for _, endpoint := range given {
		u, err := url.Parse(strings.TrimSpace(endpoint))
		// This comes first, since the other error quotes the URL.
		mayHoldSecret := strings.Contains(endpoint, "@") || err == nil && u.RawQuery != ""
		if mayHoldSecret {
			return nil, errors.New("a coordinator's URL must hold no credentials and no query: give the token separately")
		}
		if err != nil || !isHTTP(u) {
			return nil, fmt.Errorf("coordinator %q is not a URL such as http://127.0.0.1:7400", endpoint)
		}
		endpoints = append(endpoints, strings.TrimRight(u.String(), "/"))
	}
	return endpoints, nil
}

func isHTTP(u *url.URL) bool { return u.Host != "" && (u.Scheme == "http" || u.Scheme == "https") }

// StartingAt rotates what Endpoints returned so that it begins with first, if that
// is among them.
func StartingAt(endpoints []string, first string) []string {
	i := max(0, slices.Index(endpoints, first))
	return slices.Concat(endpoints[i:], endpoints[:i])
}

// Len returns the number of endpoints.
func (c *Caller) Len() int { return len(c.endpoints) }

// Endpoint returns the coordinator to try next.
func (c *Caller) Endpoint() string { return c.at(c.current.Load()) }

func (c *Caller) at(n uint32) string { return c.endpoints[n%uint32(len(c.endpoints))] }

// MovePast moves on from an endpoint that failed, unless another call has already.
func (c *Caller) MovePast(endpoint string) {
	if n := c.current.Load(); c.at(n) == endpoint {
		c.current.CompareAndSwap(n, n+1)
	}
}
