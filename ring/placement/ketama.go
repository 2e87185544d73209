package placement

import (
	"cmp"
	"crypto/md5"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ringward/ringward/ring"
)

const (
	ketamaPointsPerNode   = 160
	ketamaPointsPerDigest = md5.Size / 4
)

// KetamaDefaultPort is memcached's port, which KetamaLabel cuts off the end of an id.
const KetamaDefaultPort = ":11211"

// KetamaLabel returns the text that a node's ketama points come from. That is
// its id, but for twemproxy's two rules for a server without a name: memcached's
// default port is left out, and a socket's path is followed by a colon. The
// address plays no part, so a node can be given another and keep its keys.
func KetamaLabel(id string) string {
	if host, ok := strings.CutSuffix(id, KetamaDefaultPort); ok && host != "" {
		return host
	}
	if strings.HasPrefix(id, "/") {
		return id + ":"
	}
	return id
}

// ketamaPoints returns the points of twemproxy's ketama distribution. twemproxy has
// no way to list a server as down, so the points are those of a pool without the
// nodes that are down, unless no node is up.
func ketamaPoints(nodes []ring.Node) []point {
	anyUp := slices.ContainsFunc(nodes, func(n ring.Node) bool { return n.Up })
	isLeftOut := func(n ring.Node) bool { return anyUp && !n.Up }
	pool := slices.DeleteFunc(slices.Clone(nodes), isLeftOut)
	points := make([]point, 0, len(pool)*ketamaPointsPerNode)
	labels, total := make([]string, len(nodes)), totalWeight(pool)
	for i, n := range nodes {
		if isLeftOut(n) {
			continue
		}
		labels[i] = KetamaLabel(n.ID)
		prefix := slices.Grow([]byte(labels[i]+"-"), 8)
		for d := range ketamaDigests(n.Weight, total, len(pool)) {
			digest := md5.Sum(strconv.AppendInt(prefix, int64(d), 10))
			for word := range slices.Chunk(digest[:], 4) {
				points = append(points, point32(binary.LittleEndian.Uint32(word), i))
			}
		}
	}
	return sortAndBreakTies(points, func(a, b int32) int {
		return cmp.Or(cmp.Compare(len(labels[a]), len(labels[b])), cmp.Compare(labels[a], labels[b]))
	})
}

// ketamaDigests rounds to float32 after every step, as twemproxy does: exact
// arithmetic gives some servers one digest more.
func ketamaDigests(weight float64, total uint64, count int) int {
	share := float32(weight) / float32(total)
	return int(float32(float32(share*ketamaPointsPerNode) / ketamaPointsPerDigest * float32(count)))
}

func checkKetama(nodes []ring.Node) error {
	if limit := (ring.MaxRanges - 1) / ketamaPointsPerNode; len(nodes) > limit {
		return fmt.Errorf("ketama makes %d points for each of %d nodes: the limit is %d nodes", ketamaPointsPerNode, len(nodes), limit)
	}
	if err := checkServers(nodes, "twemproxy", "label", func(n ring.Node) string { return KetamaLabel(n.ID) }); err != nil {
		return err
	}
	if total := totalWeight(nodes); total > math.MaxUint32 {
		return fmt.Errorf("the weights add up to %d, and twemproxy counts no further than %d", total, uint32(math.MaxUint32))
	}
	return nil
}
