package coordinator

import (
	"cmp"
	"context"
	"time"

	"github.com/ringward/ringward/coordinator/load"
	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/traffic"
	"github.com/ringward/ringward/transition/balance"
)

// LoadPeriod is the default of Config.LoadPeriod.
const LoadPeriod = 5 * time.Second

func (c *Coordinator) startLoad() {
	c.config.LoadPeriod = cmp.Or(c.config.LoadPeriod, LoadPeriod)
	c.loads = load.NewLedger(c.store, c.config.LoadPeriod)
	c.tasks.Go(c.sweepLoad)
}

// sweepLoad frees expired reports until the coordinator closes.
func (c *Coordinator) sweepLoad() {
	tick := time.Tick(c.config.LoadPeriod)
	for {
		select {
		case <-tick:
			c.loads.Sweep()
		case <-c.life.Done():
			return
		}
	}
}

// ReportLoad replaces a reporter's last report.
func (c *Coordinator) ReportLoad(ctx context.Context, name string, sent traffic.LoadReport) (traffic.LoadReceipt, error) {
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return traffic.LoadReceipt{}, err
	}
	if sent.UID != "" && sent.UID != snap.Ring.UID() {
		return traffic.LoadReceipt{}, refusal.Conflict.Errorf("the report is for another ring named %s than this one, whose uid is %s", name, snap.Ring.UID())
	}
	report, err := balance.NewReport(sent, snap.Ring)
	if err != nil {
		return traffic.LoadReceipt{}, refusal.Invalid.Wrap(err)
	}
	if err := c.loads.Put(ctx, snap.Ring, report); err != nil {
		return traffic.LoadReceipt{}, err
	}
	return traffic.LoadReceipt{Every: ring.Duration(c.config.LoadPeriod)}, nil
}

// Load adds up a ring's reports.
func (c *Coordinator) Load(ctx context.Context, name string) (traffic.Load, error) {
	snap, err := c.snapshot(ctx, name)
	if err != nil {
		return traffic.Load{}, err
	}
	partitions := snap.Ring.Settings().Partitions
	turn, err := c.limiter.Enter(ctx, workqueue.Job{Large: partitions > largeSize || hasManyRanges(snap.Ring)})
	if err != nil {
		return traffic.Load{}, err
	}
	defer turn.Release()
	reports, newest, err := c.loads.Get(ctx, snap.Ring)
	if err != nil {
		return traffic.Load{}, err
	}
	sample := balance.Sum(reports, partitions)
	excess, why := balance.Overloaded(&snap.State, sample)
	// Only the leader's balancer knows why it leaves an overload alone.
	if whyNot := c.perRing(snap).whyNotRebalanced.Load(); whyNot != nil && len(excess) > 0 && c.Leading() {
		why = cmp.Or(*whyNot, why)
	}
	described := balance.Describe(snap.Ring, reports, sample, snap.Cordons.Drained()...)
	described.Time = newest
	described.Balancing = why
	return described, nil
}

// sampleLoad adds up a ring's reports. With an error, the sample has no load.
func (c *Coordinator) sampleLoad(ctx context.Context, r *ring.Ring) (balance.Sample, error) {
	reports, _, err := c.loads.Get(ctx, r)
	return balance.Sum(reports, r.Settings().Partitions), err
}
