package adopt

import (
	"fmt"
	"slices"

	"github.com/ringward/ringward/ring"
)

// twemproxyHashes are those of twemproxy's hashes that a ring has too.
var twemproxyHashes = []ring.Hash{
	ring.CRC16, ring.CRC32a, ring.FNV1x32, ring.FNV1ax32, ring.FNV1x64, ring.FNV1ax64, ring.MD5, ring.Murmur, ring.OneAtATime,
}

func importTwemproxy(src *source, name string) (*Fleet, error) {
	p, err := findPool(src.text, poolChoice{pool: name})
	if err != nil {
		return nil, err
	}
	if distribution := p.textOr("distribution", "ketama"); distribution != "ketama" {
		return nil, fmt.Errorf("pool %.80q has distribution %.40q, and only \"ketama\", spelled so, can be reproduced", p.name, distribution)
	}
	hash := ring.Hash(p.textOr("hash", string(ring.FNV1ax64)))
	if !slices.Contains(twemproxyHashes, hash) {
		return nil, fmt.Errorf("pool %.80q has hash %.40q, and only %v can be reproduced", p.name, hash, twemproxyHashes)
	}
	fleet := newFleet(p.name, ring.Ketama, hash, p.textOr("hash_tag", ""))
	if servers := p.get("servers"); servers != nil {
		for _, line := range servers.Content {
			if err := fleet.addTwemproxyServer(line); err != nil {
				return nil, fmt.Errorf("line %d: %w", line.Line, err)
			}
		}
	}
	if p.textOr("auto_eject_hosts", "") == "true" {
		fleet.notef("auto_eject_hosts is on: while twemproxy has ejected a server, its mapping differs from the ring's")
	}
	return fleet, nil
}
