package api

import (
	"context"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ringward/ringward/api/access"
)

const (
	ringPath = "/v1/rings/{ring}"
	nodePath = ringPath + "/nodes/{id}"
)

// route is one call of the API. It is served by handle, handleRaw or handleUndocumented.
type route struct {
	method, path string
	// role is the least that may call it. The credential must also cover a path's {ring}.
	role access.Role
	// id names the call in the OpenAPI document, the metrics and the log.
	id      string
	summary string
}

// routeKey has a path as gin writes it.
type routeKey struct{ method, path string }

// servedRoute is what the middleware knows of a route.
type servedRoute struct {
	route
	requests prometheus.Counter
}

// ginPath turns /v1/rings/{ring} into /v1/rings/:ring.
var ginPath = strings.NewReplacer("{", ":", "}", "").Replace

// declare tells the middleware of a route. It refuses to serve one that is not declared.
func (s *server) declare(r route) {
	if !r.role.Includes(access.Anyone) {
		panic("route " + r.id + " states no role")
	}
	s.routes[routeKey{r.method, ginPath(r.path)}] = &servedRoute{r, s.metrics.Requests(r.id)}
}

// handle serves a route. huma fills In from the request and validates it, by its struct
// tags. A handler that returns a statusReply lists the statuses that it has beside 200.
func handle[In, Out any](s *server, r route, handler func(context.Context, *In) (*Out, error), otherStatuses ...int) {
	s.declare(r)
	op := s.operation(r)
	huma.Register(s.huma, op, func(ctx context.Context, in *In) (*Out, error) {
		endDecoding(ctx)
		out, err := handler(ctx, in)
		if err != nil {
			return nil, s.problemOf(err)
		}
		return out, nil
	})
	for _, status := range otherStatuses {
		addStatus(&op, status) // the document shares op's map of replies
	}
}

// handleRaw serves a route with a plain gin handler, for streams and for where
// reflection would cost too much. In and Out only describe it in the OpenAPI document.
func handleRaw[In, Out any](s *server, r route, handler func(*gin.Context) error) {
	s.declare(r)
	s.engine.Handle(r.method, ginPath(r.path), func(c *gin.Context) {
		if err := handler(c); err != nil {
			s.fail(c, err)
		}
	})
	op := s.operation(r)
	s.describe(&op, reflect.TypeFor[In](), reflect.TypeFor[Out]())
	s.huma.OpenAPI().AddOperation(&op)
}

// handleUndocumented serves a route that the OpenAPI document leaves out.
func (s *server) handleUndocumented(r route, handler gin.HandlerFunc) {
	s.declare(r)
	s.engine.Handle(r.method, ginPath(r.path), handler)
}

// reply is a body with status 200.
type reply[T any] struct{ Body T }

func answer[T any](body T, err error) (*reply[T], error) { return &reply[T]{body}, err }

// statusReply is a body with one of several statuses.
type statusReply[T any] struct {
	Status int
	Body   T
}
