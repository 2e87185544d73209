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
			other, taken := holders[token]
			switch {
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
		return cmp.Or(cmp.Compare(tieRank(&nodes[a.node]), tieRank(&nodes[b.node])), cmp.Compare(a.node, b.node))
	})
	return points
}

// tieRank sorts nodes with explicit tokens before those with hashed ones.
func tieRank(n *ring.Node) int {
	if len(n.Tokens) > 0 {
		return 0
	}
	return 1
}

func placeTokens(req Request, ns *nodeSet) Target {
	points := tokenPoints(req.Ring.Settings(), ns.nodes)
	ideal := ns.pointRanges(points, req.Replicas)
	target := Target{Ranges: ideal, Constrained: ns.breaksConstraints(req, ideal, false)}
	if target.Constrained || len(ns.cordoned) > 0 {
		live := ns.pointRanges(slices.DeleteFunc(points, func(pt point) bool { return ns.isClosed(pt.node) }), req.Replicas)
		target.Ranges = ns.constrainTokens(req, ideal, live)
	}
	target.Least = ns.leastByShare(req.Ring, target.Ranges)
	return target
}

// constrainTokens keeps pinned ranges as they are, and finds stand-ins for down and
// cordoned nodes. ideal is what the ring would be if there were none, and live is what
// it would be if it had only the other nodes.
func (ns *nodeSet) constrainTokens(req Request, ideal, live []ring.Range) []ring.Range {
	out := ns.newRangeBuilder(len(ideal), req.Replicas)
	var remaining, owners, standIns []int32
	for before, after := range req.Ring.Zip(ideal) {
		// live may have cuts that the ring and ideal do not.
		for span := after.Span; ; span.First = span.Last + 1 {
			for live[0].Last < span.First {
				live = live[1:]
			}
			span.Last = min(after.Last, live[0].Last)
			remaining, owners = ns.appendWanted(remaining[:0], before.Owners), ns.appendWanted(owners[:0], after.Owners)
			switch {
			case req.Pinned.Overlaps(span):
				out.add(span.Last, remaining)
			case len(remaining) == 0 && ns.numUp == 0:
				out.add(span.Last, owners)
			default:
				kept := ns.dropDownOwners(remaining, req.Replicas)
				owners = slices.DeleteFunc(owners, func(v int32) bool { return ns.isClosed(v) && !slices.Contains(kept, v) })
				standIns = ns.appendWanted(append(standIns[:0], kept...), live[0].Owners)
				out.add(span.Last, ns.fillFrom(owners, standIns, req.Replicas))
			}
			if span.Last == after.Last {
				break
			}
		}
	}
	return out.ranges
}

// fillFrom adds candidates to owners, each time the first one from a zone that has
// the fewest owners.
func (ns *nodeSet) fillFrom(owners, candidates []int32, replicas int) []int32 {
	for len(owners) < replicas {
		best, fewest := noNode, replicas
		for _, v := range candidates {
			n := ns.countInZone(owners, ns.zone[v])
			if n < fewest && !slices.Contains(owners, v) {
				best, fewest = v, n
			}
		}
		if best == noNode {
			break
		}
		owners = append(owners, best)
	}
	return owners
}

// leastByShare is the least fraction of replicas that any placement must copy to
// give each node the share that it has in to.
func (ns *nodeSet) leastByShare(from *ring.Ring, to []ring.Range) float64 {
	gain := make([]float64, len(ns.nodes))
	var total, least float64
	for a, b := range from.Zip(to) {
		part := b.Fraction()
		total += float64(part * float64(len(b.Owners)))
		if len(a.Owners) == 0 || slices.Equal(a.Owners, b.Owners) {
			continue
		}
		for _, id := range b.Owners {
			gain[ns.index[id]] += part
		}
		for _, v := range ns.appendWanted(make([]int32, 0, ring.MaxReplicas), a.Owners) {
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
