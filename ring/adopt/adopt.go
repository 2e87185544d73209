// Package adopt reads the files of a running nginx, twemproxy or Redis Cluster
// fleet into a ring's settings and members, and writes a ring back as a config.
// It never approximates: what would put one key on another server is refused by
// name. It writes no file and talks to no server.
package adopt

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/placement"
)

// Program names the software whose file is read or written.
type Program string

// The programs. Redis can be imported only.
const (
	Nginx     Program = "nginx"
	Twemproxy Program = "twemproxy"
	Redis     Program = "redis"
)

// Fleet is what a file says: a ring with these settings and members gives every
// key the owner that the program gives it.
type Fleet struct {
	// Pool is the name of the upstream or pool that was read.
	Pool     string
	Settings ring.Settings
	// Nodes are in the order of the file, and must join in that order.
	Nodes []ring.Node
	// Ranges is the layout of a Redis cluster. It is nil for the other
	// programs, whose layout follows from the nodes.
	Ranges []ring.Range
	// Notes tell the user what was left out, or what the ring does differently.
	Notes []string
}

// ImportFile reads the fleet in a file, and in those that it includes. pool
// names an upstream or a pool, and may be empty if only one could be meant.
func ImportFile(from Program, path, pool string) (*Fleet, error) {
	src, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return importSource(from, src, pool)
}

// Import is ImportFile for a stream. It opens no file, so it follows no include.
func Import(from Program, in io.Reader, pool string) (*Fleet, error) {
	src, err := readSource(in)
	if err != nil {
		return nil, err
	}
	return importSource(from, src, pool)
}

func importSource(from Program, src *source, pool string) (fleet *Fleet, err error) {
	switch from {
	case Nginx:
		fleet, err = importNginx(src, pool)
	case Twemproxy:
		fleet, err = importTwemproxy(src, pool)
	case Redis:
		fleet, err = importRedis(src, pool)
	default:
		return nil, fmt.Errorf("cannot import from %.40q: choose nginx, twemproxy or redis", from)
	}
	if err != nil {
		return nil, err
	}
	if err := fleet.check(); err != nil {
		return nil, err
	}
	return fleet, nil
}

func newFleet(pool string, by ring.Placement, hash ring.Hash, tag string) *Fleet {
	settings := ring.Defaults()
	settings.Placement, settings.Hash, settings.HashTag, settings.Handoff = by, hash, tag, ring.Timed
	return &Fleet{Pool: pool, Settings: settings}
}

func (f *Fleet) add(id, addr string, weight float64, up bool) error {
	if len(f.Nodes) == ring.MaxNodes {
		return fmt.Errorf("a ring may have at most %d nodes", ring.MaxNodes)
	}
	n := ring.Node{ID: id, Addr: addr, Weight: weight, Up: up, State: ring.Active, Order: uint64(len(f.Nodes) + 1)}
	f.Nodes = append(f.Nodes, n)
	return n.Validate()
}

func (f *Fleet) note(format string, args ...any) {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
}

func (f *Fleet) check() error {
	if len(f.Nodes) == 0 {
		return fmt.Errorf("%.80q lists no servers", f.Pool)
	}
	if err := f.Settings.Validate(); err != nil {
		return err
	}
	if err := placement.Check(f.Settings, byID(f.Nodes)); err != nil {
		return err
	}
	if f.Settings.Placement == ring.Nginx && placement.NginxScatters(f.Nodes) {
		return fmt.Errorf("so many servers of %.80q are down that nginx sends some keys round robin: delete the down servers' lines", f.Pool)
	}
	return nil
}

// Ring returns the fleet as the first epoch of a ring, for lookups without a
// coordinator.
func (f *Fleet) Ring(name, uid string, now time.Time) (*ring.Ring, error) {
	empty, err := ring.New(name, uid, f.Settings, now)
	if err != nil {
		return nil, err
	}
	snapshot := empty.Snapshot()
	snapshot.Nodes, snapshot.Ranges = byID(f.Nodes), f.Ranges
	if f.Ranges == nil {
		target, err := placement.Place(placement.Request{Ring: empty, Nodes: snapshot.Nodes, Replicas: 1})
		if err != nil {
			return nil, err
		}
		snapshot.Ranges = target.Ranges
	}
	return ring.Build(snapshot)
}

func byID(nodes []ring.Node) []ring.Node {
	return slices.SortedFunc(slices.Values(nodes), func(a, b ring.Node) int { return strings.Compare(a.ID, b.ID) })
}

func parseWeight(text string) (float64, error) {
	weight, err := strconv.ParseUint(text, 10, 32)
	if err != nil || weight < 1 || weight > ring.MaxWeight {
		return 0, fmt.Errorf("weight %.40q must be a whole number from 1 to %d", text, ring.MaxWeight)
	}
	return float64(weight), nil
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("port %.40q must be a number from 1 to %d", text, math.MaxUint16)
	}
	return int(port), nil
}
