package transition_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

// ringOfSize returns a ring whose members are n1, n2 and so on.
func ringOfSize(t *testing.T, size int, handoff ring.Handoff, placement ring.Placement) *world {
	settings := ring.Defaults()
	settings.Handoff, settings.Placement, settings.Partitions, settings.VNodes = handoff, placement, 64, 4
	w := newWorld(t, settings)
	var all change.Batch
	for i := range size {
		id := fmt.Sprint("n", i+1)
		all.Join = append(all.Join, change.Member{ID: id, Fields: change.Fields{Addr: id + ":80"}})
		if settings.Leased() {
			w.start(id, lease.Claim{Stateless: true})
		}
	}
	_, err := w.submit(all, "operator")
	require.NoError(t, err)
	w.rest(time.Second)
	require.Equal(t, size, w.state.Ring.NumNodes())
	return w
}

// askAsNode stores a change as the coordinator does for the role node.
func (w *world) askAsNode(batch string) error {
	b := w.batchOf(batch)
	if err := w.state.CheckRole(b, transition.Asker{Name: "fleet", Node: true}); err != nil {
		return err
	}
	open := len(w.state.Open)
	_, err := w.submit(b, "fleet")
	if len(w.state.Open) > open {
		w.edit(func(s *transition.State) { s.Open[open].ByNode = true })
	}
	return err
}

func TestWhatTheNodeRoleMayTakeOutOfARing(t *testing.T) {
	const tiny = `"weight":0.000001`
	for _, c := range []struct {
		name    string
		members int
		// These are open when batch is asked for.
		byOperator, byNode string
		batch              string
		want               error
	}{
		{name: "one of two", members: 2, batch: `{"leave":["n1"]}`},
		{name: "one of three", members: 3, batch: `{"leave":["n1"]}`},
		{name: "two of six", members: 6, batch: `{"leave":["n1","n2"]}`},
		{name: "two of five", members: 5, batch: `{"leave":["n1","n2"]}`, want: refusal.Forbidden},
		{name: "three of four", members: 4, batch: `{"leave":["n1","n2","n3"]}`, want: refusal.Forbidden},
		{name: "ids that are no members", members: 3, batch: `{"leave":["n1","x","y"]}`},
		{name: "the last", members: 1, batch: `{"leave":["n1"]}`, want: refusal.Forbidden},
		{name: "the last that an operator leaves", members: 2, byOperator: `{"leave":["n1"]}`, batch: `{"leave":["n2"]}`, want: refusal.Forbidden},
		{name: "joins raise no allowance", members: 3, byNode: `{"join":[{"id":"x","addr":"x:80"},{"id":"y","addr":"y:80"},{"id":"z","addr":"z:80"}]}`, batch: `{"leave":["n1","n2"]}`, want: refusal.Forbidden},

		{name: "a second single leave of four", members: 4, byNode: `{"leave":["n1"]}`, batch: `{"leave":["n2"]}`, want: refusal.Limit},
		{name: "a second single leave of six", members: 6, byNode: `{"leave":["n1"]}`, batch: `{"leave":["n2"]}`},
		{name: "the same leave again", members: 4, byNode: `{"leave":["n1"]}`, batch: `{"leave":["n1"]}`},
		{name: "a join beside a leave", members: 4, byNode: `{"leave":["n1"]}`, batch: `{"join":[{"id":"x","addr":"x:80"}]}`},
		{name: "a leave beside an operator's", members: 4, byOperator: `{"leave":["n1","n2"]}`, batch: `{"leave":["n3"]}`},
		{name: "an operator's leaves as its own", members: 4, byOperator: `{"leave":["n1","n2"]}`, batch: `{"leave":["n1","n2","n3"]}`, want: refusal.Forbidden},

		{name: "ordinary weights", members: 3, batch: `{"update":[{"id":"n1","weight":0.5},{"id":"n2","weight":0.5},{"id":"n3","weight":40}]}`},
		{name: "one tiny weight", members: 3, batch: `{"update":[{"id":"n1",` + tiny + `}]}`},
		{name: "two tiny weights", members: 3, batch: `{"update":[{"id":"n1",` + tiny + `}],"join":[{"id":"n2",` + tiny + `}]}`, want: refusal.Forbidden},
		{name: "a leave beside a tiny weight", members: 3, byNode: `{"update":[{"id":"n1",` + tiny + `}]}`, batch: `{"leave":["n2"]}`, want: refusal.Limit},
		{name: "a leave beside an operator's tiny weight", members: 3, byOperator: `{"update":[{"id":"n1",` + tiny + `}]}`, batch: `{"leave":["n2"]}`},
		{name: "a huge weight", members: 3, batch: `{"update":[{"id":"n1","weight":101}]}`, want: refusal.Forbidden},
		{name: "a huge joiner", members: 3, batch: `{"join":[{"id":"x","addr":"x:80","weight":1000000}]}`, want: refusal.Forbidden},

		{name: "most marked down", members: 3, batch: `{"update":[{"id":"n1","up":false},{"id":"n2","up":false}]}`},
		{name: "all marked down", members: 2, batch: `{"update":[{"id":"n1","up":false},{"id":"n2","up":false}]}`, want: refusal.Forbidden},
		{name: "the last that is up leaves", members: 2, byNode: `{"update":[{"id":"n1","up":false}]}`, batch: `{"leave":["n2"]}`, want: refusal.Forbidden},
		{name: "all marked down, a leaver too", members: 2, byNode: `{"leave":["n1"]}`, batch: `{"update":[{"id":"n1","up":false},{"id":"n2","up":false}]}`, want: refusal.Forbidden},

		{name: "withdrawing a node's join", members: 3, byNode: `{"join":[{"id":"x","addr":"x:80"}]}`, batch: `{"leave":["x"]}`},
		{name: "withdrawing an operator's join", members: 3, byOperator: `{"join":[{"id":"x","addr":"x:80"}]}`, batch: `{"leave":["x"]}`, want: refusal.Limit},
		{name: "withdrawing an operator's replace", members: 3, byOperator: `{"replace":[{"old":"n1","new":{"id":"x","addr":"x:80"}}]}`, batch: `{"leave":["x"]}`, want: refusal.Limit},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := ringOfSize(t, c.members, ring.Timed, ring.Balanced)
			if c.byOperator != "" {
				w.askAsOperator(c.byOperator)
			}
			if c.byNode != "" {
				require.NoError(t, w.askAsNode(c.byNode))
			}
			require.ErrorIs(t, w.askAsNode(c.batch), c.want)
		})
	}
}

