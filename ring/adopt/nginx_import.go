package adopt

import (
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
)

func importNginx(src *source, pool string) (*Fleet, error) {
	u, unreadable, err := findUpstream(src, poolChoice{pool: pool})
	if err != nil {
		return nil, err
	}
	servers := nginxServers{fleet: newFleet(u.name, ring.Nginx, ring.CRC32a, ""), indexOf: map[string]int{}}
	for position, d := range u.body {
		switch d.name {
		case "hash":
			servers.fleet.notef("nginx hashes %.200q: look keys up as that text", unquote(d.args[0]))
		case "server":
			if err := servers.add(d, position, u.context); err != nil {
				return nil, d.locate(err)
			}
		}
	}
	if len(unreadable) > 0 {
		servers.fleet.notef("skipped includes outside the upstream that could not be read: %s", quoteNames(unreadable))
	}
	return servers.fleet, servers.checkReweighted()
}

// nginxServers turns the server lines of an upstream into nodes. An address that
// is listed twice becomes one node, since both lines give the same points.
type nginxServers struct {
	fleet *Fleet
	// indexOf finds the node that has an address.
	indexOf map[string]int
	// heaviestLine is, for each node, the position of the line that gave it its weight.
	heaviestLine []int
	// reweighted are the addresses that a later line gave more weight.
	reweighted []string
}

func (all *nginxServers) add(d directive, position int, context string) error {
	s, err := parseServer(d)
	if err != nil {
		return err
	}
	if context == streamContext {
		if err := checkStreamAddr(s.addr); err != nil {
			return err
		}
	}
	i, isRepeated := all.indexOf[s.addr]
	if !isRepeated {
		all.indexOf[s.addr] = len(all.fleet.Nodes)
		all.heaviestLine = append(all.heaviestLine, position)
		return all.fleet.add(ring.Node{ID: s.addr, Addr: s.addr, Weight: s.weight, Up: !s.down})
	}
	n := &all.fleet.Nodes[i]
	if s.weight > n.Weight {
		n.Weight = s.weight
		all.heaviestLine[i] = position
		all.reweighted = append(all.reweighted, s.addr)
	}
	if !s.down {
		n.Up = true
	}
	return nil
}

// checkReweighted covers "server a; server b; server a weight=2;". A point that
// two servers share goes to the earlier line, so a's first 160 points win against
// b, and its further ones lose. A node has only one place in the order, so the
// import is exact only if the mapping is the same with a in either place.
func (all *nginxServers) checkReweighted() error {
	if len(all.reweighted) == 0 {
		return nil
	}
	if err := all.fleet.check(); err != nil {
		return err
	}
	byFirstLine, err := all.fleet.Ring("import", "import", time.Time{})
	if err != nil {
		return err
	}
	byHeaviestLine := *all.fleet
	byHeaviestLine.Nodes = slices.Clone(all.fleet.Nodes)
	for i, position := range all.heaviestLine {
		byHeaviestLine.Nodes[i].Order = uint64(position)
	}
	if err := byHeaviestLine.checkSameMapping(byFirstLine); err != nil {
		return fmt.Errorf("list %s once: with two weights, a point that is shared with another server cannot be reproduced: %w",
			quoteNames(all.reweighted), err)
	}
	return nil
}
