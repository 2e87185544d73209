package main

import (
	"fmt"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

func mib(size float64) string { return fmt.Sprintf("%.0f MiB", size/(1<<20)) }

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

// size measures one coordinator with a large ring, and with many small ones.
func size() {
	header("One coordinator, one shared ring with live leases", "nodes", "watchers",
		"a join, until every watcher has stable", "idle, of a core", "memory", "nodes that lost a lease")
	for _, nodes := range []int{100, 1000} {
		oneLargeRing(nodes, 10*nodes)
	}
	header("One coordinator, many timed rings of three nodes and one watcher", "rings", "create and join all", "idle, of a core", "memory", "restart")
	for _, rings := range []int{100, 1000} {
		manyRings(rings)
	}
}

func oneLargeRing(count, watchers int) {
	const joins = 5
	s := serve()
	defer s.stop()
	must(s.PutRing(ctx, "r", change.Settings{}))
	nodes := s.startMembers("r", nodeIDs(count+joins))
	defer nodes.close()
	s.grow("r", count)
	c := cluster{s}.connectWatchers("r", watchers, gzipped)
	defer c.close()
	next := count
	join := median(joins, func() time.Duration {
		pauseBetweenRounds()
		next++
		return c.timeUntilReceived(4, func() { must(s.Run(ctx, "r", joining(nodeID(next-1)))) })
	})
	idle := s.idle()
	down := 0
	for _, n := range must(s.Ring(ctx, "r")).Nodes {
		if !n.Up {
			down++
		}
	}
	row(thousands(count), thousands(watchers), ms(join), percent(idle), mib(s.memory()), fmt.Sprint(down))
}

func manyRings(count int) {
	s := serve()
	name := func(i int) string { return fmt.Sprint("r", i) }
	create := timed(func() {
		each(count, 16, func(i int) {
			must(s.PutRing(ctx, name(i), change.Settings{Handoff: ring.Timed}))
			must(s.Run(ctx, name(i), joining(nodeIDs(3)...)))
		})
	})
	for i := range count {
		defer s.watch(name(i)).close()
	}
	idle, memory := s.idle(), s.memory()
	s.stop()
	restart := timed(func() { s = serveIn(s.dir) })
	s.stop()
	row(thousands(count), ms(create), percent(idle), mib(memory), ms(restart))
}
