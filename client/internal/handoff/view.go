package handoff

import (
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
)

// ServedSpan is a span that the gate serves under one set of rules, with the count
// of the requests that run under them. Its rules never change. When the node's
// duties do, it is closed and another takes its place, and a handoff waits until
// its count is zero.
type ServedSpan struct {
	rules
	// state is twice the count of requests, plus one once the span is closed.
	// Having both in one word makes checking and admitting one atomic step.
	state atomic.Int64
	// LoneRequest is for the driver, to keep the state of a request that was admitted alone.
	LoneRequest atomic.Uint64
	// closedSignal is made only when somebody asks for it.
	closedSignal atomic.Pointer[chan struct{}]
}

// The parts of ServedSpan.state.
const (
	closed     = 1
	oneRequest = 2
)

// rules say which requests a span admits.
type rules struct {
	ring.Span
	version uint64
	// ops are admitted now.
	ops guard.Op
	// pendingOps will be admitted once a Clear, Drop or Acquire has ended, so
	// their requests are worth holding.
	pendingOps guard.Op
	// raisedQuorum says that a write needs more than a majority of the span's owners.
	raisedQuorum bool

	// The rest is for exclusive rings.
	forwards bool
	fence    guard.Fence
	lease    *Lease
}

// Fence returns the fence under which the span is owned.
func (s *ServedSpan) Fence() guard.Fence { return s.fence }

// Closed returns a channel that is closed once the span is.
func (s *ServedSpan) Closed() <-chan struct{} {
	if s.closedSignal.Load() == nil {
		s.closedSignal.CompareAndSwap(nil, new(make(chan struct{})))
	}
	return *s.closedSignal.Load()
}

// signalClosed tells the requests that still run in a closed span. It is called once.
func (s *ServedSpan) signalClosed() {
	s.Closed()
	close(*s.closedSignal.Load())
}

// view is what the gate enforces. It is never modified.
type view struct {
	ring   *ring.Ring
	served []*ServedSpan // sorted
	// table maps a hash's top bits, hash >> shift, to the first of served that
	// ends at or after them.
	table []uint32
	shift uint8
}

func newView(r *ring.Ring, served []*ServedSpan) *view {
	// With four or more entries for each span, find seldom looks at more than one.
	width := min(bits.Len(uint(len(served)))+2, 16)
	v := &view{ring: r, served: served, table: make([]uint32, 1<<width), shift: uint8(64 - width)}
	i := 0
	for entry := range v.table {
		for i < len(served) && served[i].Last < uint64(entry)<<v.shift {
			i++
		}
		v.table[entry] = uint32(i)
	}
	return v
}

// find returns the span that has a hash, or nil.
func (v *view) find(hash uint64) *ServedSpan {
	for _, s := range v.served[v.table[hash>>(v.shift&63)]:] { // the mask spares the shift a check
		if hash <= s.Last {
			if hash < s.First {
				break
			}
			return s
		}
	}
	return nil
}

// viewBuilder makes the spans of the next view. It keeps each span of the last
// view whose rules are the same, so that a handoff does not wait for requests
// in ranges that it leaves alone.
type viewBuilder struct {
	// remaining are the spans of the last view that add has not reached yet.
	remaining []*ServedSpan
	// replaced are those that it has passed without keeping them.
	replaced []*ServedSpan
	served   []*ServedSpan
}

// add must be called in the order of the spans.
func (b *viewBuilder) add(r rules) {
	for len(b.remaining) > 0 && b.remaining[0].First <= r.First {
		old := b.remaining[0]
		b.remaining = b.remaining[1:]
		if old.rules == r {
			b.served = append(b.served, old)
			return
		}
		b.replaced = append(b.replaced, old)
	}
	b.served = append(b.served, &ServedSpan{rules: r})
}

// rebuildView gives the gate a new view, and then closes the spans that are not in it.
func (c *Core) rebuildView() {
	builder := viewBuilder{served: make([]*ServedSpan, 0, len(c.duties.Serve))}
	if v := c.Gate.view.Load(); v != nil {
		builder.remaining = v.served
	}
	if c.serving() {
		deleting := c.beingDeleted()
		for _, duty := range c.duties.Serve {
			r := c.rulesOf(duty, deleting)
			if c.exclusive() && duty.Read {
				c.splitByOwnership(r, builder.add)
			} else {
				builder.add(r)
			}
		}
	}
	c.Gate.view.Store(newView(c.ring, builder.served))
	for _, s := range append(builder.replaced, builder.remaining...) {
		before := s.state.Or(closed)
		if before != 0 {
			c.draining = append(c.draining, s)
			s.signalClosed()
		}
	}
}

func (c *Core) rulesOf(duty lease.Serve, deleting ring.Spans) rules {
	r := rules{
		Span:         duty.Span,
		version:      duty.Version,
		raisedQuorum: lease.RaisedQuorum(c.ring, c.ring.RouteOfHash(duty.First)) != 0,
		forwards:     duty.Forward != nil,
	}
	if deleting.Overlaps(duty.Span) {
		r.pendingOps = opsOf(duty.Role)
	} else {
		r.ops = opsOf(duty.Role)
	}
	if c.exclusive() {
		r.lease = c.lease
	}
	return r
}

func opsOf(role lease.Role) guard.Op {
	var ops guard.Op
	if role.Read {
		ops |= guard.Read
	}
	if role.Write {
		ops |= guard.Write
	}
	if role.Receive {
		ops |= guard.Forward
	}
	return ops
}

// forgetDrained forgets the closed spans whose last request has finished, and
// reports whether there were any.
func (c *Core) forgetDrained() bool {
	before := len(c.draining)
	c.draining = slices.DeleteFunc(c.draining, func(s *ServedSpan) bool { return s.state.Load() == closed })
	return len(c.draining) < before
}

// drainingSpans returns where requests still run that were admitted under older rules.
func (c *Core) drainingSpans() ring.Spans {
	var spans ring.Spans
	for _, s := range c.draining {
		spans = append(spans, s.Span)
	}
	return spans.Union(nil)
}
