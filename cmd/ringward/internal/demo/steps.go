package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// pauseAfterStep lets the reader follow, and writes pile up.
const pauseAfterStep = 900 * time.Millisecond

type step struct {
	title string
	do    func(context.Context) error
}

// runSteps stops early at a stale read, which the audit then reports.
func (d *demo) runSteps(ctx context.Context) error {
	steps := []step{
		{"Start n1, n2 and n3, and write without pause", d.join("n1", "n2", "n3")},
		{"Join n4: it copies its share while the writes go on", d.join("n4")},
		{"Join n5", d.join("n5")},
		{"Drain n1, and stop it", d.remove("n1")},
		{"kill -9 n2: two copies of its keys go on serving", d.kill("n2")},
		{"Restart n2 on its disk: nothing moves", d.restart("n2")},
		{"kill -9 n3, for good", d.kill("n3")},
		{"Remove n3: its keys are copied from the survivors", d.remove("n3")},
		{"Join n6", d.join("n6")},
	}
	for i, s := range steps {
		if err := d.runStep(ctx, s); err != nil {
			return err
		}
		if i == 0 { // from here on, there are nodes to write to
			d.startTraffic(ctx)
		}
		select {
		case <-time.After(pauseAfterStep):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if d.traffic.Stats().Stale > 0 {
			break
		}
	}
	return nil
}

func (d *demo) runStep(ctx context.Context, s step) error {
	d.screen.heading(s.title)
	bounded, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	err := s.do(bounded)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		return fmt.Errorf("step %q: %w", s.title, err)
	}
	return nil
}

func (d *demo) join(ids ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		var batch change.Batch
		for _, id := range ids {
			if err := d.spawn(ctx, id); err != nil {
				return err
			}
			batch.Join = append(batch.Join, change.Member{ID: id, Fields: change.Fields{Addr: d.nodes[id].addr}})
		}
		return d.runChange(ctx, batch)
	}
}

func (d *demo) remove(id string) func(context.Context) error {
	return func(ctx context.Context) error {
		defer d.nodes[id].kill()
		return d.runChange(ctx, change.Batch{Leave: []string{id}})
	}
}

func (d *demo) kill(id string) func(context.Context) error {
	return func(ctx context.Context) error {
		d.nodes[id].kill()
		return d.waitForNode(ctx, id, func(n ring.Node) bool { return !n.Up })
	}
}

func (d *demo) restart(id string) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := d.spawn(ctx, id); err != nil {
			return err
		}
		return d.waitForNode(ctx, id, func(n ring.Node) bool { return n.Up && n.Addr == d.nodes[id].addr })
	}
}

// runChange asks again after an abort, since on a busy machine a node may lose
// so short a lease.
func (d *demo) runChange(ctx context.Context, batch change.Batch) error {
	for {
		status, err := d.admin.Run(ctx, ringName, batch)
		if err == nil {
			return d.ring.WaitFor(ctx, status.Epoch)
		}
		if status.State != change.Aborted {
			return err
		}
		d.screen.say(yellow, "  %s; asking again", err)
	}
}

func (d *demo) waitForNode(ctx context.Context, id string, done func(ring.Node) bool) error {
	for r := range d.ring.Watch(ctx) {
		n, _ := r.Node(id)
		if done(n) {
			return nil
		}
	}
	return ctx.Err()
}
