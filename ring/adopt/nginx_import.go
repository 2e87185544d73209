package adopt

import (
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
)

func importNginx(src *source, pool string) (*Fleet, error) {
	u, unread, err := findUpstream(src, wanted{pool: pool})
	if err != nil {
		return nil, err
	}
	fleet := newFleet(u.name, ring.Nginx, ring.CRC32a, "")
	listed := map[string]int{}
	// heaviest ranks each node by the line that gave it its weight.
	var heaviest []uint64
	var raised []string
	for rank, d := range u.body {
		if d.name == "hash" {
			fleet.note("nginx hashes %.200q: look keys up as that text", unquote(d.args[0]))
		}
		if d.name != "server" {
			continue
		}
		s, err := parseServer(d)
		if err == nil && u.context == streamContext {
			err = checkStreamAddr(s.addr)
		}
		if err != nil {
			return nil, d.fail(err)
		}
		if i, again := listed[s.addr]; again {
			n := &fleet.Nodes[i]
			if s.weight > n.Weight {
				heaviest[i], raised = uint64(rank), append(raised, s.addr)
			}
			n.Weight, n.Up = max(n.Weight, s.weight), n.Up || !s.down
			continue
		}
		listed[s.addr], heaviest = len(fleet.Nodes), append(heaviest, uint64(rank))
		if err := fleet.add(s.addr, s.addr, s.weight, !s.down); err != nil {
			return nil, d.fail(err)
		}
	}
	if len(unread) > 0 {
		fleet.note("skipped includes outside the upstream that could not be read: %s", list(unread))
	}
	if len(raised) > 0 {
		return fleet, checkRaised(fleet, heaviest, raised)
	}
	return fleet, nil
}

// checkRaised covers an address that is listed again with more weight. Its
// further points rank by the later line, and a node has only one rank, so the
// mapping must be the same by either.
func checkRaised(fleet *Fleet, heaviest []uint64, raised []string) error {
	if err := fleet.check(); err != nil {
		return err
	}
	other := *fleet
	other.Nodes = slices.Clone(fleet.Nodes)
	for i := range other.Nodes {
		other.Nodes[i].Order = heaviest[i]
	}
	r, err := fleet.Ring("import", "import", time.Time{})
	if err != nil {
		return err
	}
	if err := other.sameMapping(r); err != nil {
		return fmt.Errorf("list %s once: with two weights, a point that is shared with another server cannot be reproduced: %w", list(raised), err)
	}
	return nil
}
