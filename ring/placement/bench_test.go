package placement

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

func BenchmarkRebalance(b *testing.B) {
	for _, c := range []struct{ partitions, nodes, replicas int }{{16384, 100, 1}, {16384, 20, 3}, {ring.MaxRanges, 20, 3}, {ring.MaxRanges, 10000, 3}} {
		b.Run(fmt.Sprintf("%dx%d/%d", c.nodes, c.replicas, c.partitions), func(b *testing.B) {
			h := loadHistory(b, ring.Shared, c.partitions, c.replicas).grow(c.nodes, 3)
			h.place()
			h.load = zipf(1, c.partitions, 0.5)
			for p := range c.partitions / 2 { // more than one rebalance can even out, so that every goal is tried
				h.load[p] += 0.01
			}
			for b.Loop() {
				_, err := Place(h.request())
				require.NoError(b, err)
			}
		})
	}
}

func BenchmarkPlace(b *testing.B) {
	join := func(zones int) func(*history) { return func(h *history) { h.grow(1, zones) } }
	leave := func(h *history) { h.leave(h.nodes[len(h.nodes)/2].ID) }
	for _, c := range []struct {
		name                               string
		placement                          ring.Placement
		partitions, nodes, replicas, zones int
		// joins is how many of the nodes came one by one, which cuts the ring finer.
		joins  int
		change func(*history)
	}{
		{"join/100x1", ring.Balanced, 16384, 100, 1, 0, 0, join(0)},
		{"join/100x1/aged", ring.Balanced, 16384, 100, 1, 0, 99, join(0)},
		{"join/1000x3/3zones", ring.Balanced, 16384, 1000, 3, 3, 0, join(3)},
		{"join/1000x3/3zones/aged", ring.Balanced, 16384, 1000, 3, 3, 100, join(3)},
		{"leave/1000x3/3zones", ring.Balanced, 16384, 1000, 3, 3, 0, leave},
		{"first/1000x3/4zones", ring.Balanced, 16384, 0, 3, 4, 0, func(h *history) { h.grow(1000, 4) }},
		{"double/1000x3/4zones", ring.Balanced, 16384, 500, 3, 4, 0, func(h *history) { h.grow(500, 4) }},
		{"replicas/1000x3/4zones", ring.Balanced, 16384, 1000, 3, 4, 0, func(h *history) { h.replicas = 2 }},
		{"join/10000x3/3zones/1M", ring.Balanced, ring.MaxRanges, 10000 - 1, 3, 3, 0, join(3)},
		{"join/1000x3/3zones/tokens", ring.Tokens, 16384, 1000, 3, 3, 0, join(3)},
	} {
		b.Run(c.name, func(b *testing.B) {
			h := newHistory(b, func(s *ring.Settings) { s.Placement, s.Partitions, s.Replicas = c.placement, c.partitions, c.replicas })
			h.grow(c.nodes-c.joins, c.zones).place()
			for range c.joins {
				h.grow(1, c.zones).place()
			}
			c.change(h)
			b.ReportAllocs()
			for b.Loop() {
				_, err := Place(h.request())
				require.NoError(b, err)
			}
			b.ReportMetric(float64(h.ring.NumRanges()), "ranges")
		})
	}
}
