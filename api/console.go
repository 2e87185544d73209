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
	s.mount(route{http.MethodGet, "/", access.Anyone, "console", "The console"}, s.consoleFile)
	s.mount(route{http.MethodGet, "/console/:file", access.Anyone, "console-file", "One of the console's files"}, s.consoleFile)
	handle(s, route{http.MethodGet, ringPath + "/overview", access.Reader, "overview", "Sum up an epoch: each node's target, what moves, and a picture of the ring"}, s.overview)
}

func (s *server) consoleFile(c *gin.Context) {
	if !console.Serve(c.Writer, c.Request, cmp.Or(c.Param("file"), console.Page)) {
		s.fail(c, refusal.NotFound.Errorf("the console has no such file: open / instead"))
	}
}
