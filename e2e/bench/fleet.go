package main

import (
	"fmt"
	"slices"
	"sync"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

func nodeID(i int) string { return fmt.Sprintf("10.0.%d.%d:11211", i/250, 1+i%250) }

func nodeIDs(count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = nodeID(i)
	}
	return ids
}

func joining(ids ...string) (b change.Batch) {
	for _, id := range ids {
		b.Join = append(b.Join, change.Member{ID: id, Fields: change.Fields{Addr: id}})
	}
	return b
}

// grow joins nodes. A balanced ring gets them in up to a hundred transitions,
// since one that was placed all at once has unrealistically few ranges.
func (s *server) grow(name string, nodes int) {
	step := nodes
	if must(s.Ring(ctx, name)).Placement == ring.Balanced {
		step = max(1, nodes/100)
	}
	for ids := range slices.Chunk(nodeIDs(nodes), step) {
		must(s.Run(ctx, name, joining(ids...)))
	}
}

// timedRing creates a ring whose transitions wait for nothing.
func (s *server) timedRing(name string, placement ring.Placement, replicas, nodes int) {
	must(s.PutRing(ctx, name, change.Settings{
		Placement: placement, Replicas: replicas, Handoff: ring.Timed, Tuning: change.Tuning{Overlap: new(ring.Duration(0))},
	}))
	s.grow(name, nodes)
}

func (s *server) dial(name string) *client.Client {
	return must(client.Dial(ctx, client.Config{Endpoints: []string{s.url}, Ring: name}))
}

// each runs f for 0 to count-1, at most width at a time.
func each(count, width int, f func(i int)) {
	var tasks sync.WaitGroup
	for first := range min(width, count) {
		tasks.Go(func() {
			for i := first; i < count; i += width {
				f(i)
			}
		})
	}
	tasks.Wait()
}
