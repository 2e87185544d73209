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
	r := p.client.Ring()
	key := p.keyOf(req)
	p.load.Count(key, r.Hash(key))

	backend, ok := pickBackend(r, key)
	if !ok {
		http.Error(w, "no backend is up", http.StatusServiceUnavailable)
		return
	}
	forward := &httputil.ReverseProxy{
		Transport: p.transport,
		Rewrite: func(out *httputil.ProxyRequest) {
			out.SetURL(&url.URL{Scheme: "http", Host: backend})
			out.Out.Host = req.Host
			out.SetXForwarded()
		},
	}
	forward.ServeHTTP(w, req)
}

func (p *proxy) keyOf(req *http.Request) string {
	if session, err := req.Cookie(p.cookie); err == nil {
		return session.Value
	}
	return req.Host + req.URL.RequestURI()
}

// maxRehashes is how often pickBackend hashes again before it takes any backend.
const maxRehashes = 32

// pickBackend returns the address of a key's first owner that is up. If none is,
// it hashes the hash and tries that place on the ring. So every proxy finds the
// same backend, a down backend's keys spread over all the others, and no other
// key moves.
func pickBackend(r *ring.Ring, key string) (string, bool) {
	hash := r.Hash(key)
	for attempt := range maxRehashes {
		for _, owner := range r.RouteOfHash(hash).Read() {
			n, _ := r.Node(owner.ID)
			if n.Up {
				return owner.Addr, true
			}
		}
		hash = r.Hash(strconv.FormatUint(hash+uint64(attempt), 10))
	}
	// Nearly all backends are down.
	for _, n := range r.Nodes() {
		if n.Up {
			return n.Addr, true
		}
	}
	return "", false
}
