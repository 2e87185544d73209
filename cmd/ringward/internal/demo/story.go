package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// beat is the rest after each step, for the reader and for writes to pile up.
const beat = 900 * time.Millisecond

type step struct {
	title string
	do    func(context.Context) error
}

// play runs the steps, or as many as pass without a stale read.
func (d *demo) play(ctx context.Context) error {
	for i, s := range []step{
		{"Start n1, n2 and n3, and write without pause", d.join("n1", "n2", "n3")},
		{"Join n4: it copies its share while the writes go on", d.join("n4")},
		{"Join n5", d.join("n5")},
		{"Drain n1, and stop it", d.remove("n1")},
		{"kill -9 n2: two copies of its keys go on serving", d.kill("n2")},
		{"Restart n2 on its disk: nothing moves", d.restart("n2")},
		{"kill -9 n3, for good", d.kill("n3")},
		{"Remove n3: its keys are copied from the survivors", d.remove("n3")},
		{"Join n6", d.join("n6")},
	} {
		d.screen.heading(s.title)
		bounded, cancel := context.WithTimeout(ctx, patience)
		err := s.do(bounded)
		if cancel(); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return fmt.Errorf("step %q: %w", s.title, err)
		}
		if i == 0 {
			d.startTraffic(ctx)
		}
		select {
		case <-time.After(beat):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if d.traffic.Stats().Stale > 0 {
			break
		}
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
		return d.change(ctx, batch)
	}
}

func (d *demo) remove(id string) func(context.Context) error {
	return func(ctx context.Context) error {
		defer d.nodes[id].kill()
		return d.change(ctx, change.Batch{Leave: []string{id}})
	}
}

func (d *demo) kill(id string) func(context.Context) error {
	return func(ctx context.Context) error {
		d.nodes[id].kill()
		return d.until(ctx, id, func(n ring.Node) bool { return !n.Up })
	}
}

func (d *demo) restart(id string) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := d.spawn(ctx, id); err != nil {
			return err
		}
		return d.until(ctx, id, func(n ring.Node) bool { return n.Up && n.Addr == d.nodes[id].addr })
	}
}

// change asks again after an abort: on a busy machine, so short a lease can lapse.
func (d *demo) change(ctx context.Context, batch change.Batch) error {
	for {
		status, err := d.admin.Run(ctx, ringName, batch)
		if err == nil {
			return d.ring.WaitFor(ctx, status.Epoch)
		} else if status.State != change.Aborted {
			return err
		}
		d.screen.say(yellow, "  %s; asking again", err)
	}
}

func (d *demo) until(ctx context.Context, id string, done func(ring.Node) bool) error {
	for r := range d.ring.Watch(ctx) {
		if n, _ := r.Node(id); done(n) {
			return nil
		}
	}
	return ctx.Err()
}
