package adopt

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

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
	// Pool names the upstream or pool that was written. For nginx it starts with
	// "http/" or "stream/" where that is known, since both may have the name.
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

// exportFormat is how a ring is written for one program.
type exportFormat struct {
	// placement is the only one whose mapping the program has.
	placement ring.Placement
	draft     func(r *ring.Ring, nodes []ring.Node, opts ExportOptions, base *source) (draft, error)
}

var exportFormats = map[Program]exportFormat{
	Nginx:     {placement: ring.Nginx, draft: draftNginx},
	Twemproxy: {placement: ring.Ketama, draft: draftTwemproxy},
}

// Render is Export for callers that can edit whichever file holds the upstream.
func Render(r *ring.Ring, to Program, opts ExportOptions) (*Config, error) {
	format, ok := exportFormats[to]
	if !ok {
		return nil, fmt.Errorf("cannot export to %.40q: choose nginx or twemproxy", to)
	}
	if has := r.Settings().Placement; has != format.placement {
		return nil, fmt.Errorf("%s would not reproduce the mapping of ring %s: its placement is %s, not %s", to, r.Name(), has, format.placement)
	}
	nodes := servingNodes(r)
	if len(nodes) == 0 {
		return nil, fmt.Errorf("ring %s has no members that serve, and %s needs a server", r.Name(), to)
	}
	if err := placement.Check(r.Settings(), sortedByID(nodes)); err != nil {
		return nil, err
	}
	base, err := opts.readBase()
	if err != nil {
		return nil, err
	}
	d, err := format.draft(r, nodes, opts, base)
	if err != nil {
		return nil, err
	}
	if err := d.verify(r, to); err != nil {
		return nil, err
	}
	config := &Config{Text: []byte(d.text), Pool: d.pool, LayoutOnly: d.layoutOnly}
	if d.from != nil {
		config.From = d.from.path
		config.Original = d.from.raw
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
	text string
	pool string
	// mappingText is as much of text as decides the mapping. It includes no file.
	mappingText string
	// from is the file that text was made from, or nil without a base.
	from       *source
	layoutOnly bool
}

// verify reads the draft back, and compares its mapping with the ring's.
func (d draft) verify(r *ring.Ring, to Program) error {
	written, err := importSource(to, &source{text: d.mappingText}, d.pool)
	if err != nil {
		return fmt.Errorf("the export does not read back: %w", err)
	}
	err = written.checkSameMapping(r)
	if err == nil {
		return nil
	}
	// While a weight changes, for example, the node has its new weight and its
	// keys have their old owners. No config says both.
	if r.Phase() != ring.Stable {
		return ErrMoving
	}
	return fmt.Errorf("%s would not reproduce the mapping of ring %s: %w", to, r.Name(), err)
}

// servingNodes returns the members that reads go to, in the order in which they joined.
func servingNodes(r *ring.Ring) []ring.Node {
	notServing := ring.Joining
	if r.Phase() == ring.Cutover {
		notServing = ring.Leaving
	}
	nodes := slices.DeleteFunc(r.Nodes(), func(n ring.Node) bool { return n.State == notServing })
	// twemproxy cannot list a server as down, so one that has given up its keys is left out.
	if r.Settings().Placement == ring.Ketama && slices.ContainsFunc(nodes, func(n ring.Node) bool { return n.Up }) {
		nodes = slices.DeleteFunc(nodes, func(n ring.Node) bool { return !n.Up && r.Share(n.ID) == 0 })
	}
	slices.SortStableFunc(nodes, func(a, b ring.Node) int { return cmp.Compare(a.Order, b.Order) })
	return nodes
}
