package rest

import (
	"errors"
	"fmt"
	"net/http"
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

// Len returns the number of endpoints, given and learned.
func (c *Caller) Len() int { return len(c.inOrder()) }

// Endpoint returns the coordinator to try next.
func (c *Caller) Endpoint() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.order[0]
}

func (c *Caller) inOrder() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.order)
}

func (c *Caller) isGiven(endpoint string) bool { return slices.Contains(c.given, endpoint) }

// MovePast moves on from an endpoint that failed, unless another call has already.
func (c *Caller) MovePast(endpoint string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.order[0] == endpoint {
		c.order = append(c.order[1:], endpoint)
	}
}

// moveOn moves from an endpoint to one that answered before it did, unless another call has moved on already.
func (c *Caller) moveOn(from, to string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.order[0] == from && from != to {
		c.order = StartingAt(c.order, to)
	}
}

// clientFor returns the only client that may take the token to an endpoint.
func (c *Caller) clientFor(endpoint string) (*http.Client, error) {
	if c.isGiven(endpoint) {
		return c.http, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if client := c.learned[endpoint]; client != nil {
		return client, nil
	}
	return nil, errors.New("it is no longer among the coordinators")
}

// worthReporting chooses between the error that a call has so far and an endpoint's newer
// one. That a learned coordinator is out of reach must not hide what a given one answered.
func (c *Caller) worthReporting(soFar error, endpoint string, newer error) error {
	if soFar != nil && newer != nil && !c.isGiven(endpoint) && StatusOf(newer) == 0 {
		return soFar
	}
	return newer
}
