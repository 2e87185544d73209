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
	handleRaw[backupInput, backupOutput](s, route{
		id: "backup", method: http.MethodGet, path: backupPath, role: access.Operator,
		summary: "Every ring with its history, as of one instant; whole only if it ends with its checksum",
	}, s.backup)
}

type backupInput struct {
	Prefer string `header:"Prefer" doc:"With handling=lenient, what is damaged is left out, and named in lines that start with 'omitted'."`
}

type backupOutput struct {
	Body string `contentType:"application/octet-stream"`
}

func (s *server) backup(c *gin.Context) error {
	if _, err := parseQuery(c); err != nil {
		return err
	}
	ctx := c.Request.Context()
	if err := credentialOf(ctx).CheckBackup(); err != nil {
		return err
	}
	// A caller that does not ask for a partial backup would take it for a complete one.
	lenient := strings.Contains(c.GetHeader("Prefer"), "handling=lenient")
	err := s.coordinator.Backup(ctx, download{c}, coordinator.BackupRequest{By: credentialOf(ctx).Name, AllowPartial: lenient})
	if err == nil || !c.Writer.Written() {
		return err
	}
	// The status has left, so only a broken connection can tell the caller.
	s.log.Warn("a backup was cut short", "error", err)
	abortReply()
	return nil
}

// download sets its headers with its first bytes, so that an early error is still a problem document.
type download struct{ c *gin.Context }

func (d download) Write(data []byte) (int, error) {
	if !d.c.Writer.Written() {
		d.c.Header("Content-Type", backupType)
		d.c.Header("Cache-Control", "no-store")
	}
	return d.c.Writer.Write(data)
}
