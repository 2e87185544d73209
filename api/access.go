package api

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/internal/access"
)

func (s *server) accessRoutes() {
	handleRaw[struct{}, reply[wire.Identity]](s, route{http.MethodGet, "/v1/whoami", access.Reader, "whoami", "Say who the caller is"}, func(c *gin.Context) error {
		c.JSON(http.StatusOK, wire.Identity{Name: c.RemoteIP(), Role: string(access.Operator), Rings: []string{}})
		return nil
	})
}
