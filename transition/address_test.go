package transition_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

func TestABadAddressIsRefusedWhereverItIsGiven(t *testing.T) {
	for placement, addrs := range map[ring.Placement][]string{
		ring.Balanced: {"127.0.0.1:225460", "my host:80"},
		ring.Tokens:   {"127.0.0.1:0"},
		ring.Nginx:    {"127.0.0.1:225460", "http://127.0.0.1:80"},
		ring.Ketama:   {"127.0.0.1", "unix:/run/memcached.sock"},
	} {
		w := timedPair(t, placement)
		for _, addr := range addrs {
			for _, b := range []change.Batch{
				{Join: []change.Member{memberAt("c", addr)}},
				{Join: []change.Member{memberAt("a", addr)}},
				{Update: []change.Member{memberAt("a", addr)}},
				{Replace: []change.Replacement{{Old: "a", New: memberAt("c", addr)}}},
				{Replace: []change.Replacement{{Old: "a", New: memberAt("a", addr)}}},
			} {
				_, err := w.state.Plan(b)
				assert.ErrorContains(t, err, addr, "the plan to %s on %s", b.Summary(), placement)
				_, err = w.submit(b, "operator")
				assert.ErrorContains(t, err, addr, "%s on %s", b.Summary(), placement)
			}
		}
		assert.Empty(t, w.state.Open)
	}
}

func TestAnIDThatTwemproxyRefusesCannotJoin(t *testing.T) {
	join := change.Batch{Join: []change.Member{memberAt("cache 3", "127.0.0.1:3")}}
	_, err := timedPair(t, ring.Ketama).submit(join, "operator")
	assert.ErrorContains(t, err, "at a space")
	timedPair(t, ring.Nginx).carryOut(join)
}

func TestAStoredBadAddressCanBeMendedOrRemoved(t *testing.T) {
	const id = "bad one"
	bad := memberAt(id, "127.0.0.1:225460")
	for _, placement := range []ring.Placement{ring.Balanced, ring.Tokens, ring.Nginx, ring.Ketama} {
		for _, remedy := range []change.Batch{
			{Update: []change.Member{memberAt(id, "127.0.0.1:3")}},
			{Replace: []change.Replacement{{Old: id, New: memberAt("c", "127.0.0.1:3")}}},
			{Leave: []string{id}},
		} {
			w := timedPair(t, placement)
			w.lastID++
			stored := transition.Change{Cause: change.Cause{ID: w.lastID}, Batch: change.Batch{Join: []change.Member{bad}}, Asked: w.clock.Now}
			w.edit(func(s *transition.State) { s.Open = append(s.Open, stored) })
			w.finish()
			require.Equal(t, change.Done, w.ended[stored.ID].State)

			// A member file states the address again beside what it changes.
			heavier := bad
			heavier.Weight = new(2.0)
			w.carryOut(change.Batch{Join: []change.Member{heavier, memberAt("d", "127.0.0.1:4")}})

			w.carryOut(remedy)
			for _, n := range w.state.Ring.Nodes() {
				assert.NotEqual(t, bad.Addr, n.Addr, "%s on %s", remedy.Summary(), placement)
			}
		}
	}
}
