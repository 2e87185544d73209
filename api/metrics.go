package api

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/access"
)

func (s *server) metricsRoutes() {
	s.metrics.Follow(s.coordinator, s.keyring)
	handleRaw[struct{}, struct {
		Body string `contentType:"text/plain"`
	}](s, route{http.MethodGet, "/metrics", access.Reader, "metrics", "Prometheus metrics, of the rings that the caller may read"},
		func(c *gin.Context) error {
			s.metrics.Handler(s.coordinator, func(ring string) bool { return covers(c.Request.Context(), ring) }).ServeHTTP(c.Writer, c.Request)
			return nil
		})
}
