package call

import (
	"context"
	"fmt"
	"slices"

	"github.com/ringward/ringward/client"
	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/operation"
	"github.com/ringward/ringward/client/internal/purge"
	"github.com/ringward/ringward/ring"
)

// Result is what came of one key. If Err is set, the rest says nothing.
type Result[V any] struct {
	Value V
	Stamp guard.Stamp
	Err   error
}

// Batch is one request to one node, for at least one key.
type Batch[V any] struct {
	// Op is that of every ticket.
	Op guard.Op
	// StampsOnly says that a read needs no values.
	StampsOnly bool
	Items      []Item[V]
}

// Item is one key's part of a Batch. The node must admit each ticket by itself.
type Item[V any] struct {
	Ticket guard.Ticket
	// Floor is for package records, whose nodes purge deletes. Others leave it alone.
	Floor purge.Floor
	// Result holds a write's Value, and takes the node's answer for this key.
	Result[V]
}

// SendBatch sends a batch to the node that its tickets name, and fills in each
// item's Result. An error that it returns stands for every item. What Replica says
// of its functions holds for this one too.
type SendBatch[V any] func(ctx context.Context, batch Batch[V]) error

func (send SendBatch[V]) do(ctx context.Context, batch Batch[V]) {
	if err := send(ctx, batch); err != nil {
		for i := range batch.Items {
			batch.Items[i].Err = err
		}
	}
}

// Many reads and writes many keys in one call, on a shared ring or an exclusive one.
// Each key has the guarantees of Quorum or Owner, and succeeds or fails by itself:
// a call is no transaction. Many is safe for concurrent use.
type Many[V any] struct {
	quorum *Quorum[V]
	send   SendBatch[V]
}

// NewMany returns a Many with a writer id of its own.
func NewMany[V any](c *client.Client, send SendBatch[V]) (*Many[V], error) {
	if r := c.Ring(); r.Settings().Handoff == ring.Timed {
		return nil, fmt.Errorf("ring %s is timed, so its nodes guard nothing: use a ring with handoff shared or exclusive", r.Name())
	}
	return &Many[V]{quorum: newQuorum(c, Replica[V]{}), send: send}, nil
}

// Close cancels all requests and waits for them. It leaves the client open.
func (m *Many[V]) Close() error { return m.quorum.Close() }

// Read returns a result for each key, in order. Each node gets one request, and
// another only for keys that it refused or that need repair.
func (m *Many[V]) Read(ctx context.Context, keys []string) []Result[V] {
	if m.exclusive() {
		return m.askOwners(ctx, guard.Read, keys, nil)
	}
	ops := make([]*operation.Quorum[V], len(keys))
	for i, key := range keys {
		ops[i] = operation.NewRead[V](key)
	}
	return m.quorum.run(ctx, ops, m.send)
}

// Write writes values[i] under keys[i], and returns a result for each key, in order.
// On a shared ring each node gets two requests: one for the stamps, and one with
// the values. Two writes to one key count as concurrent.
func (m *Many[V]) Write(ctx context.Context, keys []string, values []V) []Result[V] {
	if len(keys) != len(values) {
		err := fmt.Errorf("there are %d keys and %d values: give one value for each key", len(keys), len(values))
		return slices.Repeat([]Result[V]{{Err: err}}, len(keys))
	}
	if m.exclusive() {
		return m.askOwners(ctx, guard.Write, keys, values)
	}
	ops := make([]*operation.Quorum[V], len(keys))
	for i, key := range keys {
		ops[i] = m.quorum.newWrite(key, values[i])
		ops[i].HeedsFloors = true
	}
	return m.quorum.run(ctx, ops, m.send)
}

// ReadRange calls ask for the owners of the range that has a hash, until as many
// have answered as a read needs. Between them, those have every write to the range
// that was acknowledged before the call. The tickets have no key, and are for
// Node.ReadRange. Like a Replica's functions, ask may outlast the call.
func (m *Many[V]) ReadRange(ctx context.Context, hash uint64, ask func(context.Context, guard.Ticket) error) error {
	send := func(ctx context.Context, batch Batch[V]) error { return ask(ctx, batch.Items[0].Ticket) }
	return m.quorum.run(ctx, []*operation.Quorum[V]{operation.NewReadAt[V](hash)}, send)[0].Err
}

func (m *Many[V]) exclusive() bool {
	return m.quorum.client.Ring().Settings().Handoff == ring.Exclusive
}
