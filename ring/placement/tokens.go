package placement

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/ring"
)

// maxTokens leaves room for the range that the end of the hash space cuts in two.
const maxTokens = ring.MaxRanges - 1

// Tokens returns a node's positions on a tokens ring: its explicit tokens, or
// else its virtual nodes. The node must have passed Check.
func Tokens(settings ring.Settings, n ring.Node) []ring.Token {
	if len(n.Tokens) > 0 {
		return n.Tokens
	}
	tokens := make([]ring.Token, int(tokenCount(settings, &n)))
	// Digits never contain '#', so no two nodes hash the same text.
	prefix := append(make([]byte, 0, len(n.ID)+8), n.ID+"#"...)
	for i := range tokens {
		tokens[i] = ring.Token(xxhash.Sum64(strconv.AppendInt(prefix, int64(i), 10)))
	}
	return tokens
}

func tokenCount(settings ring.Settings, n *ring.Node) float64 {
	if len(n.Tokens) > 0 {
		return float64(len(n.Tokens))
	}
	return max(math.Round(float64(settings.VNodes)*n.Weight), 1)
}

func checkTokens(settings ring.Settings, nodes []ring.Node) error {
	var total float64
	for i := range nodes {
		total += tokenCount(settings, &nodes[i])
	}
	if total > maxTokens {
		return fmt.Errorf("these nodes would have %.0f tokens (vnodes x weight each, unless given), and a ring may have %d: use lower weights or fewer tokens", total, maxTokens)
	}
	holders := map[ring.Token]string{}
	for i := range nodes {
		id := nodes[i].ID
		for _, token := range nodes[i].Tokens {
			switch other, taken := holders[token]; {
			case other == id:
				return fmt.Errorf("node %q is given token %d twice: list it once", id, token)
			case taken:
				return fmt.Errorf("nodes %q and %q are both given token %d: give one of them another", other, id, token)
			}
			holders[token] = id
		}
	}
	return nil
}

// tokenPoints sorts all tokens. At one position, an explicit token comes before
// a hashed one, and then the lower id.
func tokenPoints(settings ring.Settings, nodes []ring.Node) (points []point) {
	for v, n := range nodes {
		for _, token := range Tokens(settings, n) {
			points = append(points, point{uint64(token), int32(v)})
		}
	}
	slices.SortFunc(points, func(a, b point) int {
		if a.position != b.position {
			return cmp.Compare(a.position, b.position)
		}
		return cmp.Or(cmp.Compare(min(len(nodes[b.node].Tokens), 1), min(len(nodes[a.node].Tokens), 1)), cmp.Compare(a.node, b.node))
	})
	return points
}

func placeTokens(req Request, f *fleet) Target {
	points := tokenPoints(req.Ring.Settings(), f.nodes)
	old, ideal := req.Ring.Ranges(), f.pointRanges(points, req.Replicas)
	target := Target{Ranges: ideal, Constrained: f.breaksConstraints(req, ideal, false)}
	if target.Constrained {
		live := f.pointRanges(slices.DeleteFunc(points, func(pt point) bool { return f.isDown(pt.node) }), req.Replicas)
		target.Ranges = f.constrainTokens(req, old, ideal, live)
	}
	target.Least = f.leastByShare(old, target.Ranges)
	return target
}

// constrainTokens keeps pinned ranges as they are, and finds stand-ins for down
// nodes. live is what the ring would be if it had only the nodes that are up.
func (f *fleet) constrainTokens(req Request, old, ideal, live []ring.Range) []ring.Range {
	out := f.newOutput(len(ideal), req.Replicas)
	var was, owners, standIns []int32
	for before, after := range ring.Zip(old, ideal) {
		// live may have cuts that old and ideal do not.
		for span := after.Span; ; span.First = span.Last + 1 {
			for live[0].Last < span.First {
				live = live[1:]
			}
			span.Last = min(after.Last, live[0].Last)
			was, owners = f.appendWanted(was[:0], before.Owners), f.appendWanted(owners[:0], after.Owners)
			switch {
			case req.Pinned.Overlaps(span):
				out.add(span.Last, was)
			case len(was) == 0 && f.up == 0:
				out.add(span.Last, owners)
			default:
				kept := f.shedDown(was, req.Replicas)
				owners = slices.DeleteFunc(owners, func(v int32) bool { return f.isDown(v) && !slices.Contains(kept, v) })
				standIns = f.appendWanted(append(standIns[:0], kept...), live[0].Owners)
				out.add(span.Last, f.fillFrom(owners, standIns, req.Replicas))
			}
			if span.Last == after.Last {
				break
			}
		}
	}
	return out.ranges
}

// fillFrom adds candidates to owners, each time the first from a least crowded zone.
func (f *fleet) fillFrom(owners, candidates []int32, replicas int) []int32 {
	for len(owners) < replicas {
		best, fewest := nobody, replicas
		for _, v := range candidates {
			if n := f.inZone(owners, f.zone[v]); n < fewest && !slices.Contains(owners, v) {
				best, fewest = v, n
			}
		}
		if best == nobody {
			break
		}
		owners = append(owners, best)
	}
	return owners
}

// leastByShare is the least that any placement copies to give each node the
// share that it has in to.
func (f *fleet) leastByShare(from, to []ring.Range) float64 {
	gain := make([]float64, len(f.nodes))
	var total, least float64
	for a, b := range ring.Zip(from, to) {
		part := b.Fraction()
		total += float64(part * float64(len(b.Owners)))
		if len(a.Owners) == 0 || slices.Equal(a.Owners, b.Owners) {
			continue
		}
		for _, id := range b.Owners {
			gain[f.index[id]] += part
		}
		for _, v := range f.appendWanted(make([]int32, 0, ring.MaxReplicas), a.Owners) {
			gain[v] -= part
		}
	}
	for _, g := range gain {
		least += max(g, 0)
	}
	if total == 0 {
		return 0
	}
	return least / total
}
