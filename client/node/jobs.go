package node

import (
	"context"

	"github.com/ringward/ringward/client/internal/handoff"
)

type jobKey struct{}

// Progress tells the coordinator that a Store's Delete or Import is getting on,
// given the context of that call. A phase is aborted after phase_timeout without
// any; the bytes that Import reads count by themselves.
func Progress(ctx context.Context) {
	if j, ok := ctx.Value(jobKey{}).(*handoff.Job); ok {
		j.Progress.Add(1)
	}
}

// track returns the context that ends when the core cancels a job.
func (n *Node) track(parent context.Context, j *handoff.Job) context.Context {
	ctx, cancel := context.WithCancel(context.WithValue(parent, jobKey{}, j))
	n.jobs[j] = cancel
	return ctx
}

func (n *Node) run(ctx context.Context, j *handoff.Job) error {
	switch c := &n.config; {
	case j.Kind == handoff.Persist:
		return n.dir.record(j.Disk)
	case j.Kind == handoff.Acquire && c.Acquire != nil:
		return c.Acquire(ctx, n.ownerships(j.Owned))
	case j.Kind == handoff.Release && c.Release != nil:
		c.Release(n.ownerships(j.Owned))
	case j.Kind == handoff.Copy && c.Store != nil:
		return n.copy(ctx, j)
	case (j.Kind == handoff.Clear || j.Kind == handoff.Drop) && c.Store != nil:
		return c.Store.Delete(ctx, j.Spans)
	}
	return nil
}

func (n *Node) finish(ctx context.Context, j *handoff.Job, err error) {
	if err != nil && ctx.Err() == nil {
		n.log.Warn("a handoff step failed and will be retried", "step", j.String(), "error", err)
	}
	n.update(func() {
		n.jobs[j]()
		delete(n.jobs, j)
		n.core.Finished(j, err)
	})
}
