package transition_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// ageRing has nodes of a timed ring join and leave at random. The world checks of each
// epoch that no version falls, and that none rises but in or beside a range that moved.
func ageRing(t *testing.T, settings change.Settings) *ring.Ring {
	const nodes, changes = 24, 30
	settings.Handoff, settings.Partitions, settings.Overlap = ring.Timed, 2048, new(ring.Duration(0))
	w := newWorld(t, settings.Complete())
	run := func(b change.Batch) {
		_, err := w.submit(b, "operator")
		require.NoError(t, err)
		w.finish()
		require.Empty(t, w.state.Open)
	}
	member := func(i int) change.Member {
		return change.Member{ID: fmt.Sprint("n", i), Fields: change.Fields{Addr: fmt.Sprint("n:", i+1)}}
	}
	var first change.Batch
	for i := range nodes {
		first.Join = append(first.Join, member(i))
	}
	run(first)
	if settings.MaxMoving != nil {
		run(change.Batch{Settings: &change.Tuning{Pacing: settings.Pacing}})
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range changes {
		if members := w.state.Ring.Nodes(); random.IntN(2) == 0 {
			run(change.Batch{Leave: []string{members[random.IntN(len(members))].ID}})
		} else {
			run(change.Batch{Join: []change.Member{member(nodes + i)}})
		}
	}
	return w.state.Ring
}

// cutsByVersion counts the neighbours that differ only in their version, and those of them that are both small.
func cutsByVersion(r *ring.Ring) (all, betweenSmall int) {
	ranges := r.Ranges()
	for i, rg := range ranges[1:] {
		if !slices.Equal(ranges[i].Owners, rg.Owners) {
			continue
		}
		all++
		if max(ranges[i].Fraction(), rg.Fraction()) <= 1.0/256 {
			betweenSmall++
		}
	}
	return all, betweenSmall
}

func TestAnAgedRingHasFewCutsThatOnlyVersionsMake(t *testing.T) {
	for _, replicas := range []int{1, 3} {
		whole := ageRing(t, change.Settings{Replicas: replicas})
		all, betweenSmall := cutsByVersion(whole)
		t.Log(whole.NumRanges(), all, betweenSmall)
		require.Less(t, betweenSmall, whole.NumRanges()/20)

		inWaves := ageRing(t, change.Settings{Replicas: replicas, Tuning: change.Tuning{Pacing: change.Pacing{MaxMoving: new(0.02)}}})
		require.Greater(t, inWaves.Epoch(), 2*whole.Epoch())
		require.Equal(t, whole.NumRanges()-all, inWaves.NumRanges(), "waves reach the same owners, and leave no other cut")
	}
}
