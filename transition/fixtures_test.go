package transition_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

func joining(id string) change.Member { return memberAt(id, id+":1") }

// fleetOf returns a balanced ring whose nodes are n0, n1 and so on.
func fleetOf(t testing.TB, nodes, replicas int) *world {
	settings := ring.Defaults()
	settings.Replicas = replicas
	w := newWorld(t, settings)
	var b change.Batch
	w.edit(func(s *transition.State) {
		for i := range nodes {
			id := fmt.Sprint("n", i)
			s.Leases[id] = lease.Lease{Claim: lease.Claim{Storage: id}}
			b.Join = append(b.Join, joining(id))
		}
	})
	_, err := w.submit(b, "operator")
	require.NoError(t, err)
	w.wait(time.Second)
	require.Equal(t, nodes, w.state.Ring.NumNodes())
	return w
}

func memberAt(id, addr string) change.Member {
	return change.Member{ID: id, Fields: change.Fields{Addr: addr}}
}

// timedPair returns a timed ring with the members a and b.
func timedPair(t *testing.T, placement ring.Placement) *world {
	settings := ring.Defaults()
	settings.Placement, settings.Handoff, settings.VNodes = placement, ring.Timed, 4
	w := newWorld(t, settings)
	w.carryOut(change.Batch{Join: []change.Member{memberAt("a", "127.0.0.1:1"), memberAt("b", "127.0.0.1:2")}})
	return w
}

// carryOut submits a batch and sees it done.
func (w *world) carryOut(b change.Batch) {
	w.t.Helper()
	_, err := w.submit(b, "operator")
	require.NoError(w.t, err)
	id := w.lastID
	w.finish()
	require.Equal(w.t, change.Done, w.ended[id].State, "%+v", w.ended[id])
}

// weighing returns a batch that joins n0, n1 and so on, each with the same weight.
func weighing(count int, weight float64) (b change.Batch) {
	for i := range count {
		m := joining(fmt.Sprint("n", i))
		m.Weight = &weight
		b.Join = append(b.Join, m)
	}
	return b
}

func (w *world) batchOf(text string) (b change.Batch) {
	require.NoError(w.t, json.Unmarshal([]byte(text), &b))
	return b
}

func (w *world) askAsOperator(batch string) {
	_, err := w.submit(w.batchOf(batch), "operator")
	require.NoError(w.t, err)
}
