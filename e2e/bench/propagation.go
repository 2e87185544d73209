package main

import (
	"fmt"
	"runtime"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

const propagationRounds = 21

// pauseBetweenRounds makes changes come alone, as they do in production. Ringward
// and etcd get the same pause.
func pauseBetweenRounds() {
	runtime.GC()
	time.Sleep(150 * time.Millisecond)
}

// propagation times a join's announce on a default ring of 100 nodes, from the
// start of the request to its arrival at the last watcher.
func propagation() {
	header("From the request to the last watcher, median", "watchers", "Ringward", "etcd, same bytes", "etcd, whole ring",
		"real clients answer", "memory a watcher: Ringward", "etcd, same bytes")
	var delta, whole []byte
	for _, size := range []int{1000, 5000} {
		s := serve()
		must(s.PutRing(ctx, "r", change.Settings{Tuning: change.Tuning{LeaseTTL: new(ring.Duration(time.Hour))}}))
		nodes := s.startMembers("r", nodeIDs(101))
		s.grow("r", 100)
		nodes.close() // their leases last, and each join now stays in announce
		w := s.watch("r")
		whole = append([]byte(nil), w.event()...)
		join := must(s.Submit(ctx, "r", joining(nodeID(100)), 0))
		delta = append([]byte(nil), w.event()...)
		must(s.Abort(ctx, "r", join.ID))
		w.close()

		empty := s.memory()
		watchers := s.connectWatchers("r", size)
		ours := s.announce(watchers)
		memory := (s.memory() - empty) / float64(size)
		watchers.close()
		clients := s.clients(size)
		answering := s.announce(clients)
		clients.close()
		s.stop()

		same, theirs := etcdFanOut(size, delta)
		common, _ := etcdFanOut(size, whole)
		row(fmt.Sprint(size), ms(ours), ms(same)+" ("+times(same, ours)+")", ms(common)+" ("+times(common, ours)+")", ms(answering), kib(memory), kib(theirs))
	}
	fmt.Printf("\nThe delta has %s and the whole ring %s.\n", kib(len(delta)), kib(len(whole)))
}

func (s *server) announce(c *watcherGroup) time.Duration {
	return median(propagationRounds, func() time.Duration {
		var join change.Status
		pauseBetweenRounds()
		took := c.timeUntilReceived(1, func() { join = must(s.Submit(ctx, "r", joining(nodeID(100)), 0)) })
		c.timeUntilReceived(1, func() { must(s.Abort(ctx, "r", join.ID)) })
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

// etcdFanOut returns how long a Put takes to reach the last watcher, each on a
// connection of its own, and the server's memory for each.
func etcdFanOut(size int, value []byte) (time.Duration, float64) {
	s := peerServer("etcd")
	defer s.stop()
	connect := func() *clientv3.Client {
		return must(clientv3.New(clientv3.Config{Endpoints: []string{s.url}, Logger: zap.NewNop()}))
	}
	c := newWatcherGroup(size)
	text := string(value)
	writer := connect()
	defer writer.Close()
	must(writer.Put(ctx, "ring", text))
	empty := s.memory()
	each(size, 16, func(i int) {
		etcd := connect()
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
	took := median(propagationRounds, func() time.Duration {
		pauseBetweenRounds()
		return c.timeUntilReceived(1, func() { must(writer.Put(ctx, "ring", text)) })
	})
	return took, (s.memory() - empty) / float64(size)
}