func TestNewTokensCountAsARemoval(t *testing.T) {
	w := ringOfSize(t, 3, ring.Timed, ring.Tokens)
	require.ErrorIs(t, w.askAsNode(`{"update":[{"id":"n1","tokens":["1"]},{"id":"n2","tokens":["2"]}]}`), refusal.Forbidden)
	require.NoError(t, w.askAsNode(`{"update":[{"id":"n1","tokens":["1"]}]}`))
}

func TestALeaveByANodeFailsIfItsHeirNeverComes(t *testing.T) {
	w := ringOfSize(t, 1, ring.Shared, ring.Balanced)
	require.NoError(t, w.askAsNode(`{"join":[{"id":"absent","addr":"x:80"}]}`))
	require.NoError(t, w.askAsNode(`{"leave":["n1"]}`))
	w.rest(time.Second)
	require.Contains(t, w.ended[w.lastID].Error, "never removes the last")
	n1, _ := w.state.Ring.Node("n1")
	require.Equal(t, ring.Active, n1.State)
}

func TestNodesThatAllLeaveGoAThirdAtATimeUntilOneIsLeft(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		size := 2 + random.IntN(20)
		w := ringOfSize(t, size, ring.Timed, ring.Balanced)
		w.committed = func(step *transition.Step) {
			if step.Ring == nil {
				return
			}
			leaving := 0
			for _, n := range step.Ring.Nodes() {
				if n.State == ring.Leaving {
					leaving++
				}
			}
			require.LessOrEqual(t, leaving, max(1, step.Ring.NumNodes()/3), "seed %d", seed)
		}
		for range 5 * size {
			for _, i := range random.Perm(size) {
				_ = w.askAsNode(fmt.Sprintf(`{"leave":["n%d"]}`, i+1)) // a refused one is asked for again
			}
			w.rest(time.Duration(30+random.IntN(60)) * time.Second)
			w.clock.Now = w.clock.Now.Add(10 * time.Second)
		}
		require.Equal(t, 1, w.state.Ring.NumNodes(), "seed %d", seed)
	}
}
