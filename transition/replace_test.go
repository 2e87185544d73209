package transition_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

// unevenRing is a ring of six nodes that placing afresh would change.
type unevenRing struct {
	*world
	random *rand.Rand
}

func newUnevenRing(t *testing.T, seed uint64, settings ring.Settings) unevenRing {
	u := unevenRing{random: rand.New(rand.NewPCG(seed, 1))}
	settings.Partitions, settings.VNodes = 64, 8
	settings.Handoff = []ring.Handoff{ring.Shared, ring.Exclusive, ring.Timed}[seed%3]
	if settings.Handoff != ring.Exclusive {
		settings.Replicas = 1 + u.random.IntN(3)
	}
	u.world = newWorld(t, settings)
	var b change.Batch
	for i := range 6 {
		m := u.started(fmt.Sprint("n", i))
		m.Weight = new(float64(1 + u.random.IntN(3)))
		m.Zone = new([]string{"", "x", "y", "z"}[u.random.IntN(4)])
		b.Join = append(b.Join, m)
	}
	u.carryOut(b)
	return u
}

// started starts a node on a new disk.
func (u unevenRing) started(id string) change.Member {
	if u.state.Ring.Settings().Leased() {
		u.start(id, lease.Claim{Storage: fmt.Sprint("disk", u.random.Uint32())})
	}
	return memberAt(id, id+":1")
}

// setLayout sets random owners, with no regard for weights or zones.
func (u unevenRing) setLayout() {
	nodes := u.state.Ring.Nodes()
	settings := u.state.Ring.Settings()
	var b change.Batch
	for p := range settings.Partitions {
		a := change.Assignment{Span: ring.PartitionSpan(p, settings.Partitions)}
		for _, v := range u.random.Perm(len(nodes))[:settings.Replicas] {
			a.Owners = append(a.Owners, nodes[v].ID)
		}
		b.Layout = append(b.Layout, a)
	}
	u.carryOut(b)
}

func (u unevenRing) setLoad() {
	load := make([]float64, u.state.Ring.Settings().Partitions)
	for p := range load {
		load[p] = 1 / float64(1+u.random.IntN(50))
	}
	u.edit(func(s *transition.State) { s.Load = load })
}

// removeWhileOneIsDown removes a node while n0 is down, so that n0 lacks its part of that node's ranges.
func (u unevenRing) removeWhileOneIsDown() {
	if u.state.Ring.Settings().Leased() {
		u.stop("n0")
		u.finish()
	} else {
		u.carryOut(change.Batch{Update: []change.Member{{ID: "n0", Fields: change.Fields{Up: new(false)}}}})
	}
	u.carryOut(change.Batch{Leave: []string{"n5"}, Force: true})
}

// replaceSome replaces or rebuilds one to three nodes that are up, in one batch,
// and checks that nothing else changes.
func (u unevenRing) replaceSome() {
	before := u.state.Ring
	downWhenPlaced := u.state.DownWhenPlaced
	heirs := map[string]string{}
	b := change.Batch{Force: true} // a wiped node may have had the only copy
	nodes := before.Nodes()
	for _, v := range u.random.Perm(len(nodes)) {
		old := nodes[v]
		if !old.Up || len(b.Replace) > u.random.IntN(3) {
			continue
		}
		heirs[old.ID] = old.ID + "n"
		if before.Settings().Leased() && u.random.IntN(3) == 0 {
			heirs[old.ID] = old.ID
		}
		heir := u.started(heirs[old.ID])
		if u.random.IntN(2) == 0 {
			heir.Weight, heir.Zone = &old.Weight, &old.Zone
		}
		b.Replace = append(b.Replace, change.Replacement{Old: old.ID, New: heir})
	}
	u.carryOut(b)
	for was, is := range ring.Zip(before.Ranges(), u.state.Ring.Ranges()) {
		var want []string
		for _, id := range was.Owners {
			want = append(want, cmp.Or(heirs[id], id))
		}
		require.Equal(u.t, want, is.Owners, b.Summary())
	}
	require.Equal(u.t, downWhenPlaced, u.state.DownWhenPlaced, "the ring is still rebalanced when the down node is back")
}

func TestAReplaceMovesOnlyTheOldNodesRanges(t *testing.T) {
	for name, c := range map[string]struct {
		placement  ring.Placement
		balanceBy  ring.BalanceBy
		makeUneven func(unevenRing)
	}{
		"layout":             {placement: ring.Balanced, balanceBy: ring.BySpace, makeUneven: unevenRing.setLayout},
		"load":               {placement: ring.Balanced, balanceBy: ring.ByLoad, makeUneven: unevenRing.setLoad},
		"layout and load":    {placement: ring.Balanced, balanceBy: ring.ByLoad, makeUneven: func(u unevenRing) { u.setLayout(); u.setLoad() }},
		"down node":          {placement: ring.Balanced, balanceBy: ring.BySpace, makeUneven: unevenRing.removeWhileOneIsDown},
		"tokens, down node":  {placement: ring.Tokens, balanceBy: ring.BySpace, makeUneven: unevenRing.removeWhileOneIsDown},
		"tokens, all are up": {placement: ring.Tokens, balanceBy: ring.BySpace, makeUneven: func(unevenRing) {}},
	} {
		for seed := range uint64(12) {
			t.Run(fmt.Sprint(name, ", seed ", seed), func(t *testing.T) {
				settings := ring.Defaults()
				settings.Placement, settings.BalanceBy = c.placement, c.balanceBy
				u := newUnevenRing(t, seed, settings)
				c.makeUneven(u)
				for range 3 {
					u.replaceSome()
				}
			})
		}
	}
}

func TestAReplaceWithARebalanceEvensTheRingOut(t *testing.T) {
	w := timedPair(t, ring.Balanced)
	w.carryOut(change.Batch{Layout: []change.Assignment{{Span: ring.Everything, Owners: []string{"a"}}}})
	w.carryOut(change.Batch{Replace: []change.Replacement{{Old: "a", New: memberAt("c", "c:1")}}, Rebalance: true})
	assert.Equal(t, 0.5, w.state.Ring.Share("c"))
}
