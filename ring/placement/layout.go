package placement

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// block is a run of neighbouring partitions that had the same owners and will
// have the same owners. Blocks share their lists, so a list is replaced and never
// modified.
type block struct {
	// oldOwners are those in the present ring, with noNode for each that leaves.
	oldOwners []int32
	owners    []int32
	size      int32 // in partitions
	// beside has the block on each side in the hash space, or noBlock.
	beside [2]int32
	pinned bool
	// changing says that the block's owners change in any case, so that it costs
	// nothing more to reorder them.
	changing bool
}

// side is a direction in the hash space. The lower hashes are on the left.
type side int

const (
	left side = iota
	right
)

func (s side) opposite() side { return right - s }

const noBlock int32 = -1

// layout says which nodes own each partition of a balanced ring. It starts as the
// present ring, and is edited until it is the target. It works on blocks, so its
// cost follows the number of ranges and not that of partitions.
type layout struct {
	*nodeSet
	partitions int
	replicas   int // never more than there are nodes
	blocks     []block
	first      int32 // the block that starts the hash space
	// canReceive says which nodes may be given partitions.
	canReceive []bool
	// count is how many partitions each node owns, and primaries is of how many it
	// is the primary. oldCount and oldPrimaries are the same for the present ring.
	count, primaries       []int
	oldCount, oldPrimaries []int
	// maxRun is the most neighbouring partitions that a node is given at once.
	maxRun int
}

// runsPerNode is into how many runs a node's partitions are split, at least.
// Fewer runs make fewer ranges. But if n1 shared all its partitions with n2 and n3,
// neither could take any of them when n1 leaves, and further partitions would have
// to move to give those two their part.
const runsPerNode = 12

// newLayout reads the present ring. It heeds down nodes and pinned ranges only if
// it is constrained.
func newLayout(req Request, ns *nodeSet, constrained bool) *layout {
	n := len(ns.nodes)
	l := &layout{
		nodeSet: ns, partitions: req.Ring.Settings().Partitions, replicas: min(req.Replicas, n),
		canReceive: make([]bool, n),
		count:      make([]int, n), primaries: make([]int, n),
		oldCount: make([]int, n), oldPrimaries: make([]int, n),
	}
	l.maxRun = l.partitions
	if 1 < l.replicas && l.replicas < n {
		l.maxRun = max(l.partitions*l.replicas/(n*runsPerNode), 1)
	}
	for v := range l.canReceive {
		heldBack := constrained && !ns.nodes[v].Up && ns.numUp > 0
		l.canReceive[v] = !heldBack && !ns.isCordoned[v]
	}
	l.readBlocks(req, constrained)
	for i := range l.blocks {
		b := &l.blocks[i]
		addCounts(l.oldCount, l.oldPrimaries, b.oldOwners, int(b.size))
		addCounts(l.count, l.primaries, b.owners, int(b.size))
	}
	return l
}

func (l *layout) readBlocks(req Request, constrained bool) {
	l.blocks = make([]block, 0, req.Ring.NumRanges()+2*len(l.nodes))
	// One array backs the oldOwners of all blocks.
	indexes := make([]int32, 0, req.Ring.NumRanges()*req.Ring.Settings().Replicas)
	var previousOwners []string
	partitionsRead := 0
	for rg := range req.Ring.All() {
		size := ring.Partition(rg.Last, l.partitions) + 1 - partitionsRead
		partitionsRead += size
		pinned := constrained && req.Pinned.Overlaps(rg.Span)
		last := len(l.blocks) - 1
		if last >= 0 && l.blocks[last].pinned == pinned && slices.Equal(previousOwners, rg.Owners) {
			l.blocks[last].size += int32(size)
			continue
		}
		start := len(indexes)
		for _, id := range rg.Owners {
			indexes = append(indexes, l.find(id))
		}
		old := slices.Clip(indexes[start:])
		b := block{oldOwners: old, owners: old, size: int32(size), beside: [2]int32{int32(last), int32(last + 2)}, pinned: pinned}
		if len(old) > l.replicas || slices.Contains(old, noNode) {
			b.owners = l.remainingOwners(rg.Owners, req.Heirs, constrained && !pinned)
		}
		l.blocks = append(l.blocks, b)
		previousOwners = rg.Owners
	}
	l.blocks[len(l.blocks)-1].beside[right] = noBlock
}

// remainingOwners returns the owners that stay, with heirs in place of those that leave.
func (l *layout) remainingOwners(ids []string, heirs map[string]string, constrained bool) (owners []int32) {
	allLeave := !slices.ContainsFunc(ids, func(id string) bool { return l.find(id) != noNode })
	// A down heir gets the range only if it would otherwise have no owner at all.
	downMayInherit := !constrained || allLeave && l.numUp == 0
	for _, id := range ids {
		v := l.find(id)
		if v == noNode {
			v = l.find(heirs[id])
			if v == noNode || slices.Contains(ids, heirs[id]) || l.isDown(v) && !downMayInherit {
				continue
			}
		}
		if !slices.Contains(owners, v) {
			owners = append(owners, v)
		}
	}
	if constrained {
		return l.dropDownOwners(owners, l.replicas)
	}
	return owners
}

// addCounts adds a block of the given size to the counts of its owners.
func addCounts(count, primaries []int, owners []int32, size int) {
	for at, v := range owners {
		if v == noNode {
			continue
		}
		count[v] += size
		if at == 0 {
			primaries[v] += size
		}
	}
}

// splitOff is split for the last n partitions of a block.
func (l *layout) splitOff(i int32, n int, owners []int32) int32 { return l.split(i, right, n, owners) }

// split makes n partitions at one end of block i a new block with these owners,
// and returns its index. What is left keeps the index i, even if it is empty.
// Pointers to blocks are stale afterwards.
func (l *layout) split(i int32, end side, n int, owners []int32) int32 {
	b, added := &l.blocks[i], int32(len(l.blocks))
	addCounts(l.count, l.primaries, b.owners, -n)
	addCounts(l.count, l.primaries, owners, n)
	part := *b
	part.owners, part.size = owners, int32(n)
	part.beside[end.opposite()] = i
	b.size, b.beside[end] = b.size-part.size, added
	switch outer := part.beside[end]; {
	case outer != noBlock:
		l.blocks[outer].beside[end.opposite()] = added
	case end == left:
		l.first = added
	}
	l.blocks = append(l.blocks, part)
	return added
}

// neighbour returns the nearest block on one side of block i that is not empty.
func (l *layout) neighbour(i int32, toward side) (_ int32, ok bool) {
	i = l.blocks[i].beside[toward]
	for i != noBlock && l.blocks[i].size == 0 {
		i = l.blocks[i].beside[toward]
	}
	return i, i != noBlock
}

// inOrder yields the blocks that are not empty, each with its first partition, in
// the order of the hash space.
func (l *layout) inOrder(yield func(first int, b *block) bool) {
	for i, first := l.first, 0; first < l.partitions; i = l.blocks[i].beside[right] {
		b := &l.blocks[i]
		if b.size > 0 && !yield(first, b) {
			return
		}
		first += int(b.size)
	}
}

func (l *layout) ranges() []ring.Range {
	blocks := 0
	for range l.inOrder {
		blocks++
	}
	out := l.newRangeBuilder(blocks, l.replicas)
	for first, b := range l.inOrder {
		out.add(ring.PartitionSpan(first+int(b.size)-1, l.partitions).Last, b.owners)
	}
	return out.ranges
}
