package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/placement"
)

// ErrMoving means that a ring is between two configs. It passes when the
// transition goes on, so a watcher keeps its file and waits for the next epoch.
var ErrMoving = errors.New("the ring is in a transition that no config can express: export again when it has moved on")

// ExportOptions hold what a config needs and a ring does not know. All may be empty.
type ExportOptions struct {
	// Base is the path of an existing config. The export is then that whole
	// file with one upstream's or pool's servers replaced, and can take its place.
	Base string
	// Pool names the upstream or pool: by default the base's only one, or else
	// the ring's name.
	Pool string
	// Key is the expression that nginx hashes: by default the base's, or DefaultKey.
	Key string
	// Listen is twemproxy's address: by default the base's, or DefaultListen.
	Listen string
}

// Export returns a config under which the program sends every key to the
// address of r.Owner: the old owner until cutover, and the new one from then on.
// The text holds no epoch or time, so it changes only when the members do.
func Export(r *ring.Ring, to Program, opts ExportOptions) ([]byte, error) {
	needs, render := ring.Nginx, exportNginx
	switch to {
	case Nginx:
	case Twemproxy:
		needs, render = ring.Ketama, exportTwemproxy
	default:
		return nil, fmt.Errorf("cannot export to %.40q: choose nginx or twemproxy", to)
	}
	if has := r.Settings().Placement; has != needs {
		return nil, fmt.Errorf("%s would not reproduce the mapping of ring %s: its placement is %s, not %s", to, r.Name(), has, needs)
	}
	nodes := serving(r)
	if len(nodes) == 0 {
		return nil, fmt.Errorf("ring %s has no members that serve, and %s needs a server", r.Name(), to)
	}
	if err := placement.Check(r.Settings(), byID(nodes)); err != nil {
		return nil, err
	}
	var base *source
	if opts.Base != "" {
		text, err := readFile(opts.Base)
		if err != nil {
			return nil, err
		}
		base = &source{text: text, path: opts.Base}
	}
	text, pool, err := render(r, nodes, opts, base)
	if err != nil {
		return nil, err
	}

	written, err := importSource(to, source{text: text, path: opts.Base}, pool)
	if err != nil {
		return nil, fmt.Errorf("the export does not read back: %w", err)
	}
	switch err := written.sameMapping(r); {
	case err != nil && r.Phase() != ring.Stable:
		return nil, ErrMoving
	case err != nil:
		return nil, fmt.Errorf("%s would not reproduce the mapping of ring %s: %w", to, r.Name(), err)
	}
	return []byte(text), nil
}

// serving returns the members that reads go to, in the order in which they joined.
func serving(r *ring.Ring) []ring.Node {
	absent := ring.Joining
	if r.Phase() == ring.Cutover {
		absent = ring.Leaving
	}
	nodes := slices.DeleteFunc(r.Nodes(), func(n ring.Node) bool { return n.State == absent })
	slices.SortStableFunc(nodes, func(a, b ring.Node) int { return cmp.Compare(a.Order, b.Order) })
	return nodes
}

// sameMapping names a hash that the fleet and r send to different addresses.
func (f *Fleet) sameMapping(r *ring.Ring) error {
	own, err := f.Ring(r.Name(), r.UID(), time.Time{})
	if err != nil {
		return err
	}
	for both := range ring.Zip(own.Ranges(), r.Ranges()) {
		got, _ := own.OwnerOfHash(both.First)
		if want, _ := r.OwnerOfHash(both.First); got.Addr != want.Addr {
			return fmt.Errorf("hash %d would go to %q, not %q", both.First, got.Addr, want.Addr)
		}
	}
	return nil
}
