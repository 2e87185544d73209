package transition_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

var fleetRole = transition.Asker{Name: "fleet", Node: true}

func joinOf(ids ...string) (b change.Batch) {
	for _, id := range ids {
		b.Join = append(b.Join, change.Member{ID: id, Fields: change.Fields{Addr: id + ":80"}})
	}
	return b
}

// verdict is all that a coordinator asks of a state when it is given a batch.
type verdict struct {
	transition.Admission
	refusal    string
	size       int64
	role, room string
}

func judge(s *transition.State, b change.Batch) verdict {
	admission, err := s.Admit(b)
	if err != nil {
		return verdict{refusal: err.Error()}
	}
	rest := admission.Batch
	return verdict{Admission: admission, size: s.Size(b), role: fmt.Sprint(s.CheckRole(rest, fleetRole)), room: fmt.Sprint(s.CheckRoom(rest, fleetRole))}
}

// withOneMore stores a batch as the mirror does.
func withOneMore(s *transition.State, id uint64, b change.Batch) *transition.State {
	next := *s
	next.AddOpen(transition.Change{Cause: change.Cause{ID: id}, Batch: b, ByNode: true})
	return &next
}

func withoutIndex(s *transition.State) *transition.State {
	plain := *s
	plain.CopyOpen()
	return &plain
}

func randomBatch(random *rand.Rand) change.Batch {
	id := func() string { return fmt.Sprint("n", random.IntN(40)) }
	weight := new([]float64{0.001, 1, 2, 50, 5000}[random.IntN(5)])
	switch random.IntN(24) {
	case 0:
		return change.Batch{Leave: []string{id()}}
	case 1:
		return change.Batch{Replace: []change.Replacement{{Old: id(), New: joinOf(id()).Join[0]}}}
	case 2:
		return change.Batch{Replicas: 1 + random.IntN(3)}
	case 3, 4, 5, 6, 7, 8:
		return change.Batch{Update: []change.Member{{ID: id(), Fields: change.Fields{Weight: weight}}}}
	case 9, 10, 11:
		b := joinOf(id(), id())
		b.Join[0].Weight = weight
		return b
	}
	return joinOf(id())
}

func TestTheIndexOfOpenChangesAltersNoVerdictOrStatus(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 1))
		w := newWorld(t, change.Settings{Partitions: 64}.Complete())
		for i := range 6 {
			w.start(fmt.Sprint("n", i), lease.Claim{Storage: fmt.Sprint("disk", i)})
		}
		_, err := w.submit(joinOf("n0", "n1", "n2", "n3"), "operator")
		require.NoError(t, err)
		w.finish()
		for range 80 {
			b, earlier := randomBatch(random), w.state
			if b.Validate() != nil {
				continue
			}
			got := judge(w.state, b)
			require.Equal(t, judge(withoutIndex(w.state), b), got, "seed %d: %s", seed, b.Summary())
			if !got.Batch.Empty() {
				w.lastID++
				w.state = withOneMore(w.state, w.lastID, got.Batch)
				if status, known := w.state.StatusOf(w.lastID); known {
					require.Equal(t, withoutIndex(w.state).StatusesWith(w.state.Holdups())[len(w.state.Open)-1], status)
				}
			}
			switch random.IntN(20) {
			case 0:
				w.rest(0)
			case 1:
				w.finish()
			case 2:
				require.Equal(t, got, judge(earlier, b), "an earlier state stays as it was")
			}
		}
	}
}

func TestWaitingJoinsCountTowardTheLimitOfNodes(t *testing.T) {
	s := newWorld(t, ring.Defaults()).state
	ids := make([]string, ring.MaxNodes)
	for i := range ids {
		ids[i] = fmt.Sprint("n", i)
	}
	s = withOneMore(s, 1, joinOf(ids...))
	require.Contains(t, judge(s, joinOf("extra")).room, "the limit is 10000")
}

func TestAJoinAllocatesTheSameHoweverManyAreOpen(t *testing.T) {
	s := newWorld(t, ring.Defaults()).state
	var id uint64
	submit := func() {
		id++
		s = withOneMore(s, id, judge(s, joinOf(fmt.Sprint("n", id))).Batch)
		_, known := s.StatusOf(id)
		require.True(t, known)
	}
	first := testing.AllocsPerRun(100, submit)
	for id < transition.MaxOpen-200 {
		submit()
	}
	require.Less(t, testing.AllocsPerRun(100, submit), 1.2*first)
}
