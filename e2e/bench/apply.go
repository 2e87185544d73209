package main

import (
	"bytes"
	"fmt"
	"time"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
)

// applying times what a client does with a join's announce: parse, apply, verify.
func applying() {
	s := serve()
	defer s.stop()
	header("A client applies a join", "nodes", "replicas", "ranges", "delta", "snapshot", "time")
	for _, shape := range []struct{ nodes, replicas int }{{10, 1}, {100, 1}, {100, 3}, {1000, 1}, {1000, 3}} {
		nodes, replicas := shape.nodes, shape.replicas
		name := fmt.Sprintf("r%d-%d", nodes, replicas)
		s.timedRing(name, ring.Balanced, replicas, nodes)
		before := must(s.Snapshot(ctx, name, admin.When{}))
		w := s.watch(name)
		snapshot := len(w.event())
		must(s.Run(ctx, name, joining(nodeID(nodes))))
		event := w.event()
		w.close()
		took := applyTime(before, event)
		row(fmt.Sprint(nodes), fmt.Sprint(replicas), fmt.Sprint(before.NumRanges()), kib(len(event)), kib(snapshot), fmt.Sprintf("%d µs", took.Microseconds()))
	}
}

// applyTime is the median time to parse an event of the watch stream, apply it and verify it.
func applyTime(before *ring.Ring, event []byte) time.Duration {
	return median(501, func() time.Duration {
		return timed(func() {
			_ = wire.ReadStream(bytes.NewReader(event), func(d *ring.Delta) error { // ends with its input
				must(before.Apply(d))
				return nil
			})
		})
	})
}

func kib[T int | float64](size T) string { return fmt.Sprintf("%.1f KiB", float64(size)/1024) }
