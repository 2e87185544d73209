package main

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
)

func makeKeys(count, length int) keys { return makeMixedKeys(count, length, length) }

// keyCount is how many keys of up to a length to take turns with: too many to learn
// their branches, and too few to be reading them from main memory.
func keyCount(longest int) int {
	if longest <= 16 {
		return 1 << 16
	}
	return 1 << 13
}

func makeMixedKeys(count, shortest, longest int) (k keys) {
	random := rand.New(rand.NewPCG(1, uint64(longest)))
	for range count {
		key := make([]byte, shortest+random.IntN(longest-shortest+1))
		for i := range key {
			key[i] = byte('a' + random.IntN(26))
		}
		k.strings = append(k.strings, string(key))
		k.bytes = append(k.bytes, key)
	}
	return k
}

var fleetSizes = []int{10, 100, 1000}

// entrant is a contender's ring of one size.
type entrant struct {
	name   string
	ours   bool
	lookup lookupAll
}

// entrants returns the bare hash, Ringward's placements and the peers. Ringward
// answers through a real client of a real coordinator.
func entrants(s *server, nodes, owners int) []entrant {
	list := []entrant{{name: "XXH64 alone", lookup: bareHash}}
	for _, placement := range []ring.Placement{ring.Balanced, ring.Tokens, ring.Nginx, ring.Ketama} {
		e := entrant{name: "Ringward " + string(placement), ours: true}
		hasReplicas := placement == ring.Balanced || placement == ring.Tokens
		if owners == 1 || hasReplicas {
			e.lookup = ringwardLookup(s.closedClient(placement, nodes, owners), owners)
		}
		list = append(list, e)
	}
	for _, p := range peers {
		list = append(list, entrant{name: p.name, lookup: p.build(nodeIDs(nodes), owners)})
	}
	return list
}

// closedClient returns a client that keeps its ring and does nothing else. It makes the ring if it must.
func (s *server) closedClient(placement ring.Placement, nodes, owners int) *client.Client {
	name := fmt.Sprintf("%s-%d-%d", placement, nodes, owners)
	if _, err := s.Ring(ctx, name); err != nil {
		s.timedRing(name, placement, owners, nodes)
	}
	c := s.dial(name)
	check(c.Close())
	return c
}

// lookupBatch is how many keys a lookupAll gets.
const lookupBatch = 256

var lookupTurns = flag.Int("lookup-turns", 9, "lookup: of how many turns to take the best")

// nanos returns the wall time of a lookup over a window of about 10 ms, with
// this many cores looking up at once.
func nanos(lookup lookupAll, k keys, cores int) float64 {
	rates := make([]float64, cores)
	each(cores, cores, func(core int) {
		out := make([]string, lookupBatch)
		done := 0
		start := time.Now()
		for ; time.Since(start) < 10*time.Millisecond; done += lookupBatch {
			at := done % len(k.strings)
			lookup(keys{k.strings[at : at+lookupBatch], k.bytes[at : at+lookupBatch]}, out)
		}
		rates[core] = float64(done) / float64(time.Since(start))
	})
	total := 0.0
	for _, rate := range rates {
		total += rate
	}
	return 1 / total
}

// lookups times a lookup in each contender's ring.
func lookups() {
	s := serve()
	defer s.stop()
	one, three := map[int][]entrant{}, map[int][]entrant{}
	for _, nodes := range fleetSizes {
		byteWise := entrant{name: "nginx on a byte-wise CRC", ours: true, lookup: byteWiseCRC(s.closedClient(ring.Nginx, nodes, 1))}
		one[nodes], three[nodes] = append(entrants(s, nodes, 1), byteWise), entrants(s, nodes, 3)
	}
	short := makeKeys(keyCount(16), 16)
	settings := []setting{
		{name: "16 B", keys: short, cores: 1},
		{name: "256 B", keys: makeKeys(keyCount(256), 256), cores: 1},
		{name: "16 B on all cores", keys: short, cores: runtime.NumCPU()},
	}
	lookupTable("One owner, ns a lookup", one, settings, fewPartitionsName, manyPartitionsName)
	lookupTable("Three owners, ns a lookup", three, settings)
	bulkTable(s)
}

// setting is the keys to look up, and how many cores do so at once.
type setting struct {
	name  string
	keys  keys
	cores int
}

// lookupTable ends with how many times as slow as balanced the named peers are, and the fastest peer.
func lookupTable(title string, rings map[int][]entrant, settings []setting, named ...string) {
	names := []string{"key, nodes"}
	var columns [][]float64
	for _, set := range settings {
		prefix := set.name + ", "
		for _, nodes := range fleetSizes {
			names = append(names, prefix+thousands(nodes))
			columns = append(columns, bestTimes(rings[nodes], set))
			prefix = ""
		}
	}
	header(title, names...)
	rowOf := func(name string, cell func(column []float64) string) {
		cells := []string{name}
		for _, column := range columns {
			cells = append(cells, cell(column))
		}
		row(cells...)
	}
	const bareHashRow, balancedRow = 0, 1 // as entrants orders them
	list := rings[fleetSizes[0]]
	for i, e := range list {
		if e.lookup != nil {
			rowOf(e.name, func(column []float64) string { return nanoseconds(column[i]) })
		}
	}
	for _, name := range named {
		i := slices.IndexFunc(list, func(e entrant) bool { return e.name == name })
		rowOf("**"+name+" / balanced**", func(column []float64) string { return fmt.Sprintf("**%.1fx**", column[i]/column[balancedRow]) })
	}
	rowOf("**fastest peer / balanced**", func(column []float64) string {
		fastest := math.Inf(1)
		for i, e := range list {
			if i != bareHashRow && !e.ours {
				fastest = min(fastest, column[i])
			}
		}
		return fmt.Sprintf("**%.1fx**", fastest/column[balancedRow])
	})
}

func nanoseconds(n float64) string {
	if n < 100 {
		return fmt.Sprintf("%.1f", n)
	}
	return thousands(int(math.Round(n)))
}

// bestTimes returns each entrant's best of several turns. They take turns so that a
// noisy moment favours nobody.
func bestTimes(list []entrant, set setting) []float64 {
	best := make([]float64, len(list))
	for i := range best {
		best[i] = math.Inf(1)
	}
	for range *lookupTurns {
		runtime.GC()
		for i, e := range list {
			if e.lookup != nil {
				best[i] = min(best[i], nanos(e.lookup, set.keys, set.cores))
			}
		}
	}
	return best
}

// balance samples keys, so it shows a perfect ring as a little uneven.
func balance() {
	const nodes = 100
	k := makeKeys(1<<22, 16)
	s := serve()
	defer s.stop()
	before, after := entrants(s, nodes, 1), entrants(s, nodes+1, 1)
	header(fmt.Sprintf("%d nodes, %d keys", nodes, len(k.strings)), "", "busiest node / mean", "keys moved by a join / least possible")
	was, is := make([]string, len(k.strings)), make([]string, len(k.strings))
	for i, e := range before[1:] {
		e.lookup(k, was)
		after[i+1].lookup(k, is)
		counts := map[string]int{}
		busiest, moved := 0, 0
		for j, owner := range was {
			counts[owner]++
			busiest = max(busiest, counts[owner])
			if is[j] != owner {
				moved++
			}
		}
		total := float64(len(was))
		row(e.name, fmt.Sprintf("%.2f", float64(busiest)*nodes/total), fmt.Sprintf("%.2f", float64(moved)*(nodes+1)/total))
	}
}
