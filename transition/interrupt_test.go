package transition_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/adopt"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

const (
	longOverlap = 2 * time.Minute
	// longestBatching is how long ready changes may wait for more.
	longestBatching = 3 * time.Second
)

func server(id string) change.Member { return memberAt(id, id+".test:80") }

func marked(id string, up bool) change.Batch {
	return change.Batch{Update: []change.Member{{ID: id, Fields: change.Fields{Up: &up}}}}
}

// slowTimedRing has the members a to d. On an nginx ring it checks that each epoch can
// be exported, or at least tells a watcher to wait for the next.
func slowTimedRing(t *testing.T, placement ring.Placement) *world {
	settings := change.Settings{Handoff: ring.Timed, Placement: placement, Tuning: change.Tuning{Overlap: new(ring.Duration(longOverlap))}}
	w := newWorld(t, settings.Complete())
	w.carryOut(change.Batch{Join: []change.Member{server("a"), server("b"), server("c"), server("d")}})
	if placement == ring.Nginx {
		w.committed = func(*transition.Step) {
			_, err := adopt.Export(w.state.Ring, adopt.Nginx, adopt.ExportOptions{Key: "$uri"})
			if !errors.Is(err, adopt.ErrMoving) {
				require.NoError(t, err)
			}
		}
	}
	return w
}

func (w *world) mustSubmit(b change.Batch) (id uint64) {
	_, err := w.submit(b, "operator")
	require.NoError(w.t, err, b.Summary())
	return w.lastID
}

func (w *world) requireNoKeyGoesTo(id string) {
	for rg := range w.state.Ring.All() {
		if slices.Contains(rg.Writers(w.state.Ring.Phase()), id) {
			w.t.Fatalf("keys go to %s in %s: %+v", id, w.state.Ring.Phase(), w.statuses())
		}
	}
}

func TestKeysLeaveADeadNodeAtOnceWhateverRuns(t *testing.T) {
	slowChanges := []change.Batch{
		{Join: []change.Member{server("e")}},
		{Join: []change.Member{server("e")}, Force: true},
		{Join: []change.Member{server("e")}, IfEpoch: 2},
		{Leave: []string{"b"}},
		{Replace: []change.Replacement{{Old: "b", New: server("e")}}},
		{Update: []change.Member{{ID: "a", Fields: change.Fields{Weight: new(2.0)}}}},
		{Update: []change.Member{{ID: "b", Fields: change.Fields{Weight: new(2.0), Addr: "b.test:81"}}}},
	}
	for _, c := range []struct {
		placement ring.Placement
		urgent    change.Batch
	}{
		{ring.Balanced, change.Batch{Leave: []string{"a"}, Force: true}},
		{ring.Ketama, change.Batch{Replace: []change.Replacement{{Old: "a", New: server("f")}}, Force: true}},
		{ring.Nginx, change.Batch{Leave: []string{"a"}, Force: true}},
		{ring.Nginx, marked("a", false)},
	} {
		for _, slow := range slowChanges {
			for _, after := range []time.Duration{longOverlap / 2, longOverlap * 3 / 2} {
				t.Run(fmt.Sprint(c.placement, ": ", c.urgent.Summary(), ", ", after, " into ", slow.Summary()), func(t *testing.T) {
					w := slowTimedRing(t, c.placement)
					slowID := w.mustSubmit(slow)
					w.wait(after)
					require.NotNil(t, w.state.Active)
					plan, err := w.state.Plan(c.urgent)
					require.NoError(t, err)

					urgentID := w.mustSubmit(c.urgent)
					w.wait(longestBatching)
					w.requireNoKeyGoesTo("a")
					require.Equal(t, change.Done, w.ended[urgentID].State)
					for _, share := range plan.Nodes {
						require.InDelta(t, share.After, w.epochs[w.ended[urgentID].Epoch].Share(share.ID), 1e-9, share.ID)
					}

					w.finish()
					require.Equal(t, change.Done, w.ended[slowID].State, w.ended[slowID].Error)
					w.requireNoKeyGoesTo("a")
				})
			}
		}
	}
}

func TestAServerThatFlapsDoesNotStarveAJoin(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			w := slowTimedRing(t, ring.Nginx)
			join := w.mustSubmit(change.Batch{Join: []change.Member{server("e")}})
			began := w.clock.Now
			for up := false; w.ended[join].State != change.Done; up = !up {
				require.Less(t, w.clock.Now.Sub(began), 3*longOverlap)
				w.wait(time.Duration(random.Int64N(int64(longOverlap / 2))))
				w.mustSubmit(marked("a", up))
				w.wait(longestBatching)
				require.Equal(t, up, w.state.Ring.Share("a") > 0)
				w.machine = transition.Machine{} // a new leader knows what the join has lost
				w.rest(0)
			}
		})
	}
}
