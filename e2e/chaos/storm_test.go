//go:build unix

package chaos_test

import (
	"context"
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/e2e/processtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

var (
	changes = flag.Int("changes", 0, "membership changes to make under faults; by default, one for each kind of fault")
	seed    = flag.Uint64("seed", 1, "chooses the changes and the faults, but cannot fix their timing")
)

const stormTTL = 2 * time.Second

// newStormFleet returns five members, each of which can be cut off.
func newStormFleet(t *testing.T, program string, settings change.Settings) *fleet {
	settings.Partitions = 256
	f := newFleet(t, program, stormTTL, settings)
	f.links = map[string]*etcdtest.Link{}
	f.run(change.Batch{Join: f.fresh(5)})
	return f
}

// storm makes membership changes, and strikes each with a fault as it reaches a
// phase. It keeps about five nodes.
type storm struct {
	*fleet
	served func()
	random *rand.Rand
	batch  change.Batch
	status change.Status
	left   []string
	done   int
	aborts int
}

type fault func(*storm)

// The faults that any ring must survive.
var passing = map[string]fault{
	"kill a node":           func(s *storm) { id := s.anyNode(); s.nodes[id].Kill(); s.start(id) },
	"pause a node":          func(s *storm) { s.pause(s.nodes[s.anyNode()].Process, s.aWhile) },
	"outpause a lease":      func(s *storm) { id := s.bystander(); s.pause(s.nodes[id].Process, func() { s.untilDown(id) }) },
	"kill the coordinator":  func(s *storm) { s.coordinator.Restart() },
	"pause the coordinator": func(s *storm) { s.pause(s.coordinator.Process, s.aWhile) },
	"cut a node off":        func(s *storm) { id := s.bystander(); s.cut(id, func() { s.untilDown(id) }) },
	"kill both": func(s *storm) {
		id := s.anyNode()
		s.nodes[id].Kill()
		s.coordinator.Restart()
		s.start(id)
	},
	"abort": func(s *storm) { _, _ = s.admin.Abort(ringtest.Context(s.t), name, s.status.ID) }, // refused from cutover on
}

// The faults that take a node's data with them, and so need replicas, or no data.
var lasting = map[string]fault{
	"kill a node for good": func(s *storm) { id := s.bystander(); s.nodes[id].Kill(); s.evict(id) },
	// It wakes up believing that it owns what others now do.
	"remove a paused node": func(s *storm) {
		id := s.bystander()
		s.pause(s.nodes[id].Process, func() { s.evict(id); s.served() })
	},
	// It runs all along, and only its own clock tells it to stop.
	"remove a node that is cut off": func(s *storm) {
		id := s.bystander()
		s.cut(id, func() { s.evict(id); s.served(); s.served() })
	},
}

var wiping = map[string]fault{
	"wipe a disk": func(s *storm) {
		id := s.bystander()
		before, _ := s.client.Ring().Node(id)
		s.nodes[id].Kill()
		require.NoError(s.t, os.RemoveAll(s.disk(id)))
		s.start(id)
		ringtest.Until(s.t, s.client, id+" to be rebuilt", func(r *ring.Ring) bool {
			n, _ := r.Node(id)
			return n.Up && n.Storage != before.Storage && n.State == ring.Active && r.Phase() == ring.Stable
		})
	},
}

// rage returns once the changes are made, and every member runs. Before each change
// it calls served, which waits for some requests to succeed.
func (f *fleet) rage(served func(), kinds ...map[string]fault) {
	faults := map[string]fault{}
	for _, kind := range kinds {
		maps.Copy(faults, kind)
	}
	s := &storm{fleet: f, served: served, random: rand.New(rand.NewPCG(*seed, 0))}
	struck, phases := map[string]int{}, map[ring.Phase]int{}
	for s.done < *changes || len(struck) < len(faults) {
		if deadline, has := f.t.(*testing.T).Deadline(); has && s.done > 0 && time.Until(deadline) < 3*time.Minute {
			f.t.Error("stopping early, to check what there is before -timeout ends the test")
			break
		}
		deck := slices.Sorted(maps.Keys(faults))
		s.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		for _, fault := range deck {
			served()
			s.choose()
			phase := s.submit(pick(s, []ring.Phase{ring.Announce, ring.Announce, ring.Transfer, ring.Transfer, ring.Cutover}))
			f.t.Logf("epoch %d: %s, and in %s: %s", f.client.Ring().Epoch(), s.batch.Summary(), phase, fault)
			faults[fault](s)
			struck[fault]++
			phases[phase]++
			s.finish()
		}
	}
	f.t.Logf("%d membership changes done and %d aborted, in %d epochs; faults %v, in phases %v", s.done, s.aborts, f.client.Ring().Epoch(), struck, phases)
}

func pick[T any](s *storm, from []T) T { return from[s.random.IntN(len(from))] }

func (s *storm) members() (ids []string) {
	for _, n := range s.client.Ring().Nodes() {
		ids = append(ids, n.ID)
	}
	return ids
}

// anyNode is one that the change names, half of the time.
func (s *storm) anyNode() string { return pick(s, pick(s, [][]string{s.members(), s.batch.Nodes()})) }

// bystander is a member that the change does not name.
func (s *storm) bystander() string {
	return pick(s, slices.DeleteFunc(s.members(), func(id string) bool { return slices.Contains(s.batch.Nodes(), id) }))
}

// aWhile is how long a fault lasts: at times, longer than a lease.
func (s *storm) aWhile() { time.Sleep(time.Duration(s.random.Int64N(int64(stormTTL * 3 / 2)))) }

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

func (s *storm) choose() {
	members := s.members()
	switch dice := s.random.IntN(3); {
	case len(members) < 5 || dice == 0 && len(members) < 6:
		s.batch = change.Batch{Join: s.fresh(1)}
	case dice == 1:
		s.batch = change.Batch{Replace: []change.Replacement{{Old: pick(s, members), New: s.fresh(1)[0]}}}
	default:
		s.batch = change.Batch{Leave: []string{pick(s, members)}}
	}
}

// submit returns the phase that the ring is in once it has reached or passed one.
func (s *storm) submit(phase ring.Phase) ring.Phase {
	ctx, cancel := context.WithCancel(ringtest.Context(s.t))
	defer cancel()
	reached := make(chan ring.Phase, 1)
	epochs, before := s.client.Watch(ctx), s.client.Ring()
	go func() {
		defer close(reached)
		moved := false
		for r := range epochs {
			moved = moved || r.Phase() != ring.Stable || !slices.EqualFunc(r.Nodes(), before.Nodes(), func(a, b ring.Node) bool { return a.ID == b.ID })
			if moved && (r.Phase() == phase || r.Phase() == ring.Cutover || r.Phase() == ring.Stable) {
				reached <- r.Phase()
				return
			}
		}
	}()
	if phase == ring.Announce { // too brief to hit, unless a node holds it up
		held := s.nodes[s.batch.Nodes()[0]]
		held.Signal(syscall.SIGSTOP)
		defer func() { time.AfterFunc(50*time.Millisecond, func() { held.Signal(syscall.SIGCONT) }) }()
	}
	var err error
	s.status, err = s.admin.Submit(ctx, name, s.batch, 0)
	require.NoError(s.t, err, s.batch.Summary())
	select {
	case now := <-reached:
		return now
	case <-time.After(5 * stormTTL): // it was aborted unseen, or finish will say what holds it up
		return s.client.Ring().Phase()
	}
}

// finish sees the change through. Nodes that have left run for one change more, so
// that callers with an old ring still reach them.
func (s *storm) finish() {
	ctx := ringtest.Context(s.t)
	status, err := s.admin.Await(ctx, name, s.status)
	require.NoError(s.t, err, "%s, waiting on %v", s.batch.Summary(), status.WaitingOn)
	require.NotEqual(s.t, change.Failed, status.State, status.Error)
	if require.NoError(s.t, s.client.WaitFor(ctx, status.Epoch)); status.State == change.Aborted {
		s.aborts += 1 + s.run(s.batch)
	}
	s.done++
	for _, id := range s.left {
		s.nodes[id].Kill()
	}
	s.left = slices.DeleteFunc(slices.Collect(maps.Keys(s.nodes)), func(id string) bool { return slices.Contains(s.members(), id) })
}
