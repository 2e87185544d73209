package placement

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ringward/ringward/ring"
)

// history is a ring that goes straight to each target.
type history struct {
	t        testing.TB
	ring     *ring.Ring
	nodes    []ring.Node
	replicas int
	joined   int
	// These hold for the next change only.
	heirs  map[string]string
	pinned ring.Spans
	load   []float64
}

func newHistory(t testing.TB, edit func(*ring.Settings)) *history {
	settings := ring.Defaults()
	edit(&settings)
	r, err := ring.New("test", "uid", settings, time.Time{})
	require.NoError(t, err)
	return &history{t: t, ring: r, replicas: settings.Replicas}
}

func balancedHistory(t testing.TB, partitions, replicas int) *history {
	return newHistory(t, func(s *ring.Settings) { s.Partitions, s.Replicas = partitions, replicas })
}

func (h *history) add(id, zone string, weight float64, tokens ...ring.Token) {
	h.nodes = append(h.nodes, ring.Node{ID: id, Addr: id, Zone: zone, Weight: weight, State: ring.Active, Up: true, Tokens: tokens})
	slices.SortFunc(h.nodes, func(a, b ring.Node) int { return cmp.Compare(a.ID, b.ID) })
}

func (h *history) join(zone string, weight float64) string {
	h.joined++
	id := fmt.Sprintf("n%05d", h.joined)
	h.nodes = append(h.nodes, ring.Node{ID: id, Addr: id, Zone: zone, Weight: weight, State: ring.Active, Up: true})
	return id
}

// grow joins nodes of weight one, to the zones in turn.
func (h *history) grow(nodes, zones int) *history {
	for range nodes {
		h.join(zoneName(h.joined, zones), 1)
	}
	return h
}

func zoneName(i, zones int) string {
	if zones == 0 {
		return ""
	}
	return fmt.Sprint("z", i%zones)
}

func (h *history) node(id string) *ring.Node {
	if i := slices.IndexFunc(h.nodes, func(n ring.Node) bool { return n.ID == id }); i >= 0 {
		return &h.nodes[i]
	}
	return nil
}

func (h *history) leave(id string) {
	h.nodes = slices.DeleteFunc(h.nodes, func(n ring.Node) bool { return n.ID == id })
}

func (h *history) request() Request {
	return Request{Ring: h.ring, Nodes: h.nodes, Replicas: h.replicas, Heirs: h.heirs, Rebalance: h.heirs == nil, Pinned: h.pinned, Load: h.load}
}

// step is one change and what came of it.
type step struct {
	Target
	before []ring.Range
	moves  []ring.Move
	moved  float64
}

func (h *history) place() step { return h.placeAs(h.request()) }

func (h *history) placeAs(req Request) step {
	target, err := Place(req)
	require.NoError(h.t, err)
	s := step{Target: target, before: h.ring.Ranges()}
	s.moves, s.moved = ring.Diff(s.before, target.Ranges)
	require.LessOrEqual(h.t, target.Least, s.moved+1e-9, "Least is a lower bound")
	h.set(target.Ranges)
	return s
}

// set makes the ring anew, which also checks that the ranges are well formed.
func (h *history) set(ranges []ring.Range) {
	settings := h.ring.Settings()
	settings.Replicas = h.replicas
	r, err := ring.Build(&ring.Delta{Name: "test", UID: "uid", Epoch: 1, Phase: ring.Stable, Settings: &settings, Nodes: h.nodes, Ranges: ranges})
	require.NoError(h.t, err)
	h.ring, h.heirs, h.pinned, h.load = r, nil, nil, nil
}

// counts returns each node's partitions, and those of which it is the primary.
func (h *history) counts() (all, primaries map[string]int) {
	all, primaries = map[string]int{}, map[string]int{}
	partitions := h.ring.Settings().Partitions
	for rg := range h.ring.All() {
		size := ring.Partition(rg.Last, partitions) - ring.Partition(rg.First, partitions) + 1
		for at, id := range rg.Owners {
			all[id] += size
			if at == 0 {
				primaries[id] += size
			}
		}
	}
	return all, primaries
}

func zoneKey(n ring.Node) string { return cmp.Or(n.Zone, "alone "+n.ID) }

// requireSpread fails if a range is short of owners, or if moving a replica to
// another zone would spread it more evenly.
func (h *history) requireSpread() {
	size, zoneOf := map[string]int{}, map[string]string{}
	for _, n := range h.nodes {
		zoneOf[n.ID] = zoneKey(n)
		size[zoneKey(n)]++
	}
	for rg := range h.ring.All() {
		if len(rg.Owners) != min(h.replicas, len(h.nodes)) {
			h.t.Fatalf("owners %v, for %d replicas on %d nodes", rg.Owners, h.replicas, len(h.nodes))
		}
		used, most := map[string]int{}, 0
		for _, id := range rg.Owners {
			used[zoneOf[id]]++
			most = max(most, used[zoneOf[id]])
		}
		if most < 2 {
			continue
		}
		for _, zone := range slices.Sorted(maps.Keys(size)) {
			if used[zone] < size[zone] && used[zone]+2 <= most {
				h.t.Fatalf("owners %v leave out zone %q", rg.Owners, zone)
			}
		}
	}
}

// changeMembers makes a batch of random changes to the members.
func (h *history) changeMembers(rnd *rand.Rand, zones, most int) {
	weights := []float64{0.5, 1, 1, 1, 1.5, 2, 3}
	for range 1 + rnd.IntN(3) {
		weight := weights[rnd.IntN(len(weights))]
		kind := rnd.IntN(10)
		switch {
		case len(h.nodes) < 2 || kind < 5 && len(h.nodes) < most:
			h.join(zoneName(rnd.IntN(60), zones), weight)
		case kind < 8:
			h.leave(h.nodes[rnd.IntN(len(h.nodes))].ID)
		default:
			h.nodes[rnd.IntN(len(h.nodes))].Weight = weight
		}
	}
}
