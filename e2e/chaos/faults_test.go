//go:build unix

package chaos_test

import (
	"os"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

// A fault returns once the ring can finish its change again.
type fault func(*storm)

// transientFaults are those that any ring must survive.
var transientFaults = map[string]fault{
	"kill a node": func(s *storm) {
		id := s.anyNode()
		s.nodes[id].Kill()
		s.start(id)
	},
	"pause a node": func(s *storm) { s.pause(s.nodes[s.anyNode()].Process, s.letFaultLast) },
	"pause a node until it is down": func(s *storm) {
		id := s.bystander()
		s.pause(s.nodes[id].Process, func() { s.untilDown(id) })
	},
	"cut a node off": func(s *storm) {
		id := s.bystander()
		s.cut(id, func() { s.untilDown(id) })
	},
	"kill the coordinator":  func(s *storm) { s.coordinator.Restart() },
	"pause the coordinator": func(s *storm) { s.pause(s.coordinator.Process, s.letFaultLast) },
	"kill both": func(s *storm) {
		id := s.anyNode()
		s.nodes[id].Kill()
		s.coordinator.Restart()
		s.start(id)
	},
	"abort": func(s *storm) {
		_, _ = s.admin.Abort(ringtest.Context(s.t), name, s.status.ID) // refused from cutover on
	},
}

// permanentFaults take a node's data with them, so they need a ring with replicas or without data.
var permanentFaults = map[string]fault{
	"kill a node for good": func(s *storm) {
		id := s.bystander()
		s.nodes[id].Kill()
		s.evict(id)
	},
	// It wakes up believing that it owns what others now do.
	"remove a paused node": func(s *storm) {
		id := s.bystander()
		s.pause(s.nodes[id].Process, func() {
			s.evict(id)
			s.awaitServed()
		})
	},
	// It runs all along, and only its own clock tells it to stop.
	"remove a node that is cut off": func(s *storm) {
		id := s.bystander()
		s.cut(id, func() {
			s.evict(id)
			s.awaitServed()
			s.awaitServed()
		})
	},
}

// diskFaults need a ring with replicas.
var diskFaults = map[string]fault{
	"wipe a disk": func(s *storm) {
		id := s.bystander()
		before, _ := s.client.Ring().Node(id)
		s.nodes[id].Kill()
		require.NoError(s.t, os.RemoveAll(s.disk(id)))
		s.start(id)
		ringtest.Until(s.t, s.client, id+" to be rebuilt", func(r *ring.Ring) bool {
			n, _ := r.Node(id)
			servesFromNewDisk := n.Up && n.State == ring.Active && n.Storage != before.Storage
			return servesFromNewDisk && r.Phase() == ring.Stable
		})
	},
}

// letFaultLast sleeps for the length of a fault, which at times is longer than a lease.
func (s *storm) letFaultLast() { time.Sleep(time.Duration(s.random.Int64N(int64(stormTTL * 3 / 2)))) }

func (s *storm) pause(p *processtest.Process, during func()) {
	p.Signal(syscall.SIGSTOP)
	defer p.Signal(syscall.SIGCONT)
	during()
}

// cut keeps a node from the coordinator, but not from callers or other nodes.
func (s *storm) cut(id string, during func()) {
	s.links[id].Silence()
	defer s.links[id].Mend()
	during()
}

func (s *storm) evict(id string) {
	s.untilDown(id)
	s.aborts += s.run(change.Batch{Leave: []string{id}})
	s.done++
}
