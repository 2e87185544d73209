// Package api serves the REST API, the watch stream and the OpenAPI document on
// gin. It translates between HTTP and the coordinator, and decides nothing.
package api

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"
	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/internal/access"
	"github.com/ringward/ringward/internal/refusal"
)

// Config has a usable zero value.
type Config struct {
	Version string
	Log     *slog.Logger
}

type server struct {
	coordinator *coordinator.Coordinator
	engine      *gin.Engine
	huma        huma.API
	log         *slog.Logger
	// roles has every route, by its method and its path as gin writes it.
	roles map[[2]string]access.Role
}

// configure sets what gin and huma keep in package variables.
var configure = sync.OnceFunc(func() {
	gin.SetMode(gin.ReleaseMode)
	huma.NewError = validationProblem
})

// New returns the handler of every route. Watch streams and replies that wait
// end with their request's context.
func New(c *coordinator.Coordinator, config Config) http.Handler {
	configure()
	s := &server{coordinator: c, engine: gin.New(), log: cmp.Or(config.Log, slog.New(slog.DiscardHandler)), roles: map[[2]string]access.Role{}}
	// gin would unescape a path as if it were a query, and turn a node id's + into a space.
	s.engine.UseEscapedPath, s.engine.UnescapePathValues = true, false
	s.engine.HandleMethodNotAllowed, s.engine.RedirectTrailingSlash = true, false
	s.engine.Use(normalize)
	s.engine.NoRoute(func(c *gin.Context) {
		s.fail(c, refusal.NotFound.Errorf("there is no such path: /openapi.json lists them, and a / in a node id is written %%2F"))
	})
	s.engine.NoMethod(func(c *gin.Context) {
		s.fail(c, problem(http.StatusMethodNotAllowed, "this path takes "+c.Writer.Header().Get("Allow")))
	})
	s.huma = humagin.New(s.engine, humaConfig(config.Version))

	s.huma.UseMiddleware(noteCaller)

	s.healthRoutes()
	s.accessRoutes()
	s.ringRoutes()
	s.changeRoutes()
	s.lookupRoutes()
	s.historyRoutes()
	s.watchRoutes()
	s.leaseRoutes()
	s.openAPIRoutes()
	return s.engine
}

// normalize unescapes path parameters, and takes any body for JSON: curl -d
// calls it a form unless told otherwise.
func normalize(c *gin.Context) {
	for i, param := range c.Params {
		c.Params[i].Value, _ = url.PathUnescape(param.Value) // net/http has refused bad escapes
	}
	delete(c.Request.Header, "Content-Type")
}

// route is one call of the API.
type route struct {
	method, path string
	// role is the least that may call it. A path's {ring} must also be among the caller's.
	role        access.Role
	id, summary string
}

const ringPath = "/v1/rings/{ring}"

// declare notes the role that a route needs. A route that is not declared is refused to all.
func (s *server) declare(r route) {
	if !r.role.Includes(access.Anyone) {
		panic("route " + r.id + " states no role")
	}
	s.roles[[2]string{r.method, strings.NewReplacer("{", ":", "}", "").Replace(r.path)}] = r.role
}

// mount serves a route that the OpenAPI document leaves out. Its path is as gin
// writes it, so it may end in *name.
func (s *server) mount(r route, handler gin.HandlerFunc) {
	s.declare(r)
	s.engine.Handle(r.method, r.path, handler)
}

func (s *server) operation(r route) huma.Operation {
	s.declare(r)
	return huma.Operation{
		Method: r.method, Path: r.path, OperationID: r.id, Summary: r.summary,
		MaxBodyBytes: wire.MaxBody + 1, BodyReadTimeout: bodyTimeout, // huma refuses a body of exactly its limit
	}
}

// handle serves a route whose request huma parses and validates from In.
func handle[In, Out any](s *server, r route, handler func(context.Context, *In) (*Out, error)) {
	huma.Register(s.huma, s.operation(r), func(ctx context.Context, in *In) (*Out, error) {
		out, err := handler(ctx, in)
		if err != nil {
			return nil, s.problemOf(err)
		}
		return out, nil
	})
}

// handleRaw documents a route from In and Out, and serves it with a plain gin
// handler, for streams and for where reflection would cost too much.
func handleRaw[In, Out any](s *server, r route, handler func(*gin.Context) error) {
	op := s.operation(r)
	op.Middlewares = huma.Middlewares{func(ctx huma.Context, _ func(huma.Context)) {
		c := humagin.Unwrap(ctx)
		if err := handler(c); err != nil {
			s.fail(c, err)
		}
	}}
	huma.Register(s.huma, op, func(context.Context, *In) (*Out, error) { return nil, nil })
}

func (s *server) fail(c *gin.Context, err error) {
	p := s.problemOf(err)
	body, _ := json.Marshal(p)
	c.Data(p.Status, p.ContentType(""), append(body, '\n'))
	c.Abort()
}

// reply is a body with status 200.
type reply[T any] struct{ Body T }

func answer[T any](body T, err error) (*reply[T], error) { return &reply[T]{body}, err }

// statusReply is a body with one of several statuses.
type statusReply[T any] struct {
	Status int
	Body   T
}
