package api

import (
	"fmt"
	"net/http"
	"net/url"
	"runtime/debug"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/wire"
)

// lookupID is the one route whose cost is counted in nanoseconds. It takes no
// body, never asks who calls, and answers nothing but JSON. So once a lookup is
// authorized, the middleware does no more for it.
const lookupID = "lookup"

var nosniff = []string{"nosniff"}

// middleware is the only one. No handler runs unless it has checked the request's
// origin, its credential and its body, in that order.
func (s *server) middleware(c *gin.Context) {
	r, declared := s.routes[routeKey{c.Request.Method, c.FullPath()}]
	if !declared {
		r = s.unknownRoute
	}
	defer s.finish(c, r)
	if c.Request.ContentLength != 0 {
		// Also for a request that is refused: net/http reads some of its body before it answers.
		_ = http.NewResponseController(c.Writer).SetReadDeadline(time.Now().Add(s.bodyTimeout))
	}
	if r.id != lookupID {
		c.Writer.Header()["X-Content-Type-Options"] = nosniff
	}
	if !declared && c.FullPath() != "" {
		panic("the route is not declared, so it has no role")
	}
	for i, param := range c.Params {
		c.Params[i].Value, _ = url.PathUnescape(param.Value) // net/http has refused bad escapes
	}

	if err := s.checkOrigin(c.Request, r.role); err != nil {
		s.fail(c, err)
		return
	}
	who, err := s.authorize(c, r.role)
	if err != nil {
		s.fail(c, err)
		return
	}
	// A caller without a credential gets no memory for a body.
	if r.id == lookupID || r.role == access.Anyone {
		c.Next()
		return
	}

	if notice := s.notice(); notice != "" {
		c.Header(wire.NoticeName, notice)
	}
	release := setCaller(c, who)
	defer release()
	x := s.beginExchange(c, r.route)
	defer x.end(c)
	if err := x.takeBody(c.Request, r.route, s.bodyTimeout); err != nil {
		s.fail(c, err)
		return
	}
	c.Next()
	if x.readerDropped {
		abortReply()
	}
}

// abortReply breaks the connection, so that half a reply cannot pass for a whole one.
func abortReply() { panic(http.ErrAbortHandler) }

// finish counts a request, and answers for a handler that panicked. It logs no
// URL and no header: they hold users' keys and tokens.
func (s *server) finish(c *gin.Context, r *servedRoute) {
	r.requests.Inc()
	if cause := recover(); cause != nil {
		if cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares it the same way
			s.log.Error("handler panicked", "route", r.id, "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
		}
		if c.Writer.Written() {
			s.metrics.Failed(r.id, http.StatusInternalServerError)
			abortReply()
		}
		clear(c.Writer.Header())
		s.fail(c, problem(http.StatusInternalServerError, "the coordinator hit a bug: its log has the details"))
	}
	if status := c.Writer.Status(); status >= http.StatusBadRequest {
		s.metrics.Failed(r.id, status)
		s.log.Debug("request refused", "route", r.id, "status", status, "from", c.RemoteIP())
	}
}
