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

// The fields of a line of CLUSTER NODES. Between the flags and the slots stand
// the master, ping, pong, epoch and link state, which do not affect owners.
const (
	redisIDField        = 0
	redisAddrField      = 1
	redisFlagsField     = 2
	redisFirstSlotField = 8
)

// redisCluster gathers the lines of CLUSTER NODES.
type redisCluster struct {
	*Fleet
	// owners holds the node id of each slot's master.
	owners [ring.RedisSlots]string

	// These counts are only for the notes.
	nodesWithoutSlots      int
	migratingSlots         int
	fewestSlots, mostSlots int
}

var (
	redisNodeID    = regexp.MustCompile(`^[0-9a-f]{40}$`)
	redisMigration = regexp.MustCompile(`^\[\d+-[<>]-[0-9a-f]{40}\]$`)
)

func importRedis(src *source, pool string) (*Fleet, error) {
	if pool != "" {
		return nil, errors.New("a Redis cluster has no pools: leave out --pool")
	}
	c := redisCluster{Fleet: newFleet("", ring.Balanced, ring.RedisSlot, "{}"), fewestSlots: ring.RedisSlots}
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
	if err := c.buildRanges(); err != nil {
		return nil, err
	}
	c.addNotes()
	return c.Fleet, nil
}

// buildRanges makes one range of each run of slots that have the same master.
func (c *redisCluster) buildRanges() error {
	for slot, id := range c.owners {
		span := ring.PartitionSpan(slot, ring.RedisSlots)
		switch {
		case id == "":
			return fmt.Errorf("slot %d has no master: check that the file is whole, and that the cluster is", slot)
		case slot > 0 && id == c.owners[slot-1]:
			c.Ranges[len(c.Ranges)-1].Last = span.Last
		default:
			c.Ranges = append(c.Ranges, ring.Range{Span: span, Owners: []string{id}})
		}
	}
	return nil
}

func (c *redisCluster) addNotes() {
	if c.nodesWithoutSlots > 0 {
		c.notef("left out %d replicas and masters without slots: they own no keys", c.nodesWithoutSlots)
	}
	if c.migratingSlots > 0 {
		c.notef("%d slots are migrating, and stay with the master that they come from", c.migratingSlots)
	}
	if c.mostSlots > c.fewestSlots+1 {
		c.notef("masters have from %d to %d slots: the next change evens that out, unless they are given weights", c.fewestSlots, c.mostSlots)
	}
}

func (c *redisCluster) readLine(fields []string) error {
	if isRedisFiller(fields) {
		return nil
	}
	if len(fields) < redisFirstSlotField || !redisNodeID.MatchString(fields[redisIDField]) {
		return fmt.Errorf("%.60q is not a line of CLUSTER NODES, which has a node id and seven or more other fields", strings.Join(fields, " "))
	}
	// The address is ip:port@busport,hostname, and its ip:port becomes the node's id.
	id, _, _ := strings.Cut(fields[redisAddrField], ",")
	id, _, _ = strings.Cut(id, "@")
	slots, err := c.assignSlots(id, fields[redisFirstSlotField:])
	if err != nil {
		return err
	}
	if slots == 0 {
		c.nodesWithoutSlots++
		return nil
	}
	c.fewestSlots = min(c.fewestSlots, slots)
	c.mostSlots = max(c.mostSlots, slots)

	flags := strings.Split(fields[redisFlagsField], ",")
	host, port := cutLast(id, ":")
	switch {
	case !slices.Contains(flags, "master"):
		return fmt.Errorf("%.80q has slots and is not a master", id)
	case host == "" || slices.Contains(flags, "noaddr"):
		return fmt.Errorf("master %s has slots and no address: ask another node, or write its ip:port in", fields[redisIDField])
	case slices.ContainsFunc(c.Nodes, func(n ring.Node) bool { return n.ID == id }):
		return fmt.Errorf("two masters with slots have the address %.80q", id)
	}
	if _, err := parsePort(port); err != nil {
		return err
	}
	// The flag "fail?" is one node's suspicion; "fail" is the cluster's verdict.
	up := !slices.Contains(flags, "fail")
	return c.add(ring.Node{ID: id, Addr: net.JoinHostPort(strings.Trim(host, "[]"), port), Weight: 1, Up: up})
}

// isRedisFiller reports whether a line is blank, a comment, or the "vars" line that ends a nodes.conf.
func isRedisFiller(fields []string) bool {
	return len(fields) == 0 || fields[0] == "vars" || strings.HasPrefix(fields[0], "#")
}

// assignSlots gives a master the slots that it lists, and counts them.
func (c *redisCluster) assignSlots(id string, fields []string) (count int, err error) {
	for _, field := range fields {
		if redisMigration.MatchString(field) {
			c.migratingSlots++
			continue
		}
		first, last, ok := parseSlots(field)
		if !ok {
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

// parseSlots reads "5" or "0-99".
func parseSlots(field string) (first, last uint64, ok bool) {
	from, to, isRange := strings.Cut(field, "-")
	if !isRange {
		to = from
	}
	first, errFirst := strconv.ParseUint(from, 10, 16)
	last, errLast := strconv.ParseUint(to, 10, 16)
	if errFirst != nil || errLast != nil {
		return 0, 0, false
	}
	return first, last, first <= last && last < ring.RedisSlots
}

// cutLast returns what lies around the last sep, or nothing and s without one.
func cutLast(s, sep string) (before, after string) {
	i := strings.LastIndex(s, sep)
	if i < 0 {
		return "", s
	}
	return s[:i], s[i+len(sep):]
}
