package client

import "github.com/ringward/ringward/client/metrics"

// Count adds to a counter of Config.Metrics, if that is set. Packages call and node do
// this; an application needs it only for requests that it routes by itself.
func (c *Client) Count(counter metrics.Counter, amount uint64) {
	if c.recorder != nil {
		c.recorder.Add(counter, amount)
	}
}

// openMetrics needs the ring.
func (c *Client) openMetrics() {
	if c.config.Metrics == nil {
		return
	}
	c.recorder = c.config.Metrics.Open(metrics.Source{Ring: c.config.Ring}, func() metrics.Gauges {
		status := c.Status()
		return metrics.Gauges{Epoch: status.Epoch, OutOfContact: status.OutOfContact}
	})
	c.tasks.Go(func() {
		<-c.life.Done()
		c.recorder.Close()
	})
}
