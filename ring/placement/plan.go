package placement

import (
	"slices"

	"github.com/ringward/ringward/ring"
)

// block is a run of neighbouring partitions with the same past and the same
// owners. Its lists are shared, so they are replaced and never modified.
type block struct {
	// was has the owners in the ring as it is, with nobody for those that leave.
	was    []int32
	owners []int32
	size   int32
	next   int32 // the block that follows in the hash space; 0 after the last
	pinned bool
	// touched says that the block goes through a transition in any case.
	touched bool
}

// plan is a balanced ring on its way to the target. It works on blocks, so its
// cost follows the number of ranges and not that of partitions.
type plan struct {
	*fleet
	partitions int
	replicas   int // at most one for each node
	blocks     []block
	// open says which nodes may be given partitions.
	open []bool
	// count and leads are each node's partitions, and those of which it is the
	// primary. held and led are what they were.
	count, leads, held, led []int
	// piece is the most that a node takes in one go.
	piece int
}

// piecesPerNode trades few ranges against varied company. A node that shared all
// its partitions with the same others could leave them none, and its leave would
// need second moves to make room.
const piecesPerNode = 12

// newPlan reads the ring. Unless it is careful, it ignores down nodes and pins.
func newPlan(req Request, f *fleet, careful bool) *plan {
	n := len(f.nodes)
	p := &plan{
		fleet: f, partitions: req.Ring.Settings().Partitions, replicas: min(req.Replicas, n),
		open: make([]bool, n), count: make([]int, n), leads: make([]int, n), held: make([]int, n), led: make([]int, n),
	}
	p.piece = p.partitions
	if 1 < p.replicas && p.replicas < n {
		p.piece = max(p.partitions*p.replicas/(n*piecesPerNode), 1)
	}
	for v := range p.open {
		p.open[v] = !careful || f.nodes[v].Up || f.up == 0
	}

	p.blocks = make([]block, 0, req.Ring.NumRanges()+2*n)
	pool := make([]int32, 0, req.Ring.NumRanges()*req.Ring.Settings().Replicas)
	var previous []string
	done := 0
	for rg := range req.Ring.All() {
		size := ring.Partition(rg.Last, p.partitions) + 1 - done
		done += size
		pinned := careful && req.Pinned.Overlaps(rg.Span)
		if last := len(p.blocks) - 1; last >= 0 && p.blocks[last].pinned == pinned && slices.Equal(previous, rg.Owners) {
			p.blocks[last].size += int32(size)
			continue
		}
		start := len(pool)
		for _, id := range rg.Owners {
			pool = append(pool, f.find(id))
		}
		b := block{was: slices.Clip(pool[start:]), size: int32(size), next: int32(len(p.blocks) + 1), pinned: pinned}
		if b.owners = b.was; len(b.was) > p.replicas || slices.Contains(b.was, nobody) {
			b.owners = p.survivors(rg.Owners, req.Heirs, careful && !pinned)
		}
		p.blocks, previous = append(p.blocks, b), rg.Owners
	}
	p.blocks[len(p.blocks)-1].next = 0
	for i := range p.blocks {
		b := &p.blocks[i]
		tally(p.held, p.led, b.was, int(b.size))
		tally(p.count, p.leads, b.owners, int(b.size))
	}
	return p
}

// survivors returns the owners that stay, with heirs in place of those that leave.
func (p *plan) survivors(ids []string, heirs map[string]string, careful bool) (owners []int32) {
	orphaned := !slices.ContainsFunc(ids, func(id string) bool { return p.find(id) != nobody })
	for _, id := range ids {
		v := p.find(id)
		if v == nobody {
			v = p.find(heirs[id])
			if v == nobody || slices.Contains(ids, heirs[id]) || careful && p.isDown(v) && (p.up > 0 || !orphaned) {
				continue
			}
		}
		if !slices.Contains(owners, v) {
			owners = append(owners, v)
		}
	}
	if careful {
		return p.shedDown(owners, p.replicas)
	}
	return owners
}

func tally(count, leads []int, owners []int32, size int) {
	for at, v := range owners {
		if v == nobody {
			continue
		}
		if count[v] += size; at == 0 {
			leads[v] += size
		}
	}
}

// carve gives the last n partitions of a block new owners, and returns the block
// that they become. What is left keeps its index, even if that is nothing.
func (p *plan) carve(i int32, n int, owners []int32) int32 {
	b, j := &p.blocks[i], int32(len(p.blocks))
	tally(p.count, p.leads, b.owners, -n)
	tally(p.count, p.leads, owners, n)
	part := *b
	part.owners, part.size = owners, int32(n)
	b.size, b.next = b.size-part.size, j
	p.blocks = append(p.blocks, part)
	return j
}

// handOver returns a copy of owners in which v has u's place. If v is an owner
// already, u gets v's.
func handOver(owners []int32, u, v int32) []int32 {
	owners = slices.Clone(owners)
	for at, w := range owners {
		switch w {
		case u:
			owners[at] = v
		case v:
			owners[at] = u
		}
	}
	return owners
}

// inOrder yields the blocks that have partitions, with the first of each.
func (p *plan) inOrder(yield func(first int, b *block) bool) {
	for i, first := int32(0), 0; first < p.partitions; i = p.blocks[i].next {
		b := &p.blocks[i]
		if b.size > 0 && !yield(first, b) {
			return
		}
		first += int(b.size)
	}
}

func (p *plan) ranges() []ring.Range {
	blocks := 0
	for range p.inOrder {
		blocks++
	}
	out := p.newOutput(blocks, p.replicas)
	for first, b := range p.inOrder {
		out.add(ring.PartitionSpan(first+int(b.size)-1, p.partitions).Last, b.owners)
	}
	return out.ranges
}
