package console_test

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// proxy stands between the browser and a coordinator, and can be made to misbehave.
type proxy struct {
	*httptest.Server
	// forward passes a request on as it is.
	forward http.Handler
	handler atomic.Pointer[http.Handler]
}

func startProxy(t *testing.T, coordinatorURL string) *proxy {
	target, err := url.Parse(coordinatorURL)
	require.NoError(t, err)
	p := &proxy{forward: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Host = r.In.Host
		},
		ErrorLog: log.New(io.Discard, "", 0),
	}}
	p.serve(p.forward)
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*p.handler.Load()).ServeHTTP(w, r) }))
	t.Cleanup(p.Close)
	return p
}

// serve has a handler answer all requests from now on.
func (p *proxy) serve(handler http.Handler) { p.handler.Store(&handler) }

// intercept has a handler answer the requests that match, and passes on the others.
func (p *proxy) intercept(matches func(*http.Request) bool, handler http.HandlerFunc) {
	p.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if matches(r) {
			handler(w, r)
		} else {
			p.forward.ServeHTTP(w, r)
		}
	}))
}

// forwardTwice passes a request on two times, and drops the replies. Both must be a success.
func (p *proxy) forwardTwice(t *testing.T, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	assert.NoError(t, err)
	for range 2 {
		r.Body = io.NopCloser(bytes.NewReader(body))
		reply := httptest.NewRecorder()
		p.forward.ServeHTTP(reply, r)
		assert.Less(t, reply.Code, 300, reply.Body.String())
	}
}
