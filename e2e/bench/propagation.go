package main

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

var (
	propagationRounds = flag.Int("propagation-rounds", 15, "propagation: of how many changes to take the median")
	fewestWatchers    = flag.Int("propagation-watchers", 1000, "propagation: how many watchers to have, and then five times as many")
)

// slowRounds is for the cases that take about a second a round.
const slowRounds = 3

// pauseBetweenRounds makes changes come alone, as they do in production. Ringward
// and etcd get the same pause.
func pauseBetweenRounds() {
	runtime.GC()
	time.Sleep(150 * time.Millisecond)
}

// propagation times a join's announce on a default ring of 100 nodes, from the
// start of the request to its arrival at the last watcher.
func propagation() {
	header("From the request to the last watcher, median", "members", "watchers", "Ringward", "etcd watch, same bytes",
		"server memory a watcher: Ringward", "etcd")
	var events joinEvents
	var variations [][]string
	for _, members := range []int{1, 3} {
		for _, size := range []int{*fewestWatchers, 5 * *fewestWatchers} {
			c := coordinators(members)
			events = c[0].prepareJoins()
			ours := c.fanOut(size, gzipped)
			if members == 1 {
				variations = append(variations, c.variations(size, events, ours.took))
			}
			stopAndRemove(c)
			theirs := etcdFanOut(members, size, events.delta, *propagationRounds)
			row(fmt.Sprint(members), thousands(size), ms(ours.took), msAndTimes(theirs.took, ours.took), kib(ours.memory), kib(theirs.memory))
		}
	}
	header("On one member", "watchers", "Ringward, plain stream", "Ringward, until real clients answer", "etcd watch, whole ring in one key")
	for _, cells := range variations {
		row(cells...)
	}
	fmt.Printf("\nThe delta has %s and the whole ring %s.\n", kib(len(events.delta)), kib(len(events.whole)))
}

func msAndTimes(slow, fast time.Duration) string { return ms(slow) + " (" + times(slow, fast) + ")" }

// variations returns a row of the second table.
func (c cluster) variations(size int, events joinEvents, usual time.Duration) []string {
	uncompressed := c.fanOut(size, plain)
	clients := c[0].clients(size)
	answering := c.announce(clients, slowRounds)
	clients.close()
	whole := etcdFanOut(len(c), size, events.whole, slowRounds)
	return []string{thousands(size), ms(uncompressed.took), ms(answering), msAndTimes(whole.took, usual)}
}

// joinEvents are a ring's snapshot, and the delta that announces a join.
type joinEvents struct{ whole, delta []byte }

// prepareJoins makes the ring "r", on which a join stays in announce until it is aborted.
func (s *server) prepareJoins() joinEvents {
	must(s.PutRing(ctx, "r", change.Settings{Tuning: change.Tuning{LeaseTTL: new(ring.Duration(time.Hour))}}))
	nodes := s.startMembers("r", nodeIDs(101))
	s.grow("r", 100)
	nodes.close() // their leases last
	w := s.watch("r")
	defer w.close()
	whole := slices.Clone(w.event())
	join := must(s.Submit(ctx, "r", joining(nodeID(100)), 0))
	delta := w.event()
	must(s.Abort(ctx, "r", join.ID))
	return joinEvents{whole: whole, delta: delta}
}

// fanOut is how long a change takes to reach the last watcher, and the servers' memory for each.
type fanOut struct {
	took   time.Duration
	memory float64
}

func (c cluster) fanOut(size int, e encoding) fanOut {
	empty := c.memory()
	watchers := c.connectWatchers("r", size, e)
	defer watchers.close()
	took := c.announce(watchers, *propagationRounds)
	return fanOut{took: took, memory: (c.memory() - empty) / float64(size)}
}

// announce has the members take turns to get the request, since only one of them leads.
func (c cluster) announce(watchers *watcherGroup, rounds int) time.Duration {
	round := 0
	return median(rounds, func() time.Duration {
		round++
		s := c.at(round)
		var join change.Status
		pauseBetweenRounds()
		took := watchers.timeUntilReceived(1, func() { join = must(s.Submit(ctx, "r", joining(nodeID(100)), 0)) })
		watchers.timeUntilReceived(1, func() { must(s.Abort(ctx, "r", join.ID)) })
		return took
	})
}

func (s *server) clients(size int) *watcherGroup {
	c := newWatcherGroup(size)
	c.timeUntilReceived(1, func() {
		each(size, 16, func(i int) {
			one := must(client.Dial(ctx, client.Config{Endpoints: []string{s.url}, Ring: "r", Observe: func(*ring.Ring) { c.received() }}))
			c.closers[i] = func() { _ = one.Close() }
		})
	})
	return c
}

// etcdFanOut times a Put. As with Ringward, each watcher has a connection of its own,
// and the members share the watchers and take turns to get the request.
func etcdFanOut(members, size int, value []byte, rounds int) fanOut {
	servers := etcdMembers(members)
	defer stopAndRemove(servers)
	connect := func(i int) *clientv3.Client {
		return must(clientv3.New(clientv3.Config{Endpoints: []string{servers.at(i).url}, Logger: zap.NewNop()}))
	}
	c := newWatcherGroup(size)
	text := string(value)
	writers := make([]*clientv3.Client, members)
	for i := range writers {
		writers[i] = connect(i)
		defer writers[i].Close()
		must(writers[i].Put(ctx, "ring", text))
	}
	for _, writer := range writers {
		must(writer.Get(ctx, "ring")) // so that no member has a Put still to apply
	}
	empty := servers.memory()
	each(size, 16, func(i int) {
		etcd := connect(i)
		replies := etcd.Watch(ctx, "ring", clientv3.WithCreatedNotify())
		<-replies
		c.closers[i] = func() { _ = etcd.Close() }
		c.tasks.Go(func() {
			for reply := range replies {
				for range reply.Events {
					c.received()
				}
			}
		})
	})
	defer c.close()
	round := 0
	took := median(rounds, func() time.Duration {
		round++
		pauseBetweenRounds()
		return c.timeUntilReceived(1, func() { must(writers[round%members].Put(ctx, "ring", text)) })
	})
	return fanOut{took: took, memory: (servers.memory() - empty) / float64(size)}
}
