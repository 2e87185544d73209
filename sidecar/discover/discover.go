// Package discover makes the members of a timed ring equal to the servers that a
// DNS name lists. DNS can be wrong, so an answer that fails, is empty or is much
// smaller than the ring removes nobody.
package discover

import (
	"fmt"
	"slices"

	"github.com/ringward/ringward/api/wire"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Server is one of the servers that a name lists.
type Server struct {
	// ID is an SRV record's target with its port, or else the one address.
	ID string
	// Addrs are IP addresses with the port, sorted. There are none if the target did not resolve.
	Addrs []string
	// Err is why there are no Addrs.
	Err error
}

// Difference is what it takes to make some members equal to an answer.
type Difference struct {
	// Batch has the joins, the new addresses and the leaves.
	change.Batch
	// Listed is how many servers the answer has, without those that are of no use:
	// they have no address, and are no members.
	Listed int
	// Unresolved says, for each listed server that has no address, why not.
	Unresolved []error
}

// CheckRing refuses a ring whose members should not follow DNS.
func CheckRing(r wire.Ring) error {
	if r.Leased() {
		return fmt.Errorf("ring %s is %s, so its nodes join and leave by themselves, and one that drops out of DNS may hold data: only a timed ring can follow DNS", r.Name, r.Handoff)
	}
	return nil
}

// Compare matches servers with members, first by id and then by address. So a ring
// whose members were named by hand keeps its ids, and none of its keys move.
func Compare(members []ring.Node, servers []Server) Difference {
	d := Difference{Listed: len(servers)}
	byID := make(map[string]ring.Node, len(members))
	for _, n := range members {
		byID[n.ID] = n
	}
	listed := map[string]bool{} // ids of members
	taken := map[string]bool{}  // addresses
	var others []Server
	for _, s := range servers {
		if s.Err != nil {
			d.Unresolved = append(d.Unresolved, s.Err)
		}
		n, isMember := byID[s.ID]
		if !isMember {
			others = append(others, s)
			continue
		}
		listed[n.ID] = true
		if len(s.Addrs) > 0 && !slices.Contains(s.names(), n.Addr) {
			n.Addr = s.Addrs[0]
			d.Update = append(d.Update, change.Member{ID: n.ID, Fields: change.Fields{Addr: n.Addr}})
		}
		taken[n.Addr] = true
	}

	byAddr := map[string]string{}
	for _, n := range members {
		if !listed[n.ID] && !taken[n.Addr] {
			byAddr[n.Addr] = n.ID
		}
	}
	for _, s := range others {
		isKnown := false
		for _, name := range s.names() {
			id, found := byAddr[name]
			if found {
				listed[id] = true
			}
			isKnown = isKnown || found || taken[name]
		}
		switch {
		case isKnown:
		case len(s.Addrs) == 0:
			d.Listed--
		default:
			taken[s.Addrs[0]] = true
			d.Join = append(d.Join, change.Member{ID: s.ID, Fields: change.Fields{Addr: s.Addrs[0]}})
		}
	}

	for _, n := range members {
		if !listed[n.ID] {
			d.Leave = append(d.Leave, n.ID)
		}
	}
	return d
}

// names returns the addresses by which a member may know the server.
func (s Server) names() []string { return append([]string{s.ID}, s.Addrs...) }

// HoldBack takes the leaves out of the difference if the answer is not to be trusted
// with them, and says why. expected is how many servers there should be.
func (d *Difference) HoldBack(expected int) error {
	leaves := d.Leave
	isMuchSmaller := expected-d.Listed > max(1, expected/3)
	if len(leaves) == 0 || !isMuchSmaller {
		return nil
	}
	d.Leave = nil
	return fmt.Errorf("DNS lists only %d servers where there were %d, so nobody is removed (missing: %s)", d.Listed, expected, change.Some(leaves))
}
