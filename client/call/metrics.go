package call

import (
	"errors"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/metrics"
)

// countFailure counts an attempt's error, unless that is nil or the node's last word.
func countFailure(c *client.Client, err error) {
	if err == nil {
		return
	}
	if errors.Is(err, guard.ErrUnknown) {
		c.Count(metrics.UnknownOutcomes, 1)
	} else if _, refused := errors.AsType[*guard.Refusal](err); refused {
		c.Count(metrics.RefusalsReceived, 1)
	}
}
