package transition

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/placement"
)

// wanted is a ring's members and settings as some changes would leave them.
type wanted struct {
	nodes map[string]ring.Node
	// unlisted counts the nodes that afterOpenChangesFor has left out.
	unlisted int
	settings ring.Settings
	// heirs names, for each replaced node, the node that takes its ranges.
	heirs map[string]string
	// lastOrder is the highest Order that a node has had.
	lastOrder uint64
	// includesOpenChanges says that all open changes have been applied.
	includesOpenChanges bool
	// sizeBefore is the size that the ring has already. One that was stored above
	// the limit may stay so, or it could not even lose a dead node.
	sizeBefore int64
	// droppedTokens counts the tokens that the changes take away. Their ranges remain
	// beside the new ones until the transition ends.
	droppedTokens int64
}

// wantedOf returns a ring's members and settings as they are.
func wantedOf(r *ring.Ring) *wanted {
	w := &wanted{nodes: make(map[string]ring.Node, r.NumNodes()), settings: r.Settings(), heirs: map[string]string{}}
	for _, n := range r.Nodes() {
		w.put(n)
	}
	w.sizeBefore = w.size()
	return w
}

func (w *wanted) clone() *wanted {
	other := *w
	other.nodes, other.heirs = maps.Clone(w.nodes), maps.Clone(w.heirs)
	return &other
}

func (w *wanted) has(id string) bool {
	_, found := w.nodes[id]
	return found
}

func (w *wanted) put(n ring.Node) {
	w.nodes[n.ID] = n
	w.lastOrder = max(w.lastOrder, n.Order)
}

func (w *wanted) sorted() []ring.Node {
	nodes := make([]ring.Node, 0, len(w.nodes))
	for _, id := range slices.Sorted(maps.Keys(w.nodes)) {
		nodes = append(nodes, w.nodes[id])
	}
	return nodes
}

// apply carries out a batch, or changes nothing and says why it cannot.
func (w *wanted) apply(b *change.Batch) error {
	settings := settingsAfter(w.settings, b)
	if err := settings.Validate(); err != nil {
		return refusal.Invalid.Wrap(err)
	}
	nodes, err := w.addedOrAlteredBy(b)
	if err != nil {
		return err
	}
	w.droppedTokens += w.tokensDroppedBy(b)
	w.settings = settings
	for _, id := range b.Removals() {
		delete(w.nodes, id)
	}
	for _, r := range b.Replace {
		if !r.Rebuilds() {
			w.heirs[r.Old] = r.New.ID
		}
	}
	for _, n := range nodes {
		w.put(n)
	}
	return nil
}

func settingsAfter(settings ring.Settings, b *change.Batch) ring.Settings {
	if b.Settings != nil {
		settings = b.Settings.Onto(settings)
	}
	settings.Replicas = cmp.Or(b.Replicas, settings.Replicas)
	return settings
}

// addedOrAlteredBy returns the nodes that a batch adds or alters, as it leaves them.
func (w *wanted) addedOrAlteredBy(b *change.Batch) (nodes []ring.Node, err error) {
	presentOrNew := func(id string) ring.Node {
		if n, ok := w.nodes[id]; ok {
			return n
		}
		return ring.Node{ID: id, Weight: 1, State: ring.Active, Up: true, Order: w.lastOrder + uint64(len(nodes)) + 1}
	}
	for _, m := range b.Join {
		nodes = append(nodes, m.Onto(presentOrNew(m.ID)))
	}
	for _, m := range b.Update {
		n, ok := w.nodes[m.ID]
		if !ok {
			return nil, refusal.Conflict.Errorf("node %q is not a member, so it cannot be updated: join it instead", m.ID)
		}
		nodes = append(nodes, m.Onto(n))
	}
	for _, r := range b.Replace {
		old, ok := w.nodes[r.Old]
		if !ok {
			return nil, refusal.Conflict.Errorf("node %q is not a member, so it cannot be replaced: join %q instead", r.Old, r.New.ID)
		}
		if w.has(r.New.ID) && !r.Rebuilds() {
			return nil, refusal.Conflict.Errorf("node %q is a member already, so it cannot replace %q: remove %[2]q instead", r.New.ID, r.Old)
		}
		heir := presentOrNew(r.New.ID)
		heir.Weight = old.Weight
		heir.Zone = old.Zone
		heir.Tokens = w.inheritedTokens(old, r)
		nodes = append(nodes, r.New.Onto(heir))
	}
	for i := range nodes {
		if err := nodes[i].Validate(); err != nil {
			return nil, refusal.Invalid.Wrap(err)
		}
	}
	return nodes, nil
}

// inheritedTokens returns the explicit tokens of a node's heir. On a tokens ring only
// tokens decide who owns a range, and hashed ones follow from the id. So to take over
// the old node's ranges, an heir with another id needs them spelled out.
func (w *wanted) inheritedTokens(old ring.Node, r change.Replacement) []ring.Token {
	if w.settings.Placement != ring.Tokens || r.Rebuilds() {
		return old.Tokens
	}
	otherWeight := r.New.Weight != nil && *r.New.Weight != old.Weight
	if otherWeight || placement.Check(w.settings, []ring.Node{old}) != nil {
		return old.Tokens
	}
	return slices.Sorted(slices.Values(placement.Tokens(w.settings, old)))
}

// check says why no ring could have these members.
func (w *wanted) check() error {
	if count := len(w.nodes) + w.unlisted; count > ring.MaxNodes {
		return refusal.Invalid.Errorf("the ring would have %d nodes; the limit is %d", count, ring.MaxNodes)
	}
	if err := placement.Check(w.settings, w.sorted()); err != nil {
		return refusal.Invalid.Wrap(err)
	}
	return w.checkGrowth()
}
