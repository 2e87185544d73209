package adopt

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ringward/ringward/ring"
)

// cluster gathers the lines of CLUSTER NODES.
type cluster struct {
	*Fleet
	owners          [ring.RedisSlots]string
	idle, migrating int
	// fewest and most are the slots of the smallest and the largest master.
	fewest, most int
}

var (
	redisNodeID    = regexp.MustCompile(`^[0-9a-f]{40}$`)
	redisMigration = regexp.MustCompile(`^\[\d+-[<>]-[0-9a-f]{40}\]$`)
)

func importRedis(src *source, pool string) (*Fleet, error) {
	if pool != "" {
		return nil, errors.New("a Redis cluster has no pools: leave out --pool")
	}
	c := cluster{Fleet: newFleet("", ring.Balanced, ring.RedisSlot, "{}"), fewest: ring.RedisSlots}
	c.Settings.Partitions = ring.RedisSlots
	number := 0
	for line := range strings.Lines(src.text) {
		number++
		if err := c.readLine(strings.Fields(line)); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if len(c.Nodes) == 0 {
		return nil, errors.New("no master has slots: give the output of CLUSTER NODES from a running cluster")
	}
	for slot, id := range c.owners {
		span := ring.PartitionSpan(slot, ring.RedisSlots)
		switch {
		case id == "":
			return nil, fmt.Errorf("slot %d has no master: check that the file is whole, and that the cluster is", slot)
		case slot > 0 && id == c.owners[slot-1]:
			c.Ranges[len(c.Ranges)-1].Last = span.Last
		default:
			c.Ranges = append(c.Ranges, ring.Range{Span: span, Owners: []string{id}})
		}
	}
	if c.idle > 0 {
		c.note("left out %d replicas and masters without slots: they own no keys", c.idle)
	}
	if c.migrating > 0 {
		c.note("%d slots are migrating, and stay with the master that they come from", c.migrating)
	}
	if c.most > c.fewest+1 {
		c.note("masters have from %d to %d slots: the next change evens that out, unless they are given weights", c.fewest, c.most)
	}
	return c.Fleet, nil
}

// readLine takes: id, address, flags, master, ping, pong, epoch, link, slots.
func (c *cluster) readLine(fields []string) error {
	if len(fields) == 0 || fields[0] == "vars" || fields[0][0] == '#' { // nodes.conf ends with vars
		return nil
	}
	if len(fields) < 8 || !redisNodeID.MatchString(fields[0]) {
		return fmt.Errorf("%.60q is not a line of CLUSTER NODES, which has a node id and seven or more other fields", strings.Join(fields, " "))
	}
	// The address is ip:port@busport,hostname.
	id := fields[1][:strings.IndexAny(fields[1]+"@", "@,")]
	slots, err := c.claim(id, fields[8:])
	if err != nil {
		return err
	}
	if slots == 0 {
		c.idle++
		return nil
	}
	c.fewest, c.most = min(c.fewest, slots), max(c.most, slots)

	flags := strings.Split(fields[2], ",")
	host, port := cutLast(id, ":")
	switch {
	case !slices.Contains(flags, "master"):
		return fmt.Errorf("%.80q has slots and is not a master", id)
	case host == "" || slices.Contains(flags, "noaddr"):
		return fmt.Errorf("master %s has slots and no address: ask another node, or write its ip:port in", fields[0])
	case slices.ContainsFunc(c.Nodes, func(n ring.Node) bool { return n.ID == id }):
		return fmt.Errorf("two masters with slots have the address %.80q", id)
	}
	if _, err := parsePort(port); err != nil {
		return err
	}
	// The flag "fail?" is one node's suspicion; "fail" is the cluster's verdict.
	return c.add(id, net.JoinHostPort(strings.Trim(host, "[]"), port), 1, !slices.Contains(flags, "fail"))
}

// claim gives a master the slots that it lists, and counts them.
func (c *cluster) claim(id string, fields []string) (count int, err error) {
	for _, field := range fields {
		if redisMigration.MatchString(field) {
			c.migrating++
			continue
		}
		from, to, isRange := strings.Cut(field, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.ParseUint(from, 10, 16)
		last, errLast := strconv.ParseUint(to, 10, 16)
		if errFirst != nil || errLast != nil || first > last || last >= ring.RedisSlots {
			return 0, fmt.Errorf("%.60q is not a slot or a range of slots from 0 to %d", field, ring.RedisSlots-1)
		}
		for slot := first; slot <= last; slot++ {
			if other := c.owners[slot]; other != "" {
				return 0, fmt.Errorf("slot %d is listed for both %.80q and %.80q: give the output of one node", slot, other, id)
			}
			c.owners[slot] = id
			count++
		}
	}
	return count, nil
}

// cutLast returns what lies around the last sep, or nothing and s without one.
func cutLast(s, sep string) (before, after string) {
	i := strings.LastIndex(s, sep)
	if i < 0 {
		return "", s
	}
	return s[:i], s[i+len(sep):]
}
