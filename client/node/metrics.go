package node

import (
	"io"
	"sync/atomic"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/metrics"
)

// metricsHook is what a node gives to its client. It adds the node's name and gauges,
// and passes that on to Config.Metrics.
type metricsHook struct {
	next metrics.Hook
	id   string
	// gate is nil at first, since the client is dialled before there is one.
	gate atomic.Pointer[handoff.Gate]
}

// hookForClient returns nil if the node has no metrics.
func (n *Node) hookForClient() metrics.Hook {
	if n.config.Metrics == nil {
		return nil
	}
	n.metrics.next = n.config.Metrics
	n.metrics.id = n.config.ID
	return &n.metrics
}

func (h *metricsHook) Open(source metrics.Source, ofClient func() metrics.Gauges) metrics.Recorder {
	source.Node = h.id
	return h.next.Open(source, func() metrics.Gauges {
		gauges := ofClient()
		if gate := h.gate.Load(); gate != nil {
			gauges.Owned = gate.ServedShare()
		}
		return gauges
	})
}

// copiedIn counts what is read from another node.
type copiedIn struct {
	from   io.Reader
	client *client.Client
}

func (c copiedIn) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	c.client.Count(metrics.BytesCopiedIn, uint64(n))
	return n, err
}

// copiedOut counts what is written to another node.
type copiedOut struct {
	to     io.Writer
	client *client.Client
}

func (c copiedOut) Write(p []byte) (int, error) {
	n, err := c.to.Write(p)
	c.client.Count(metrics.BytesCopiedOut, uint64(n))
	return n, err
}
