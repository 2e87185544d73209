package api

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/traffic"
)

func (s *server) loadRoutes() {
	handle(s, route{http.MethodGet, ringPath + "/load", access.Reader, "get-load", "Read load by node, and the hot partitions and keys"}, s.load)
	handleRaw[struct {
		InRing
		Body traffic.LoadReport
	}, reply[traffic.LoadReceipt]](s, route{http.MethodPost, ringPath + "/load", access.Node, "report-load", "Report load, in place of the reporter's last report"}, s.reportLoad)
}

func (s *server) load(ctx context.Context, in *InRing) (*reply[traffic.Load], error) {
	return answer(s.coordinator.Load(ctx, in.Ring))
}

func (s *server) reportLoad(c *gin.Context) error {
	if b, ok := c.Request.Body.(*body); ok && b.longestList > traffic.MaxLoadPartitions {
		return refusal.Invalid.Errorf("a list of %d is over the limit of %d: send the hottest", b.longestList, traffic.MaxLoadPartitions)
	}
	data, err := readBody(c)
	if err != nil {
		return err
	}
	var report traffic.LoadReport
	err = unmarshal(data, &report)
	decoded(c.Request.Context())
	if err != nil {
		return refusal.Invalid.Errorf(`the body must be {"reporter", "partitions": [{"partition", "rate"}], "keys": [{"key" or "hash", "rate"}]}: %.200s`, err)
	}
	if err := mayActAs(holder(c.Request.Context()), report.Reporter); err != nil {
		return err
	}
	receipt, err := s.coordinator.ReportLoad(c.Request.Context(), c.Param("ring"), report)
	if err == nil {
		c.JSON(http.StatusOK, receipt)
	}
	return err
}
