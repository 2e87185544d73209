package main

import (
	"fmt"
	"time"

	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

// submitting shows what a request costs the coordinator with few changes open, and with many.
// The joins stay open, since their nodes never start.
func submitting() {
	const rings, sampled = 3, 400
	s := serve()
	defer s.stop()
	var first, last time.Duration
	for i := range rings {
		name, next := fmt.Sprint("r", i), 0
		must(s.PutRing(ctx, name, change.Settings{}))
		submit := func(count int) time.Duration {
			return s.processorTime(func() {
				for range count {
					must(s.Submit(ctx, name, joining(nodeID(next)), 0))
					next++
				}
			})
		}
		first += submit(sampled)
		submit(transition.MaxOpen - 2*sampled)
		last += submit(sampled)
	}
	each := func(all time.Duration) string { return fmt.Sprintf("%d µs", all.Microseconds()/(rings*sampled)) }
	header("The coordinator's processor time for one join that is submitted over REST",
		fmt.Sprintf("0 to %d open", sampled), fmt.Sprintf("%d to %d open", transition.MaxOpen-sampled, transition.MaxOpen), "ratio")
	row(each(first), each(last), times(last, first))
}
