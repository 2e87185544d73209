package node

import (
	"context"

	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/metrics"
)

// jobKey is the context key of a callback's *handoff.Job.
type jobKey struct{}

// Progress tells the coordinator that a Store's Delete, Import or Digest is advancing. Give
// it the context of that call. A phase is aborted after phase_timeout without any
// progress. The bytes that Import reads count as progress by themselves.
func Progress(ctx context.Context) {
	if j, ok := ctx.Value(jobKey{}).(*handoff.Job); ok {
		j.Progress.Add(1)
	}
}

// jobContext returns the context that ends when the core cancels a job. It needs the lock.
func (n *Node) jobContext(parent context.Context, j *handoff.Job) context.Context {
	ctx, cancel := context.WithCancel(context.WithValue(parent, jobKey{}, j))
	n.cancelJob[j] = cancel
	return ctx
}

// runJob does nothing for a job whose callback or Store is not configured.
func (n *Node) runJob(ctx context.Context, j *handoff.Job) error {
	c := &n.config
	switch {
	case j.Kind == handoff.Persist:
		return n.dir.record(j.Disk)
	case j.Kind == handoff.Acquire || j.Kind == handoff.Release:
		n.runCallbacks(ctx, j)
	case j.Kind == handoff.Poll:
		return n.poll(ctx, j)
	case j.Kind == handoff.Repair:
		return n.mergeDifferences(ctx, j)
	case j.Kind == handoff.Purge:
		return n.leadPurge(ctx, j.Round)
	case j.Kind == handoff.Copy && c.Store != nil:
		return n.copyFromSource(ctx, j)
	case (j.Kind == handoff.Clear || j.Kind == handoff.Drop) && c.Store != nil:
		return c.Store.Delete(ctx, j.Spans)
	}
	return nil
}

func (n *Node) finishJob(ctx context.Context, j *handoff.Job, err error) {
	if err != nil && ctx.Err() == nil && !j.FailsQuietly {
		n.log.Warn("a handoff job failed and will be retried", "job", j.String(), "error", err)
	}
	if err == nil && j.Kind == handoff.Repair {
		n.client.Count(metrics.Repairs, 1)
	}
	n.update(func() {
		n.cancelJob[j]()
		delete(n.cancelJob, j)
		n.core.Finished(j, err)
	})
}
