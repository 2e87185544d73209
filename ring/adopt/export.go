package adopt

import (
	"bytes"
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

// Protocol is what a twemproxy pool speaks.
type Protocol string

// The protocols.
const (
	MemcachedProtocol Protocol = "memcached"
	RedisProtocol     Protocol = "redis"
)

// ExportOptions hold what a config needs and a ring does not know. Without Base,
// nginx needs Key and twemproxy needs Protocol: a wrong guess would move keys or
// break every request.
type ExportOptions struct {
	// Base is the path of an existing config. The export is then that whole
	// file with one upstream's or pool's servers replaced, and can take its place.
	Base string
	// BaseText, if it is not nil, is what Base holds, and Base is not opened. It
	// is for a pipe, which gives its text only once.
	BaseText []byte
	// Pool names the upstream or pool: by default the ring's name. For nginx it
	// may start with "http/" or "stream/".
	Pool string
	// Key is the expression that nginx hashes: by default the base's.
	Key string
	// Protocol is what twemproxy speaks: by default the base's.
	Protocol Protocol
	// Listen is twemproxy's address: by default the base's, or DefaultListen.
	Listen string
	// Output is the path at which the export will be stored, if that is known. It
	// tells whether nginx will read the upstream as one of a stream block.
	Output string
}

// Config is one file of a program's configuration, with a ring's servers in it.
type Config struct {
	Text []byte
	// Pool names the upstream or pool that was written, in a form that cannot
	// come to mean another when the base is edited.
	Pool string
	// From is the file that Text was made from, and Original is what it held.
	// It is the base or a file that the base includes, and empty without a base.
	From     string
	Original []byte
	// LayoutOnly is set if Text is known to differ from Original in nothing but
	// spacing and comments. Storing it would drop those, and reload the proxy for nothing.
	LayoutOnly bool
}

// Export returns a config under which the program sends every key to the
// address of r.Owner: the old owner until cutover, and the new one from then on.
// The text holds no epoch or time, so it changes only when the members do.
// It can take the place of the base, so an upstream in an included file is refused.
func Export(r *ring.Ring, to Program, opts ExportOptions) ([]byte, error) {
	config, err := Render(r, to, opts)
	if err != nil {
		return nil, err
	}
	if config.From != opts.Base {
		return nil, &IncludedError{Base: opts.Base, File: config.From}
	}
	return config.Text, nil
}

// IncludedError says that a copy of the base cannot have the ring's servers,
// since the upstream is in a file that the base includes.
type IncludedError struct{ Base, File string }

func (e *IncludedError) Error() string {
	return fmt.Sprintf("the upstream is in %.200q: to edit it there, export with --output %.200q and no --base; for a copy of that file, give it as --base", e.File, e.Base)
}

// Render is Export for callers that can edit whichever file holds the upstream.
func Render(r *ring.Ring, to Program, opts ExportOptions) (*Config, error) {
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
	base, err := opts.readBase()
	if err != nil {
		return nil, err
	}
	draft, err := render(r, nodes, opts, base)
	if err != nil {
		return nil, err
	}
	if err := draft.verify(r, to); err != nil {
		return nil, err
	}
	config := &Config{Text: []byte(draft.text), Pool: draft.pool, LayoutOnly: draft.layoutOnly}
	if draft.from != nil {
		config.From, config.Original = draft.from.path, draft.from.raw
	}
	return config, nil
}

// readBase returns nil if there is no base.
func (opts ExportOptions) readBase() (*source, error) {
	if opts.Base == "" {
		return nil, nil
	}
	if opts.BaseText == nil {
		return readFile(opts.Base)
	}
	base, err := readSource(bytes.NewReader(opts.BaseText))
	if err != nil {
		return nil, fileError(opts.Base, err)
	}
	base.path = opts.Base
	return base, nil
}

// draft is an export that has not been read back yet.
type draft struct {
	text, pool string
	// part is as much of text as decides the mapping, and includes no file.
	part       string
	from       *source
	layoutOnly bool
}

// verify reads the draft back, and compares its mapping with the ring's.
func (d draft) verify(r *ring.Ring, to Program) error {
	written, err := importSource(to, &source{text: d.part}, d.pool)
	if err != nil {
		return fmt.Errorf("the export does not read back: %w", err)
	}
	err = written.sameMapping(r)
	switch {
	case err != nil && r.Phase() != ring.Stable:
		return ErrMoving
	case err != nil:
		return fmt.Errorf("%s would not reproduce the mapping of ring %s: %w", to, r.Name(), err)
	}
	return nil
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
