package main

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/load"
	"github.com/ringward/ringward/ring"
)

// proxy sends the requests of one key to one backend.
type proxy struct {
	client *client.Client
	load   *load.Reporter
	// cookie names the session cookie. Without one, the key is the URL.
	cookie    string
	transport http.RoundTripper
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r, key := p.client.Ring(), req.Host+req.URL.RequestURI()
	if session, err := req.Cookie(p.cookie); err == nil {
		key = session.Value
	}
	p.load.Count(key, r.Hash(key))
	backend, ok := pick(r, key)
	if !ok {
		http.Error(w, "no backend is up", http.StatusServiceUnavailable)
		return
	}
	(&httputil.ReverseProxy{Transport: p.transport, Rewrite: func(out *httputil.ProxyRequest) {
		out.SetURL(&url.URL{Scheme: "http", Host: backend})
		out.Out.Host = req.Host
		out.SetXForwarded()
	}}).ServeHTTP(w, req)
}

// pick returns the address of a key's first owner that is up. If none is, it
// hashes again: every proxy then finds the same stand-in, a down backend's keys
// spread over all the others, and no other key moves.
func pick(r *ring.Ring, key string) (string, bool) {
	const attempts = 32
	hash := r.Hash(key)
	for attempt := range attempts {
		for _, owner := range r.RouteOfHash(hash).Read() {
			if n, _ := r.Node(owner.ID); n.Up {
				return owner.Addr, true
			}
		}
		hash = r.Hash(strconv.FormatUint(hash+uint64(attempt), 10))
	}
	for _, n := range r.Nodes() { // nearly all are down
		if n.Up {
			return n.Addr, true
		}
	}
	return "", false
}
