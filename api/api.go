// Package api serves the REST API, the watch stream and the OpenAPI document on
// gin. It translates between HTTP and the coordinator, and decides nothing.
package api

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"
	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/metrics"
	"github.com/ringward/ringward/coordinator"
	"github.com/ringward/ringward/internal/refusal"
)

// Config has a usable zero value, which serves only its own machine.
type Config struct {
	Version string
	// Keyring holds the credentials. Without one, every caller is an operator.
	Keyring *access.Keyring
	// Public admits any Host header, and what proxies pass on. It needs a Keyring.
	Public bool
	// BodyTimeout is how long a sender may take over a body: 30 s by default.
	BodyTimeout time.Duration
	Metrics     *metrics.Metrics
	Log         *slog.Logger
}

type server struct {
	coordinator *coordinator.Coordinator
	engine      *gin.Engine
	huma        huma.API
	metrics     *metrics.Metrics
	log         *slog.Logger

	keyring     *access.Keyring
	local       bool
	origins     http.CrossOriginProtection
	bodyTimeout time.Duration
	// routes are by method, and path as gin writes it. unknown stands for all others.
	routes  map[[2]string]*declared
	unknown *declared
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
	s := &server{
		coordinator: c, engine: gin.New(), metrics: config.Metrics, log: cmp.Or(config.Log, slog.New(slog.DiscardHandler)),
		keyring: config.Keyring, local: config.Keyring == nil || !config.Public, bodyTimeout: cmp.Or(config.BodyTimeout, 30*time.Second),
		routes: map[[2]string]*declared{},
	}
	if s.metrics == nil {
		s.metrics = metrics.New(config.Version)
	}
	s.unknown = &declared{route{id: "unknown", role: access.Anyone}, s.metrics.Requests("unknown")}
	// gin would unescape a path as if it were a query, and turn a node id's + into a space.
	s.engine.UseEscapedPath, s.engine.UnescapePathValues = true, false
	s.engine.HandleMethodNotAllowed, s.engine.RedirectTrailingSlash = true, false
	s.engine.Use(s.gate)
	s.engine.NoRoute(func(c *gin.Context) {
		s.fail(c, refusal.NotFound.Errorf("there is no such path: /openapi.json lists them, and a / in a node id is written %%2F"))
	})
	s.engine.NoMethod(func(c *gin.Context) {
		s.fail(c, problem(http.StatusMethodNotAllowed, "this path takes "+c.Writer.Header().Get("Allow")))
	})
	s.huma = humagin.New(s.engine, humaConfig(config.Version))

	s.healthRoutes()
	s.accessRoutes()
	s.metricsRoutes()
	s.ringRoutes()
	s.changeRoutes()
	s.lookupRoutes()
	s.historyRoutes()
	s.watchRoutes()
	s.leaseRoutes()
	s.backupRoutes()
	s.loadRoutes()
	s.consoleRoutes()
	s.openAPIRoutes()
	return s.engine
}

// route is one call of the API.
type route struct {
	method, path string
	// role is the least that may call it. A path's {ring} must also be among the caller's.
	role        access.Role
	id, summary string
}

const ringPath = "/v1/rings/{ring}"

var ginPath = strings.NewReplacer("{", ":", "}", "").Replace

// declare notes the role that a route needs. A route that is not declared is refused to all.
func (s *server) declare(r route) {
	if !r.role.Includes(access.Anyone) {
		panic("route " + r.id + " states no role")
	}
	s.routes[[2]string{r.method, ginPath(r.path)}] = &declared{r, s.metrics.Requests(r.id)}
}

// mount serves a route that the OpenAPI document leaves out. Its path is as gin
// writes it, so it may end in *name.
func (s *server) mount(r route, handler gin.HandlerFunc) {
	s.declare(r)
	s.engine.Handle(r.method, r.path, handler)
}

func (s *server) operation(r route) huma.Operation {
	s.declare(r)
	op := huma.Operation{
		Method: r.method, Path: r.path, OperationID: r.id, Summary: r.summary,
		MaxBodyBytes: -1, BodyReadTimeout: -1, // gate has read the body
		Responses: s.refusals(r.role != access.Anyone),
	}
	if r.role != access.Anyone {
		op.Security = []map[string][]string{{bearerScheme: {string(r.role)}}}
	}
	return op
}

// handle serves a route whose request huma parses and validates from In. One
// that gives a statusReply names the statuses that it has beside 200.
func handle[In, Out any](s *server, r route, handler func(context.Context, *In) (*Out, error), statuses ...int) {
	op := s.operation(r)
	huma.Register(s.huma, op, func(ctx context.Context, in *In) (*Out, error) {
		decoded(ctx)
		out, err := handler(ctx, in)
		if err != nil {
			return nil, s.problemOf(err)
		}
		return out, nil
	})
	alsoAnswers(&op, statuses) // the document shares op's map of replies
}

// handleRaw documents a route from In and Out, and serves it with a plain gin
// handler, for streams and for where reflection would cost too much.
func handleRaw[In, Out any](s *server, r route, handler func(*gin.Context) error) {
	op := s.operation(r)
	s.engine.Handle(r.method, ginPath(r.path), func(c *gin.Context) {
		if err := handler(c); err != nil {
			s.fail(c, err)
		}
	})
	s.describe(&op, reflect.TypeFor[In](), reflect.TypeFor[Out]())
	s.huma.OpenAPI().AddOperation(&op)
}

func (s *server) fail(c *gin.Context, err error) {
	p := s.problemOf(err)
	body, _ := json.Marshal(p)
	maps.Copy(c.Writer.Header(), p.GetHeaders())
	c.Writer.Header()["X-Content-Type-Options"] = nosniff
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
