package httpproxy

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"

	"github.com/ringward/ringward/sidecar/internal/requestkey"
)

// loopHeader is that of RFC 8586. Via would do too, but it turns off compression in nginx.
const loopHeader = "Cdn-Loop"

// refusal is a reply of the proxy's own. Its text names no backend.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

// exchange is one request on its way. It is also where the reply is written.
type exchange struct {
	http.ResponseWriter
	controller *http.ResponseController
	key        string
	// body is nil if the request has none.
	body *requestBody
	// offered says that the present backend's transport has taken the request once.
	offered bool
}

type exchangeKey struct{}

func exchangeOf(r *http.Request) *exchange { return r.Context().Value(exchangeKey{}).(*exchange) }

// Unwrap lets the reverse proxy take over the connection for a WebSocket.
func (e *exchange) Unwrap() http.ResponseWriter { return e.ResponseWriter }

func (e *exchange) WriteHeader(status int) {
	if status >= http.StatusOK {
		header := e.Header()
		if header["Content-Type"] == nil {
			header["Content-Type"] = nil // or net/http would guess one
		}
		// The rest of an unread body must never be taken for the next request.
		if e.body != nil && !e.body.complete.Load() {
			header.Set("Connection", "close")
		}
	}
	e.ResponseWriter.WriteHeader(status)
}

// Write sends each piece at once. The reverse proxy does so only for a reply of unknown length.
func (e *exchange) Write(data []byte) (int, error) {
	n, err := e.ResponseWriter.Write(data)
	if err != nil {
		return n, err
	}
	return n, e.controller.Flush()
}

// refuse leaves the flushing to net/http, which then states the reply's length.
func (e *exchange) refuse(r *refusal) {
	e.Header().Set("Content-Type", "text/plain; charset=utf-8")
	e.Header().Set("X-Content-Type-Options", "nosniff")
	e.WriteHeader(r.status)
	_, _ = e.ResponseWriter.Write([]byte(r.text + "\n")) // the client may be gone
}

// forward handles one request.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request) {
	e := &exchange{ResponseWriter: w, controller: http.NewResponseController(w)}
	r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, e))
	if r.ContentLength != 0 {
		// A backend may reply while the body is still arriving. HTTP/1 always allows this.
		_ = e.controller.EnableFullDuplex()
		e.body = p.newRequestBody(r, e.controller)
		defer e.body.abandon()
		r.Body = e.body
	}
	if refused := p.check(r); refused != nil {
		e.refuse(refused)
		return
	}
	requestkey.KeepEscapes(r.URL)
	var err error
	e.key, err = p.keyOf(r)
	if err != nil {
		e.refuse(&refusal{http.StatusBadRequest, err.Error()})
		return
	}
	p.reverse.ServeHTTP(e, r)
}

// check returns why a request goes to no backend, or nil.
func (p *Proxy) check(r *http.Request) *refusal {
	isOwnMark := func(marks string) bool { return strings.Contains(marks, p.loopMark) }
	switch {
	case r.Method == http.MethodConnect:
		return &refusal{http.StatusNotImplemented, "this is a reverse proxy, and does not take CONNECT"}
	case r.URL.Opaque != "":
		return &refusal{http.StatusBadRequest, "the request's target must be a path, or a URL with a host"}
	case r.ContentLength > p.config.MaxBody:
		return bodyTooLarge(p.config.MaxBody)
	case slices.ContainsFunc(r.Header[loopHeader], isOwnMark):
		return &refusal{http.StatusLoopDetected, "the request came back to the proxy: a member's address leads to it"}
	}
	return nil
}

func (p *Proxy) keyOf(r *http.Request) (string, error) {
	key, err := p.key.Of(r)
	if errors.Is(err, requestkey.ErrMissing) && !p.config.RequireKey {
		var byURL requestkey.Spec
		return byURL.Of(r)
	}
	return key, err
}

func (p *Proxy) newReverseProxy() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite:      p.rewrite,
		Transport:    router{p},
		ErrorHandler: answerFailure,
		BufferPool:   new(bufferPool),
		ErrorLog:     slog.NewLogLogger(p.config.Logger.Handler(), slog.LevelWarn),
	}
}

func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	// The reverse proxy drops what it cannot parse of a query, and copies the trailers
	// before they have arrived.
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	r.Out.Trailer = r.In.Trailer
	if r.Out.Body != nil {
		r.Out.Body = r.In.Body // the reverse proxy's wrapper would be closed by a failure to connect
	}
	r.Out.Header[loopHeader] = append(r.Out.Header[loopHeader], p.loopMark)
	dropHTTP2Upgrade(r.Out.Header)
	maps.DeleteFunc(r.Out.Header, func(name string, _ []string) bool { return posesAsForwarded(name) })

	keepIfTrusted := func(names ...string) {
		for _, name := range names {
			if p.config.TrustForwarded && r.In.Header[name] != nil {
				r.Out.Header[name] = r.In.Header[name]
			}
		}
	}
	keepIfTrusted("X-Forwarded-For") // SetXForwarded adds to it, and replaces the others
	r.SetXForwarded()
	keepIfTrusted("X-Forwarded-Host", "X-Forwarded-Proto", "Forwarded")
}

// dropHTTP2Upgrade ignores an offer that some clients make with every request. If the
// backend took it, the client's later requests would all go there, whatever their keys,
// and with headers that the proxy never sees.
func dropHTTP2Upgrade(header http.Header) {
	if strings.Contains(strings.ToLower(header.Get("Upgrade")), "h2c") {
		header.Del("Upgrade")
		header.Del("Connection")
	}
}

// posesAsForwarded reports a name such as X_Forwarded_For, which CGI and WSGI take for X-Forwarded-For.
func posesAsForwarded(name string) bool {
	return strings.Contains(name, "_") && strings.HasPrefix(strings.ToLower(strings.ReplaceAll(name, "_", "-")), "x-forwarded-")
}

// answerFailure replies to a request that got no reply from a backend.
func answerFailure(_ http.ResponseWriter, r *http.Request, err error) {
	e := exchangeOf(r)
	refused, isRefusal := errors.AsType[*refusal](err)
	switch {
	case e.failedByClient():
		refused = e.body.failure.Load()
	case !isRefusal:
		refused = &refusal{http.StatusBadGateway, "the request could not be passed on"}
	}
	e.refuse(refused)
}

func (e *exchange) failedByClient() bool { return e.body != nil && e.body.failure.Load() != nil }

// bufferPool spares each reply the allocation of a buffer to copy it through.
type bufferPool struct{ pool sync.Pool }

type copyBuffer [32 << 10]byte

func (p *bufferPool) Get() []byte {
	buffer, ok := p.pool.Get().(*copyBuffer)
	if !ok {
		buffer = new(copyBuffer)
	}
	return buffer[:]
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*copyBuffer)(buffer)) }
