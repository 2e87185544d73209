package adopt

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
)

// harmless are the directives of an upstream that leave its mapping alone.
var harmless = []string{
	"zone", "keepalive", "keepalive_requests", "keepalive_time", "keepalive_timeout", "resolver", "resolver_timeout", "queue", "ntlm",
	"check", "check_http_send", "check_http_expect_alive", "check_keepalive_requests",
}

// nginxAddr matches the addresses that are one plain word in a config.
var nginxAddr = regexp.MustCompile(`^(?:(?i:unix):[\pL\pN_./@+~=,:%-]+|(?:[\w.-]+|\[[[:xdigit:]:.]+\])(?::(\d+))?)$`)

func checkNginxAddr(addr string) error {
	match := nginxAddr.FindStringSubmatch(addr)
	if match == nil {
		return fmt.Errorf("address %.80q is not a plain host, host:port, [IPv6]:port or unix:path", addr)
	}
	if match[1] == "" {
		return nil
	}
	_, err := parsePort(match[1])
	return err
}

func importNginx(src source, pool string) (*Fleet, error) {
	u, unread, err := findUpstream(src, pool)
	if err != nil {
		return nil, err
	}
	fleet := newFleet(u.name, ring.Nginx, ring.CRC32a, "")
	listed := map[string]int{}
	// heaviest ranks each node by the line that gave it its weight.
	var heaviest []uint64
	var raised []string
	for rank, d := range u.body {
		if d.GetName() == "hash" {
			fleet.note("nginx hashes %.200q: look keys up as that text", unquote(d.words()[0]))
			continue
		}
		if slices.Contains(harmless, d.GetName()) {
			if slices.Contains(d.words(), "server") {
				return nil, d.fail(fmt.Errorf(`%s has no ";" after it`, d.GetName()))
			}
			continue
		}
		if !isServer(d) {
			return nil, d.fail(fmt.Errorf("upstream %.80q has the directive %.40q, which may move keys in a way that a ring cannot reproduce", u.name, d.GetName()))
		}
		s, err := parseServer(d)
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
	if len(u.empty) > 0 {
		fleet.note("the upstream includes %s, which matched no file", list(u.empty))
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
