package placement

import (
	"math"
	"math/bits"
	"slices"
)

// never is the key of a node that must not be picked.
var never = math.Inf(1)

// seat describes a place among a partition's owners. It takes a node that is no
// owner yet, from its own zone or from one that has fewer than crowd owners.
type seat struct {
	owners []int32
	zone   int32
	crowd  int
}

// seatOf is the place that an owner would leave. Whoever fits it spreads the
// replicas as evenly as before.
func (f *fleet) seatOf(owners []int32, u int32) seat {
	return seat{owners, f.zone[u], f.inZone(owners, f.zone[u])}
}

func (f *fleet) zoneFits(s seat, z int32) bool { return z == s.zone || f.inZone(s.owners, z) < s.crowd }

func (f *fleet) fits(s seat, v int32) bool {
	return !slices.Contains(s.owners, v) && f.zoneFits(s, f.zone[v])
}

// picker finds the node with the lowest key that fits a seat. It is a tournament
// tree whose leaves are sorted by zone, so that a zone is ruled out at once.
type picker struct {
	*fleet
	key    []float64
	leaf   []int
	winner []int32
	only   []int32 // the zone of all nodes of a subtree, if they share one
}

func (f *fleet) newPicker(key func(v int32) float64) *picker {
	n := len(f.nodes)
	t := &picker{fleet: f, key: make([]float64, n), leaf: make([]int, n), winner: make([]int32, 2*n), only: make([]int32, 2*n)}
	at := n
	for z, nodes := range f.zones {
		for _, v := range nodes {
			t.key[v], t.leaf[v], t.winner[at], t.only[at] = key(v), at, v, int32(z)
			at++
		}
	}
	for at := n - 1; at > 0; at-- {
		t.play(at)
		if t.only[at] = t.only[2*at]; t.only[at] != t.only[2*at+1] {
			t.only[at] = nobody
		}
	}
	return t
}

func (t *picker) play(at int) {
	u, v := t.winner[2*at], t.winner[2*at+1]
	if t.key[v] < t.key[u] {
		u = v
	}
	t.winner[at] = u
}

func (t *picker) set(v int32, key float64) {
	t.key[v] = key
	for at := t.leaf[v] / 2; at > 0; at /= 2 {
		t.play(at)
	}
}

func (t *picker) lowest() float64 { return t.key[t.winner[1]] }

// first returns the node with the lowest key, or nobody.
func (t *picker) first() int32 { return t.pick(seat{crowd: 1}, never) }

// pick returns the best node that fits and has a key below limit, or nobody.
func (t *picker) pick(s seat, limit float64) int32 { return t.search(1, s, limit) }

func (t *picker) search(at int, s seat, limit float64) int32 {
	switch v := t.winner[at]; {
	case t.key[v] >= limit:
		return nobody
	case t.fits(s, v):
		return v
	case at >= len(t.key) || t.only[at] != nobody && !t.zoneFits(s, t.only[at]):
		return nobody
	}
	left := t.search(2*at, s, limit)
	if left != nobody {
		limit = t.key[left]
	}
	if right := t.search(2*at+1, s, limit); right != nobody {
		return right
	}
	return left
}

// takers lines up the nodes that need partitions, so that all fill at the same
// pace and in no fixed order: nodes that always came in turn would always be
// owners together.
type takers struct {
	*picker
	plan        *plan
	need, start []int
}

// sated is the lowest key of a node that needs nothing more.
const sated = 2

func (p *plan) newTakers(need func(v int) int) *takers {
	t := &takers{plan: p, need: make([]int, len(p.nodes))}
	for v := range t.need {
		t.need[v] = need(v)
	}
	t.start = slices.Clone(t.need)
	t.picker = p.newPicker(t.turn)
	return t
}

func (t *takers) turn(v int32) float64 {
	need, start := t.need[v], t.start[v]
	switch {
	case !t.plan.open[v]:
		return never
	case need <= 0:
		return sated + float64(-need)/t.plan.nodes[v].Weight
	}
	high, low := bits.Mul64(uint64(v+1)*0x9e3779b97f4a7c15, uint64(need)*0xbf58476d1ce4e5b9+1)
	jitter := (high ^ low) % uint64(min(need, t.plan.piece)<<10)
	return (float64(start-need) + float64(jitter)/(1<<10)) / float64(start)
}

func (t *takers) took(v int32, n int) {
	t.need[v] -= n
	t.set(v, t.turn(v))
}
