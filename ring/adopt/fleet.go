package adopt

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/placement"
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

func newFleet(pool string, placedBy ring.Placement, hash ring.Hash, hashTag string) *Fleet {
	settings := ring.Defaults()
	settings.Placement = placedBy
	settings.Hash = hash
	settings.HashTag = hashTag
	settings.Handoff = ring.Timed
	return &Fleet{Pool: pool, Settings: settings}
}

// add appends an active node, which joins after all the others.
func (f *Fleet) add(n ring.Node) error {
	if len(f.Nodes) == ring.MaxNodes {
		return fmt.Errorf("a ring may have at most %d nodes", ring.MaxNodes)
	}
	n.State = ring.Active
	n.Order = uint64(len(f.Nodes) + 1)
	f.Nodes = append(f.Nodes, n)
	return n.Validate()
}

func (f *Fleet) notef(format string, args ...any) {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
}

// check says why no ring can have these settings and nodes.
func (f *Fleet) check() error {
	if len(f.Nodes) == 0 {
		return fmt.Errorf("%.80q lists no servers", f.Pool)
	}
	if err := f.Settings.Validate(); err != nil {
		return err
	}
	if err := placement.Check(f.Settings, sortedByID(f.Nodes)); err != nil {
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
	snapshot.Nodes = sortedByID(f.Nodes)
	snapshot.Ranges = f.Ranges
	if f.Ranges == nil {
		target, err := placement.Place(placement.Request{Ring: empty, Nodes: snapshot.Nodes, Replicas: 1})
		if err != nil {
			return nil, err
		}
		snapshot.Ranges = target.Ranges
	}
	return ring.Build(snapshot)
}

// checkSameMapping names a hash that the fleet and r send to different addresses.
func (f *Fleet) checkSameMapping(r *ring.Ring) error {
	own, err := f.Ring(r.Name(), r.UID(), time.Time{})
	if err != nil {
		return err
	}
	// Zip cuts at the boundaries of both rings, so one hash stands for each piece.
	for piece := range ring.Zip(own.Ranges(), r.Ranges()) {
		got, _ := own.OwnerOfHash(piece.First)
		want, _ := r.OwnerOfHash(piece.First)
		if got.Addr != want.Addr {
			return fmt.Errorf("hash %d would go to %q, not %q", piece.First, got.Addr, want.Addr)
		}
	}
	return nil
}

func sortedByID(nodes []ring.Node) []ring.Node {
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
