package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"runtime/debug"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringward/ringward/api/access"
)

// declared is a route that is served.
type declared struct {
	route
	requests prometheus.Counter
}

// lookupID is the one route whose cost is counted in nanoseconds. It neither
// waits, nor asks who calls, nor answers anything but JSON.
const lookupID = "lookup"

var nosniff = []string{"nosniff"}

// gate is the only middleware. No handler runs unless it has checked the
// request's origin, its credential and its body, in that order.
func (s *server) gate(c *gin.Context) {
	r, known := s.routes[[2]string{c.Request.Method, c.FullPath()}]
	if !known {
		r = s.unknown
	}
	defer s.finish(c, r)
	if c.Request.ContentLength != 0 {
		// Also for a request that is refused: net/http reads some of its body before it answers.
		_ = http.NewResponseController(c.Writer).SetReadDeadline(time.Now().Add(s.bodyTimeout))
	}
	if r.id != lookupID {
		c.Writer.Header()["X-Content-Type-Options"] = nosniff
	}
	if !known && c.FullPath() != "" {
		panic("the route is not declared, so it has no role")
	}
	for i, param := range c.Params {
		c.Params[i].Value, _ = url.PathUnescape(param.Value) // net/http has refused bad escapes
	}
	who, err := s.admit(c, r)
	if err != nil {
		s.fail(c, err)
		return
	}
	// Strangers get no memory for their bodies, and a lookup has no use for one.
	if r.id == lookupID || r.role == access.Anyone {
		c.Next()
		return
	}
	defer introduce(c, who)()
	x := s.beginExchange(c, r.route)
	defer x.end(c)
	if err := x.takeBody(c.Request, r.route, s.bodyTimeout); err != nil {
		s.fail(c, err)
		return
	}
	c.Next()
	if x.cutShort {
		panic(http.ErrAbortHandler) // half a reply must not pass for a whole one
	}
}

func (s *server) admit(c *gin.Context, r *declared) (*access.Holder, error) {
	if err := s.checkOrigin(c.Request, r.role); err != nil {
		return nil, err
	}
	return s.authorize(c, r.role)
}

// introduce puts the caller in the request's context, which then ends with the credential.
func introduce(c *gin.Context, who *access.Holder) (done func()) {
	ctx, done := c.Request.Context(), func() {}
	var credential *access.Credential
	if who == nil {
		credential = &access.Credential{Name: c.RemoteIP(), Role: access.Operator}
	} else {
		credential = &who.Credential
		ctx, done = who.Bound(ctx)
	}
	c.Request = c.Request.WithContext(context.WithValue(ctx, callerKey{}, credential))
	return done
}

// finish counts a request, and answers for a handler that panicked. It logs no
// URL and no header: they hold users' keys and tokens.
func (s *server) finish(c *gin.Context, r *declared) {
	r.requests.Inc()
	if cause := recover(); cause != nil {
		if cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares it the same way
			s.log.Error("handler panicked", "route", r.id, "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
		}
		if c.Writer.Written() {
			s.metrics.Failed(r.id, http.StatusInternalServerError)
			panic(http.ErrAbortHandler) // half a reply must not pass for a whole one
		}
		clear(c.Writer.Header())
		s.fail(c, problem(http.StatusInternalServerError, "the coordinator hit a bug: its log has the details"))
	}
	if status := c.Writer.Status(); status >= http.StatusBadRequest {
		s.metrics.Failed(r.id, status)
		s.log.Debug("request refused", "route", r.id, "status", status, "from", c.RemoteIP())
	}
}
