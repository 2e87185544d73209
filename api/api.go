// Package api serves the REST API, the watch stream and the OpenAPI document. It
// translates between HTTP and the coordinator, and decides nothing: package access
// says what a caller may do, and the coordinator does it.
//
// Every request passes the middleware in middleware.go, and then one handler. The
// handlers are in a file for each subject, such as changes.go, below their routes.
// gin does the routing, and huma parses requests and writes the OpenAPI document.
package api

import (
	"cmp"
	"log/slog"
	"net/http"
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
	// Keyring holds the credentials. Without one, or while it asks for none, every caller is an operator.
	Keyring *access.Keyring
	// Public accepts any Host header, and requests that a proxy passes on. It counts only while credentials are asked for.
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

	keyring *access.Keyring
	// localOnly refuses any request that shows signs of coming from another machine.
	localOnly   bool
	origins     http.CrossOriginProtection
	bodyTimeout time.Duration

	routes map[routeKey]*servedRoute
	// unknownRoute stands for every request that matches none of routes.
	unknownRoute *servedRoute
}

// configureLibraries sets what gin and huma keep in package variables.
var configureLibraries = sync.OnceFunc(func() {
	gin.SetMode(gin.ReleaseMode)
	huma.NewError = validationProblem
})

// New returns the handler of every route. Watch streams and replies that wait
// end with their request's context.
func New(c *coordinator.Coordinator, config Config) http.Handler {
	configureLibraries()
	if config.Metrics == nil {
		config.Metrics = metrics.New(config.Version)
	}
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	if config.Keyring == nil {
		config.Keyring = access.Empty(config.Log, false)
	}
	s := &server{
		coordinator:  c,
		engine:       gin.New(),
		metrics:      config.Metrics,
		log:          config.Log,
		keyring:      config.Keyring,
		localOnly:    !config.Public,
		bodyTimeout:  cmp.Or(config.BodyTimeout, 30*time.Second),
		routes:       map[routeKey]*servedRoute{},
		unknownRoute: &servedRoute{route{id: "unknown", role: access.Anyone}, config.Metrics.Requests("unknown")},
	}
	s.configureEngine()
	s.huma = humagin.New(s.engine, humaConfig(config.Version))

	s.healthRoutes()
	s.accessRoutes()
	s.credentialRoutes()
	s.coordinatorRoutes()
	s.metricsRoutes()
	s.ringRoutes()
	s.changeRoutes()
	s.lookupRoutes()
	s.rangeRoutes()
	s.partitionRoutes()
	s.historyRoutes()
	s.watchRoutes()
	s.leaseRoutes()
	s.backupRoutes()
	s.clusterRoutes()
	s.loadRoutes()
	s.availabilityRoutes()
	s.consoleRoutes()
	s.openAPIRoutes()
	return s.engine
}

func (s *server) configureEngine() {
	// A node id may hold an escaped slash, so gin must route by the escaped path. The
	// middleware unescapes the values: gin would turn a + into a space, as in a query.
	s.engine.UseEscapedPath = true
	s.engine.UnescapePathValues = false
	s.engine.HandleMethodNotAllowed = true
	s.engine.RedirectTrailingSlash = false
	s.engine.Use(s.middleware)
	s.engine.NoRoute(func(c *gin.Context) {
		s.fail(c, refusal.NotFound.Errorf("there is no such path: /openapi.json lists them, and a / in a node id is written %%2F"))
	})
	s.engine.NoMethod(func(c *gin.Context) {
		s.fail(c, problem(http.StatusMethodNotAllowed, "this path takes "+c.Writer.Header().Get("Allow")))
	})
}
