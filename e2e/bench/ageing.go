package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ringward/ringward/client/admin"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// ageing shows what many changes do to a ring of about 100 nodes.
func ageing() {
	const changes, sampled = 500, 30
	s := serve()
	defer s.stop()
	header(fmt.Sprintf("A ring of 100 nodes, fresh and after %d changes", changes),
		"replicas", "changes", "ranges", "of them, cut only by versions", "lookup", "snapshot", "apply", "a change, of the coordinator's processor")
	for i, shape := range []struct {
		replicas     int
		mixed, waves bool
	}{{1, false, false}, {1, true, false}, {1, true, true}, {3, false, false}, {3, true, false}, {3, true, true}} {
		r := &ageingRing{server: s, name: fmt.Sprint("r", i), mixed: shape.mixed, random: rand.New(rand.NewPCG(1, 2)), members: nodeIDs(100), joined: 100}
		settings := change.Settings{Replicas: shape.replicas, Handoff: ring.Timed, Tuning: change.Tuning{Overlap: new(ring.Duration(0))}}
		label := "joins and leaves in turn"
		if shape.mixed {
			label = "mixed"
		}
		if shape.waves {
			label += ", in waves"
			settings.MaxMoving = new(0.004 * float64(shape.replicas))
		}
		must(s.PutRing(ctx, r.name, settings))
		r.epoch = must(s.Run(ctx, r.name, joining(r.members...))).Epoch

		fresh := r.measure(sampled)
		for r.changes < changes {
			r.change()
		}
		aged := r.measure(sampled)
		cells := []string{fmt.Sprint(shape.replicas), label}
		for at := range fresh {
			cells = append(cells, fresh[at]+" → "+aged[at])
		}
		row(cells...)
	}
}

type ageingRing struct {
	*server
	name string
	// mixed has joins, leaves and new weights come at random.
	mixed           bool
	random          *rand.Rand
	members         []string
	joined, changes int
	epoch           uint64
}

func (r *ageingRing) change() {
	var batch change.Batch
	some := r.random.IntN(len(r.members))
	joins := r.changes%2 == 0
	if r.mixed {
		joins = r.random.IntN(20) < 110-len(r.members)
	}
	switch {
	case r.mixed && r.changes%5 == 4:
		batch.Update = []change.Member{{ID: r.members[some], Fields: change.Fields{Weight: new(0.5 + 1.5*r.random.Float64())}}}
	case joins:
		batch = joining(nodeID(r.joined))
		r.members = append(r.members, nodeID(r.joined))
		r.joined++
	default:
		batch.Leave = []string{r.members[some]}
		r.members = slices.Delete(r.members, some, some+1)
	}
	batch.IfEpoch = r.epoch // it then starts without waiting for others
	r.epoch = must(r.Run(ctx, r.name, batch)).Epoch
	r.changes++
}

// measure returns the table's figures for the ring as it is, and makes some changes to get them.
func (r *ageingRing) measure(changes int) []string {
	before := must(r.Snapshot(ctx, r.name, admin.When{}))
	w := r.watch(r.name)
	snapshot := len(w.event())
	r.change()
	announce := w.event()
	w.close()
	cpu := r.processorTime(func() {
		for range changes {
			r.change()
		}
	})
	return []string{
		fmt.Sprint(before.NumRanges()), fmt.Sprint(cutsByVersion(before)), fmt.Sprintf("%.1f ns", lookupTime(before)),
		kib(snapshot), fmt.Sprintf("%d µs", applyTime(before, announce).Microseconds()), ms(cpu / time.Duration(changes)),
	}
}

func cutsByVersion(r *ring.Ring) (cuts int) {
	ranges := r.Ranges()
	for i, rg := range ranges[1:] {
		if slices.Equal(ranges[i].Owners, rg.Owners) {
			cuts++
		}
	}
	return cuts
}

// lookupTime returns the nanoseconds that finding all of a key's owners takes, as the best of nine turns.
func lookupTime(r *ring.Ring) float64 {
	keys := makeKeys(1<<16, 16).strings
	var turns []time.Duration
	for range 9 {
		turns = append(turns, timed(func() {
			for _, key := range keys {
				if len(r.Route(key).Read()) == 0 {
					panic("a key has no owner")
				}
			}
		}))
	}
	return float64(slices.Min(turns)) / float64(len(keys))
}

// processorTime returns what the server uses while f runs. The kernel counts it in steps of 10 ms.
func (s *server) processorTime(f func()) time.Duration {
	before := s.stat().CPUTime()
	f()
	return time.Duration((s.stat().CPUTime() - before) * float64(time.Second))
}
