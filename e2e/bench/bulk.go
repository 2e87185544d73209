package main

import (
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/ring"
)

// bulkTable times the calls that take many keys, on rings and keys of other sizes too.
func bulkTable(s *server) {
	cases := []struct{ shortest, longest, nodes int }{
		{16, 16, 100}, {16, 16, 1000}, {11, 11, 37}, {36, 36, 640}, {8, 40, 100}, {256, 256, 100},
	}
	clients := map[int]*client.Client{}
	for _, c := range cases {
		if clients[c.nodes] == nil {
			clients[c.nodes] = s.closedClient(ring.Balanced, c.nodes, 1)
		}
	}
	const hashRow, numbersRow = 0, 1 // as bulkEntrants orders them
	names, ratios := []string{"key, nodes"}, []string{"**`OwnerNumbers` / XXH64**"}
	var rows [][]string
	for _, e := range bulkEntrants(clients[100]) {
		rows = append(rows, []string{e.name})
	}
	for _, c := range cases {
		length := fmt.Sprint(c.shortest)
		if c.longest > c.shortest {
			length += fmt.Sprint(" to ", c.longest)
		}
		names = append(names, fmt.Sprintf("%s B, %s", length, thousands(c.nodes)))
		best := bestTimes(bulkEntrants(clients[c.nodes]), setting{keys: makeMixedKeys(keyCount(c.longest), c.shortest, c.longest), cores: 1})
		for i := range rows {
			rows[i] = append(rows[i], nanoseconds(best[i]))
		}
		ratios = append(ratios, fmt.Sprintf("**%.2fx**", best[numbersRow]/best[hashRow]))
	}
	header(fmt.Sprintf("Batches of %d keys, ns a key", lookupBatch), names...)
	for _, cells := range append(rows, ratios) {
		row(cells...)
	}
}

func bulkEntrants(c *client.Client) []entrant {
	hashes, numbers := make([]uint64, lookupBatch), make([]uint16, lookupBatch)
	var groups client.Groups
	return []entrant{
		{name: "XXH64 alone", lookup: func(k keys, _ []string) {
			for i, key := range k.strings {
				hashes[i] = xxhash.Sum64String(key)
			}
		}},
		{name: "`OwnerNumbers`", lookup: func(k keys, _ []string) { c.Ring().OwnerNumbers(k.strings, numbers) }},
		{name: "the same, then each owner's id", lookup: func(k keys, out []string) {
			r := c.Ring()
			r.OwnerNumbers(k.strings, numbers)
			for i, number := range numbers {
				owner, _ := r.OwnerByNumber(number)
				out[i] = owner.ID
			}
		}},
		{name: "`Owner` for each key", lookup: ringwardLookup(c, 1)},
		{name: "`Groups.ByOwner`", lookup: func(k keys, _ []string) { groups.ByOwner(c.Ring(), k.strings) }},
	}
}
