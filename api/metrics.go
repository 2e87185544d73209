package api

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/access"
)

func (s *server) metricsRoutes() {
	s.metrics.Follow(s.coordinator, s.keyring)
	handleRaw[struct{}, metricsOutput](s, route{
		id: "metrics", method: http.MethodGet, path: "/metrics", role: access.Reader,
		summary: "Prometheus metrics, of the rings that the caller may read",
	}, s.serveMetrics)
}

type metricsOutput struct {
	Body string `contentType:"text/plain"`
}

func (s *server) serveMetrics(c *gin.Context) error {
	s.metrics.Handler(s.coordinator, credentialOf(c.Request.Context()).Covers).ServeHTTP(c.Writer, c.Request)
	return nil
}
