package transition

import (
	"reflect"
	"slices"
	"sync"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// openIndex is shared by the states whose open changes differ only in that more have been
// added. It keeps what has been worked out from those, so that a fleet's two thousandth
// join costs what its first did. It changes no result: a state without one, or whose Open
// has been replaced, goes through all its open changes instead.
type openIndex struct {
	mu sync.Mutex
	// changes has room to grow. The Open of each state is a prefix of it.
	changes []Change

	// naming has, for each node, the positions of the changes that name it, and
	// unusual has those of the changes that do more than describe nodes.
	naming  map[string][]int
	unusual []int
	// askedByNodes has, for each position, the size of the changes of nodes up to it.
	askedByNodes []openSize

	outcome *outcome
}

// outcome is what the first open changes will leave of one epoch and head.
type outcome struct {
	epoch    uint64
	head     Head
	departed []Departure
	applied  int
	wanted   *wanted
	// heaviest is the wanted node with the highest weight, or "" if that has to be found again.
	heaviest string
}

// AddOpen appends a change, which is newer than all that are open. It is for whoever
// makes the next state, and leaves the states that share Open as they are.
func (s *State) AddOpen(c Change) {
	if s.openIndex == nil || !s.openIndex.extend(s, c) {
		changes := append(make([]Change, 0, 2*len(s.Open)+1), s.Open...)
		s.openIndex = &openIndex{changes: append(changes, c), naming: map[string][]int{}}
		s.Open = slices.Clip(s.openIndex.changes)
	}
}

// CopyOpen gives the state an Open of its own, which whoever makes the next state may then modify.
func (s *State) CopyOpen() { s.Open, s.openIndex = slices.Clone(s.Open), nil }

func (x *openIndex) extend(s *State, c Change) (ok bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.startsWith(s.Open) || len(s.Open) < len(x.changes) || len(x.changes) == cap(x.changes) {
		return false
	}
	x.changes = append(x.changes, c)
	s.Open = slices.Clip(x.changes)
	return true
}

func (x *openIndex) startsWith(open []Change) bool { return len(open) > 0 && &open[0] == &x.changes[0] }

// lockOpenIndex returns the state's index, up to date and locked, or nil.
func (s *State) lockOpenIndex() *openIndex {
	x := s.openIndex
	if x == nil {
		return nil
	}
	x.mu.Lock()
	if !x.startsWith(s.Open) {
		x.mu.Unlock()
		return nil
	}
	for at := len(x.askedByNodes); at < len(s.Open); at++ {
		c := &s.Open[at]
		for _, id := range c.Batch.Nodes() {
			x.naming[id] = append(x.naming[id], at)
		}
		if !OnlyDescribesNodes(&c.Batch) {
			x.unusual = append(x.unusual, at)
		}
		var size openSize
		if at > 0 {
			size = x.askedByNodes[at-1]
		}
		if c.ByNode {
			size.add(&c.Batch)
		}
		x.askedByNodes = append(x.askedByNodes, size)
	}
	return x
}

// OnlyDescribesNodes reports whether a batch has nothing but joins and updates, which
// mark no node up or down. A ring that has many open changes mostly has these.
func OnlyDescribesNodes(b *change.Batch) bool {
	otherParts := *b
	otherParts.Join, otherParts.Update = nil, nil
	marks := func(m change.Member) bool { return m.Up != nil }
	hasMoreThanNodes := !otherParts.Empty() || b.Force || b.Check
	return !hasMoreThanNodes && !slices.ContainsFunc(b.Join, marks) && !slices.ContainsFunc(b.Update, marks)
}

// openAt returns the open changes at some sorted positions. Those of later states are passed over.
func (s *State) openAt(positions []int) []Change {
	count, _ := slices.BinarySearch(positions, len(s.Open))
	changes := make([]Change, count)
	for i, at := range positions[:count] {
		changes[i] = s.Open[at]
	}
	return changes
}

// unusualChanges returns the open changes, but may leave out those that only describe nodes.
func (s *State) unusualChanges() []Change {
	x := s.lockOpenIndex()
	if x == nil {
		return s.Open
	}
	defer x.mu.Unlock()
	if len(x.unusual) > len(s.Open)/8 {
		return s.Open // copying them would cost more than it saves
	}
	return s.openAt(x.unusual)
}

// changesRelatedTo returns the open changes, but may leave out those that concern no node or setting of a batch.
func (s *State) changesRelatedTo(batch *change.Batch) []Change {
	if !OnlyDescribesNodes(batch) {
		return s.Open
	}
	x := s.lockOpenIndex()
	if x == nil {
		return s.Open
	}
	defer x.mu.Unlock()
	var positions []int
	for _, id := range batch.Nodes() {
		positions = append(positions, x.naming[id]...)
	}
	slices.Sort(positions)
	return s.openAt(slices.Compact(positions))
}

// sizeAskedByNodes adds up the open changes that nodes have asked for.
func (s *State) sizeAskedByNodes() (size openSize) {
	if x := s.lockOpenIndex(); x != nil {
		defer x.mu.Unlock()
		return x.askedByNodes[len(s.Open)-1]
	}
	for i := range s.Open {
		if s.Open[i].ByNode {
			size.add(&s.Open[i].Batch)
		}
	}
	return size
}

// afterOpenChangesFor is afterOpenChanges for judging one batch. If that only describes nodes
// of a balanced ring, others that wait to join matter only by their number and their highest
// weight. They are then counted in unlisted, but for the heaviest.
func (s *State) afterOpenChangesFor(batch *change.Batch) *wanted {
	x := s.lockOpenIndex()
	if x == nil {
		return s.afterOpenChanges()
	}
	defer x.mu.Unlock()
	o := x.outcomeOf(s)
	named := batch.Nodes()
	if !OnlyDescribesNodes(batch) || o.wanted.settings.Placement != ring.Balanced || slices.Contains(named, o.findHeaviest()) {
		return o.wanted.clone().asOutcome()
	}
	w := *o.wanted
	w.nodes, w.heirs = make(map[string]ring.Node, s.Ring.NumNodes()+len(named)+1), map[string]string{}
	list := func(id string) {
		if n, ok := o.wanted.nodes[id]; ok {
			w.nodes[id] = n
		}
	}
	for _, n := range s.Ring.Nodes() {
		list(n.ID)
	}
	for _, id := range append(named, o.heaviest) {
		list(id)
	}
	w.unlisted = len(o.wanted.nodes) - len(w.nodes)
	return w.asOutcome()
}

// outcomeOf brings the outcome up to a state.
func (x *openIndex) outcomeOf(s *State) *outcome {
	o := x.outcome
	isOfThisEpoch := o != nil && o.epoch == s.Ring.Epoch() && reflect.DeepEqual(&o.head, &s.Head) && reflect.DeepEqual(o.departed, s.Departed)
	if !isOfThisEpoch || o.applied > len(s.Open) {
		x.outcome = &outcome{epoch: s.Ring.Epoch(), head: s.Head, departed: s.Departed, applied: len(s.Open), wanted: s.afterOpenChanges()}
		return x.outcome
	}
	// The head is older than these changes, so none of them has begun.
	for ; o.applied < len(s.Open); o.applied++ {
		c := s.restOf(&s.Open[o.applied])
		s.applyUnlessAborted(o.wanted, c)
		named := c.Batch.Nodes()
		if slices.Contains(named, o.heaviest) {
			o.heaviest = ""
		}
		for _, id := range named {
			if o.heaviest != "" && o.wanted.nodes[id].Weight > o.wanted.nodes[o.heaviest].Weight {
				o.heaviest = id
			}
		}
	}
	return o
}

func (o *outcome) findHeaviest() string {
	if o.heaviest == "" {
		weight := 0.0
		for id, n := range o.wanted.nodes {
			if n.Weight > weight {
				o.heaviest, weight = id, n.Weight
			}
		}
	}
	return o.heaviest
}
