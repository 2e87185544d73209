package placement

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"

	"github.com/ringward/ringward/ring"
)

const (
	nginxPointsPerWeight = 160
	// nginxMaxDownPoints is how many points of down servers in a row nginx walks
	// past before it gives up on a key.
	nginxMaxDownPoints = 20
)

// nginxPoints returns the points of nginx's "hash ... consistent". They come
// from a node's address, since nginx knows a server by nothing else. The keys of
// a node that is down walk on to the next point, unless no node is up.
func nginxPoints(nodes []ring.Node) []point {
	points := allNginxPoints(nodes)
	if !slices.ContainsFunc(nodes, func(n ring.Node) bool { return n.Up }) {
		return points
	}
	return slices.DeleteFunc(points, func(p point) bool { return !nodes[p.node].Up })
}

// allNginxPoints includes the points of down nodes, which still win their ties.
func allNginxPoints(nodes []ring.Node) []point {
	points := make([]point, 0, int(totalWeight(nodes))*nginxPointsPerWeight)
	for i, n := range nodes {
		host, port := nginxHostPort(n.Addr)
		seed := crc32.ChecksumIEEE([]byte(host + "\x00" + port))
		var previous [4]byte
		for range int(n.Weight) * nginxPointsPerWeight {
			sum := crc32.Update(seed, crc32.IEEETable, previous[:])
			binary.LittleEndian.PutUint32(previous[:], sum)
			points = append(points, point32(sum, i))
		}
	}
	return sortAndBreakTies(points, func(a, b int32) int {
		return cmp.Or(cmp.Compare(nodes[a].Order, nodes[b].Order), cmp.Compare(nodes[a].ID, nodes[b].ID))
	})
}

// nginxHostPort splits an address as nginx does before it hashes the two parts.
func nginxHostPort(addr string) (host, port string) {
	const unix = "unix:"
	if len(addr) >= len(unix) && strings.EqualFold(addr[:len(unix)], unix) {
		return addr[len(unix):], ""
	}
	if host, ok := strings.CutSuffix(strings.TrimRight(addr, "0123456789"), ":"); ok {
		return host, addr[len(host)+1:]
	}
	return addr, ""
}

// NginxScatters reports whether so many of these nodes are down that nginx
// would give up on some keys and send them round robin. The nodes must have
// passed Check.
func NginxScatters(nodes []ring.Node) bool {
	up := 0
	for _, n := range nodes {
		if n.Up {
			up++
		}
	}
	if up < 2 || up == len(nodes) {
		return false // round robin over one server is a fixed owner too
	}
	points, downInARow := allNginxPoints(nodes), 0
	for i := range len(points) + nginxMaxDownPoints {
		downInARow++
		if nodes[points[i%len(points)].node].Up {
			downInARow = 0
		}
		if downInARow > nginxMaxDownPoints {
			return true
		}
	}
	return false
}

func checkNginx(nodes []ring.Node) error {
	if err := checkServers(nodes, "nginx", "address", func(n ring.Node) string { return n.Addr }); err != nil {
		return err
	}
	// The range after the last point is one more.
	total, limit := totalWeight(nodes), uint64((ring.MaxRanges-1)/nginxPointsPerWeight)
	if total > limit {
		return fmt.Errorf("the weights add up to %d, and nginx makes %d points for each: the limit is a total weight of %d",
			total, nginxPointsPerWeight, limit)
	}
	return nil
}

// checkServers has the rules that nginx and twemproxy share: weights are whole,
// and no two servers get their points from the same text. hashed returns that text,
// and what says what it is.
func checkServers(nodes []ring.Node, program, what string, hashed func(ring.Node) string) error {
	seen := make(map[string]string, len(nodes))
	for _, n := range nodes {
		if n.Weight != math.Trunc(n.Weight) || n.Weight < 1 || n.Weight > ring.MaxWeight {
			return fmt.Errorf("node %q has weight %v, and %s takes whole weights: give one from 1 to %d", n.ID, n.Weight, program, ring.MaxWeight)
		}
		text := hashed(n)
		if other, taken := seen[text]; taken {
			return fmt.Errorf("nodes %q and %q have the same %s, %q, so %s cannot tell them apart", other, n.ID, what, text, program)
		}
		seen[text] = n.ID
	}
	return nil
}

func totalWeight(nodes []ring.Node) (total uint64) {
	for _, n := range nodes {
		total += uint64(n.Weight)
	}
	return total
}

// point32 places a point of a 32-bit circle in the 64-bit hash space.
func point32(position uint32, node int) point {
	return point{position: uint64(position)<<32 | math.MaxUint32, node: int32(node)}
}

// sortAndBreakTies sorts points, and leaves a shared one to the node that ranks first.
func sortAndBreakTies(points []point, rank func(a, b int32) int) []point {
	slices.SortFunc(points, func(a, b point) int {
		if a.position != b.position {
			return cmp.Compare(a.position, b.position)
		}
		return rank(a.node, b.node)
	})
	return slices.CompactFunc(points, func(a, b point) bool { return a.position == b.position })
}
