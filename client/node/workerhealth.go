package node

import "time"

// failuresWorthReporting keeps a connection that is lost once from looking like an outage.
const failuresWorthReporting = 3

// workerHealth tells the core when a partition's worker keeps failing.
type workerHealth struct {
	Ownership
	// failures counts those in a row. The first was at firstFailure.
	failures     int
	firstFailure time.Duration
	// reportedAsLasting says that the core knows that they have gone on for lease_ttl.
	reportedAsLasting bool
}

// watch calls run, and takes the worker to be well once that has lasted for lease_ttl.
func (h *workerHealth) watch(run func() error) error {
	forgotten := make(chan struct{})
	timer := time.AfterFunc(h.node.leaseTTL(), func() {
		defer close(forgotten)
		h.forgetFailures()
	})
	err := run()
	if !timer.Stop() {
		<-forgotten
	}
	return err
}

// noteReturn takes the result of a Run that has returned while the partition is owned.
func (h *workerHealth) noteReturn(err error) {
	if err == nil {
		h.forgetFailures()
		return
	}
	n := h.node
	if h.failures == 0 {
		h.firstFailure = n.now()
	}
	h.failures++
	lasted := n.now() - h.firstFailure
	isLasting := lasted >= n.leaseTTL()
	isNews := h.failures == failuresWorthReporting || isLasting && !h.reportedAsLasting
	if h.failures >= failuresWorthReporting && isNews {
		h.reportedAsLasting = isLasting
		n.update(func() { n.core.WorkerFails(h.Span, err, lasted) })
	}
}

func (h *workerHealth) forgetFailures() {
	if h.failures >= failuresWorthReporting {
		h.node.update(func() { h.node.core.WorkerRecovered(h.Span) })
	}
	h.failures = 0
	h.reportedAsLasting = false
}
