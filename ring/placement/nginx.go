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
	// nginxPatience is how many points of down servers in a row nginx walks past.
	nginxPatience = 20
)

// nginxPoints returns the points of nginx's "hash ... consistent". They come
// from a node's address, since nginx knows a server by nothing else. The keys of
// a node that is down walk on to the next point, unless no node is up.
func nginxPoints(nodes []ring.Node) []point {
	points := nginxCircle(nodes)
	if !slices.ContainsFunc(nodes, func(n ring.Node) bool { return n.Up }) {
		return points
	}
	return slices.DeleteFunc(points, func(p point) bool { return !nodes[p.node].Up })
}

// nginxCircle includes the points of down nodes, which still win their ties.
func nginxCircle(nodes []ring.Node) []point {
	points := make([]point, 0, int(wholeWeight(nodes))*nginxPointsPerWeight)
	for i, n := range nodes {
		host, port := nginxHostPort(n.Addr)
		seed := crc32.ChecksumIEEE([]byte(host + "\x00" + port))
		var previous [4]byte
		for range int(n.Weight) * nginxPointsPerWeight {
			sum := crc32.Update(seed, crc32.IEEETable, previous[:])
			binary.LittleEndian.PutUint32(previous[:], sum)
			points = append(points, narrowPoint(sum, i))
		}
	}
	return settleTies(points, func(a, b int32) int {
		return cmp.Or(cmp.Compare(nodes[a].Order, nodes[b].Order), cmp.Compare(nodes[a].ID, nodes[b].ID))
	})
}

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
	points, run := nginxCircle(nodes), 0
	for i := range len(points) + nginxPatience {
		if run++; nodes[points[i%len(points)].node].Up {
			run = 0
		}
		if run > nginxPatience {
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
	if total, limit := wholeWeight(nodes), uint64((ring.MaxRanges-1)/nginxPointsPerWeight); total > limit {
		return fmt.Errorf("the weights add up to %d, and nginx makes %d points for each: the limit is a total weight of %d",
			total, nginxPointsPerWeight, limit)
	}
	return nil
}

// checkServers has the rules that nginx and twemproxy share: weights are whole,
// and the text that a server's points come from is its own.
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

func wholeWeight(nodes []ring.Node) (total uint64) {
	for _, n := range nodes {
		total += uint64(n.Weight)
	}
	return total
}

// narrowPoint is a point of a 32-bit circle.
func narrowPoint(position uint32, node int) point {
	return point{position: uint64(position)<<32 | math.MaxUint32, node: int32(node)}
}

// settleTies sorts points, and leaves a shared one to the node that ranks first.
func settleTies(points []point, rank func(a, b int32) int) []point {
	slices.SortFunc(points, func(a, b point) int {
		if a.position != b.position {
			return cmp.Compare(a.position, b.position)
		}
		return rank(a.node, b.node)
	})
	return slices.CompactFunc(points, func(a, b point) bool { return a.position == b.position })
}
