package api

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/ringward/ringward/api/access"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring/traffic"
)

const loadPath = ringPath + "/load"

func (s *server) loadRoutes() {
	handle(s, route{
		id: "get-load", method: http.MethodGet, path: loadPath, role: access.Reader,
		summary: "Read load by node, and the hot partitions and keys",
	}, s.load)
	handleRaw[reportLoadInput, reply[traffic.LoadReceipt]](s, route{
		id: "report-load", method: http.MethodPost, path: loadPath, role: access.Node,
		summary: "Report load, in place of the reporter's last report",
	}, s.reportLoad)
}

func (s *server) load(ctx context.Context, in *InRing) (*reply[traffic.Load], error) {
	return answer(s.coordinator.Load(ctx, in.Ring))
}

type reportLoadInput struct {
	InRing
	Body traffic.LoadReport
}

// reportLoad is raw because huma would decode each large report twice.
func (s *server) reportLoad(c *gin.Context) error {
	ctx := c.Request.Context()
	report, err := decodeLoadReport(bodyOf(c.Request))
	if err != nil {
		return err
	}
	endDecoding(ctx)
	if err := credentialOf(ctx).CheckNodes(report.Reporter); err != nil {
		return err
	}
	receipt, err := s.coordinator.ReportLoad(ctx, c.Param("ring"), report)
	if err != nil {
		return err
	}
	c.JSON(http.StatusOK, receipt)
	return nil
}

func decodeLoadReport(b *body) (report traffic.LoadReport, err error) {
	if len(b.data) == 0 {
		return report, refusal.Invalid.Errorf("this call needs a JSON body: /openapi.json describes it")
	}
	if b.longestList > traffic.MaxLoadPartitions {
		return report, refusal.Invalid.Errorf("a list of %d is over the limit of %d: send the hottest", b.longestList, traffic.MaxLoadPartitions)
	}
	if err := unmarshal(b.data, &report); err != nil {
		return report, refusal.Invalid.Errorf(`the body must be {"reporter", "partitions": [{"partition", "rate"}], "keys": [{"key" or "hash", "rate"}]}: %.200s`, err)
	}
	return report, nil
}
