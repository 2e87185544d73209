package api

import (
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/coordinator"
)

const (
	backupPath = "/v1/backup"
	backupType = "application/octet-stream"
)

func (s *server) backupRoutes() {
	handleRaw[struct {
		Prefer string `header:"Prefer" doc:"With handling=lenient, what is damaged is left out, and named in lines that start with 'omitted'."`
	}, struct {
		Body string `contentType:"application/octet-stream"`
	}](s,
		route{http.MethodGet, backupPath, access.Operator, "backup", "Every ring with its history, as of one instant; whole only if it ends with its checksum"}, s.backup)
}

func (s *server) backup(c *gin.Context) error {
	if _, err := parseQuery(c); err != nil {
		return err
	}
	ctx := c.Request.Context()
	if who := holder(ctx); len(who.Rings) > 0 {
		return forbidden("credential %s is limited to some rings, and a backup holds all", who.Name)
	}
	out := &download{c: c, stream: stream{w: c.Writer, control: http.NewResponseController(c.Writer.(unwrapper).Unwrap())}}
	// A caller that does not ask for a partial backup would take it for a complete one.
	lenient := strings.Contains(c.GetHeader("Prefer"), "handling=lenient")
	err := s.coordinator.Backup(ctx, out, coordinator.BackupRequest{By: caller(ctx), AllowPartial: lenient})
	if err == nil || !c.Writer.Written() {
		return err
	}
	// The status has left, so only a broken connection can tell the caller.
	s.log.Warn("a backup was cut short", "error", err)
	panic(http.ErrAbortHandler)
}

// download sets its headers with its first bytes, so that an early error is still a problem document.
type download struct {
	c *gin.Context
	stream
}

func (d *download) Write(data []byte) (int, error) {
	if !d.c.Writer.Written() {
		d.c.Header("Content-Type", backupType)
		d.c.Header("Cache-Control", "no-store")
	}
	if d.write(data); d.err != nil {
		return 0, d.err
	}
	return len(data), nil
}
