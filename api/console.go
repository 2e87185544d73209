package api

import (
	"cmp"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/api/console"
	"github.com/ringward/ringward/internal/refusal"
)

func (s *server) consoleRoutes() {
	s.handleUndocumented(route{
		id: "console", method: http.MethodGet, path: "/", role: access.Anyone,
		summary: "The console",
	}, s.consoleFile)
	s.handleUndocumented(route{
		id: "console-file", method: http.MethodGet, path: "/console/{file}", role: access.Anyone,
		summary: "One of the console's files",
	}, s.consoleFile)
	handle(s, route{
		id: "overview", method: http.MethodGet, path: ringPath + "/overview", role: access.Reader,
		summary: "Sum up an epoch: each node's target, what moves, and a picture of the ring",
	}, s.overview)
}

func (s *server) consoleFile(c *gin.Context) {
	found := console.Serve(c.Writer, c.Request, cmp.Or(c.Param("file"), console.Page))
	if !found {
		s.fail(c, refusal.NotFound.Errorf("the console has no such file: open / instead"))
	}
}
