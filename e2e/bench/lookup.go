package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/ringward/ringward/ring"
)

func makeKeys(count, length int) (k keys) {
	random := rand.New(rand.NewPCG(1, uint64(length)))
	for range count {
		key := make([]byte, length)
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
			name := fmt.Sprintf("%s-%d-%d", placement, nodes, owners)
			s.timedRing(name, placement, owners, nodes)
			c := s.dial(name)
			check(c.Close()) // it keeps its ring
			e.lookup = ringwardLookup(c, owners)
		}
		list = append(list, e)
	}
	for _, p := range peers {
		list = append(list, entrant{name: p.name, lookup: p.build(nodeIDs(nodes), owners)})
	}
	return list
}

// nanos returns the wall time of a lookup over a window of about 20 ms, with
// this many cores looking up at once.
func nanos(lookup lookupAll, k keys, cores int) float64 {
	const batch = 256
	rates := make([]float64, cores)
	each(cores, cores, func(core int) {
		out := make([]string, batch)
		done := 0
		start := time.Now()
		for ; time.Since(start) < 20*time.Millisecond; done += batch {
			at := done % len(k.strings)
			lookup(keys{k.strings[at : at+batch], k.bytes[at : at+batch]}, out)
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
	one, three := map[int][]entrant{}, map[int][]entrant{}
	for _, nodes := range fleetSizes {
		one[nodes], three[nodes] = entrants(s, nodes, 1), entrants(s, nodes, 3)
	}
	s.stop()
	short := makeKeys(1<<16, 16)
	settings := []setting{
		{name: "16 B", keys: short, cores: 1},
		{name: "256 B", keys: makeKeys(1<<13, 256), cores: 1},
		{name: "16 B, all cores", keys: short, cores: runtime.NumCPU()},
	}
	lookupTable("One owner, ns a lookup", one, settings)
	lookupTable("Three owners, ns a lookup", three, settings)
}

// setting is the keys to look up, and how many cores do so at once.
type setting struct {
	name  string
	keys  keys
	cores int
}

func lookupTable(title string, rings map[int][]entrant, settings []setting) {
	const bareHashRow, balancedRow = 0, 1 // as entrants orders them
	names := []string{""}
	list := rings[fleetSizes[0]]
	rows := make([][]string, len(list))
	lead := []string{"**fastest peer / balanced**"}
	for _, set := range settings {
		for _, nodes := range fleetSizes {
			names = append(names, fmt.Sprintf("%s, %d nodes", set.name, nodes))
			best := bestTimes(rings[nodes], set)
			fastestPeer := math.Inf(1)
			for i, e := range list {
				rows[i] = append(rows[i], fmt.Sprintf("%.1f", best[i]))
				if i != bareHashRow && !e.ours {
					fastestPeer = min(fastestPeer, best[i])
				}
			}
			lead = append(lead, fmt.Sprintf("**%.1fx**", fastestPeer/best[balancedRow]))
		}
	}
	header(title, names...)
	for i, e := range list {
		if e.lookup != nil {
			row(append([]string{e.name}, rows[i]...)...)
		}
	}
	row(lead...)
}

// bestTimes returns each entrant's best of several turns. They take turns so that a
// noisy moment favours nobody.
func bestTimes(list []entrant, set setting) []float64 {
	best := make([]float64, len(list))
	for i := range best {
		best[i] = math.Inf(1)
	}
	for range 9 {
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
