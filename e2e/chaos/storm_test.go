//go:build unix

package chaos_test

import (
	"cmp"
	"context"
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/e2e/etcdtest"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ringtest"
)

var (
	changes = flag.Int("changes", 0, "membership changes to make under faults; by default, one for each kind of fault")
	seed    = flag.Uint64("seed", 1, "chooses the changes and the faults, but cannot fix their timing")
	waves   = flag.Int("waves", 0, "give the store data, and cut each change into about this many waves")
	otherKV = flag.String("other-kv", "", "the `PROGRAM` that every second node of kv runs, such as a released one")
)

// stormTTL is short, since many faults last until a lease ends. Any shorter, and
// healthy nodes lose their leases on a busy machine.
const stormTTL = 3 * time.Second

// newStormFleet returns five members, each of which can be cut off.
func newStormFleet(t *testing.T, program string, settings change.Settings) *fleet {
	settings.Partitions = cmp.Or(settings.Partitions, 256)
	f := newFleet(t, program, stormTTL, settings)
	f.links = map[string]*etcdtest.Link{}
	f.run(change.Batch{Join: f.startNew(5)})
	if *waves > 0 && program == kvProgram {
		// A change moves about a sixth of the replicas, and each wave copies for a fifth of a second.
		const size = 3e6
		share := float64(max(settings.Replicas, 1)) / 6
		f.filled = f.fill(size)
		f.setPace(change.Pacing{MaxMoving: new(share / float64(*waves)), CopyRate: new(ring.Rate(5 * size * share / float64(*waves)))})
	}
	return f
}

// storm makes membership changes, and strikes each with a fault as it reaches a
// phase. It keeps about five nodes.
type storm struct {
	*fleet
	// awaitServed waits for some requests to succeed.
	awaitServed func()
	random      *rand.Rand
	// batch and status are those of the change in hand.
	batch  change.Batch
	status change.Status
	// left is the nodes that are no longer members.
	left         []string
	done, aborts int
}

// runStorm returns once the changes are made, and every member runs.
func (f *fleet) runStorm(awaitServed func(), kinds ...map[string]fault) {
	faults := map[string]fault{}
	for _, kind := range kinds {
		maps.Copy(faults, kind)
	}
	s := &storm{fleet: f, awaitServed: awaitServed, random: rand.New(rand.NewPCG(*seed, 0))}
	struck := map[string]int{}
	phases := map[ring.Phase]int{}
	for s.done < *changes || len(struck) < len(faults) {
		if s.done > 0 && s.timeIsNearlyUp() {
			f.t.Error("stopping early, to check what there is before -timeout ends the test")
			break
		}
		deck := slices.Sorted(maps.Keys(faults))
		s.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		for _, fault := range deck {
			awaitServed()
			s.awaitMembersUp()
			s.chooseChange()
			phase := s.submit(pick(s, []ring.Phase{ring.Announce, ring.Announce, ring.Transfer, ring.Transfer, ring.Cutover}))
			f.t.Logf("epoch %d: %s, and in %s: %s", f.client.Ring().Epoch(), s.batch.Summary(), phase, fault)
			faults[fault](s)
			struck[fault]++
			phases[phase]++
			s.finish()
		}
	}
	if f.filled > 0 {
		f.requireFilled(f.filled)
	}
	f.t.Logf("%d membership changes done and %d aborted, in %d epochs; faults %v, in phases %v", s.done, s.aborts, f.client.Ring().Epoch(), struck, phases)
}

func (s *storm) timeIsNearlyUp() bool {
	deadline, has := s.t.(*testing.T).Deadline()
	return has && time.Until(deadline) < 3*time.Minute
}

func pick[T any](s *storm, from []T) T { return from[s.random.IntN(len(from))] }

func (s *storm) members() (ids []string) {
	for _, n := range s.client.Ring().Nodes() {
		ids = append(ids, n.ID)
	}
	return ids
}

// awaitMembersUp lets the nodes come back whose leases the last fault has cost. A leave is refused while too many are down.
func (s *storm) awaitMembersUp() {
	ringtest.Until(s.t, s.client, "every member to be up", func(r *ring.Ring) bool {
		return !slices.ContainsFunc(r.Nodes(), func(n ring.Node) bool { return !n.Up })
	})
}

// anyNode is one that the change names, half of the time.
func (s *storm) anyNode() string { return pick(s, pick(s, [][]string{s.members(), s.batch.Nodes()})) }

// bystander is a member that the change does not name.
func (s *storm) bystander() string {
	return pick(s, slices.DeleteFunc(s.members(), func(id string) bool { return slices.Contains(s.batch.Nodes(), id) }))
}

func (s *storm) chooseChange() {
	members := s.members()
	dice := s.random.IntN(3)
	switch {
	case len(members) < 5, len(members) == 5 && dice == 0:
		s.batch = change.Batch{Join: s.startNew(1)}
	case dice == 1:
		s.batch = change.Batch{Replace: []change.Replacement{{Old: pick(s, members), New: s.startNew(1)[0]}}}
	default:
		s.batch = change.Batch{Leave: []string{pick(s, members)}}
	}
}

func sameMembers(a, b *ring.Ring) bool {
	return slices.EqualFunc(a.Nodes(), b.Nodes(), func(x, y ring.Node) bool { return x.ID == y.ID })
}

// submit asks for the change, and waits until it has reached or passed a phase. It
// returns the phase that the ring is then in.
func (s *storm) submit(phase ring.Phase) ring.Phase {
	ctx, cancel := context.WithCancel(ringtest.Context(s.t))
	defer cancel()
	reached := make(chan ring.Phase, 1)
	epochs := s.client.Watch(ctx)
	before := s.client.Ring()
	wavesToPass := 0
	if s.filled > 0 && phase != ring.Announce {
		wavesToPass = s.random.IntN(max(*waves-1, 1))
	}
	go func() {
		defer close(reached)
		begun, last := false, ring.Stable
		for r := range epochs {
			if wavesToPass > 0 {
				if last != ring.Stable && r.Phase() == ring.Stable {
					wavesToPass--
				}
				last = r.Phase()
				continue
			}
			begun = begun || r.Phase() != ring.Stable || !sameMembers(r, before)
			atOrPastPhase := r.Phase() == phase || r.Phase() == ring.Cutover || r.Phase() == ring.Stable
			if begun && atOrPastPhase {
				reached <- r.Phase()
				return
			}
		}
	}()
	if phase == ring.Announce {
		// Announce is too brief to strike unless a paused node holds it up. The pause
		// is a fault of its own, and goes on into the start of the one that follows.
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
	require.NoError(s.t, s.client.WaitFor(ctx, status.Epoch))
	if status.State == change.Aborted {
		s.aborts += 1 + s.run(s.batch)
	}
	s.done++
	for _, id := range s.left {
		s.nodes[id].Kill()
	}
	s.left = slices.DeleteFunc(slices.Collect(maps.Keys(s.nodes)), func(id string) bool { return slices.Contains(s.members(), id) })
}
