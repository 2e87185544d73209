package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/ring"
)

// patience is how long a request is held for the node to catch up.
const patience = 2 * time.Second

var errLapsed = fmt.Errorf("%w: the node's lease ran out while the request ran", guard.ErrUnknown)

// Request is one that the guard has admitted. Until Done, its key's range is
// neither copied from under it, nor cleared, dropped or released.
type Request struct {
	// Key is the only key that the request may touch, and Hash its position.
	Key  string
	Hash uint64
	Op   guard.Op

	node *Node
	term *handoff.Term
}

// Admit is the guard, for any protocol; Guard wraps it for HTTP. It holds a
// request briefly if the node is behind the caller. Its error is always a
// *guard.Refusal, which must reach the caller as one. Otherwise call Done.
func (n *Node) Admit(ctx context.Context, ticket guard.Ticket) (Request, error) {
	term, hash := n.gate.Admit(&ticket)
	if term == nil {
		var err error
		if term, hash, err = n.admitSlowly(ctx, ticket); err != nil {
			return Request{}, err
		}
	}
	if ticket.Op != guard.Forward { // the owner has counted that write
		n.load.Count(ticket.Key, hash)
	}
	return Request{Key: ticket.Key, Hash: hash, Op: ticket.Op, node: n, term: term}, nil
}

func (n *Node) admitSlowly(ctx context.Context, ticket guard.Ticket) (term *handoff.Term, hash uint64, err error) {
	err = n.hold(ctx, func() (handoff.Verdict, bool) {
		if term, hash = n.gate.Admit(&ticket); term != nil {
			return handoff.Verdict{}, true
		}
		return n.gate.Explain(&ticket), false
	})
	return term, hash, err
}

// hold tries to admit something, under the lock, for as long as that is worth waiting for.
func (n *Node) hold(ctx context.Context, try func() (handoff.Verdict, bool)) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var verdict handoff.Verdict
	var admitted bool
	_ = n.await(ctx, func() bool {
		verdict, admitted = try()
		return admitted || !verdict.Wait
	})
	if admitted {
		return nil
	}
	return &verdict.Refusal
}

// Done ends the request. Call it before answering: on an exclusive ring it fails
// with guard.ErrUnknown if the lease has run out meanwhile, and that error must
// then be the answer. Further calls do nothing, so it can also be deferred.
func (r *Request) Done() error {
	term := r.term
	if r.term = nil; term != nil && !r.node.gate.Finish(term) {
		return errLapsed
	}
	return nil
}

// Ownership returns, on an exclusive ring, that of the request's key alone.
func (r *Request) Ownership() Ownership {
	return r.node.ownership(ring.Span{First: r.Hash, Last: r.Hash}, r.running().Fence())
}

// Stamp returns the stamp for a write on an exclusive ring, higher than any that
// the key has had. On a shared ring the caller sends the stamp.
func (r *Request) Stamp() guard.Stamp {
	if r.running().Fence() == (guard.Fence{}) {
		panic("node: Request.Stamp is for exclusive rings; on a shared ring, use the caller's stamp")
	}
	return r.node.gate.Stamp(r.term)
}

func (r *Request) running() *handoff.Term {
	if r.term == nil {
		panic("node: the Request is used after Done, or outside Guard")
	}
	return r.term
}

// Commit stores a write, given as a record that the Store's Import reads. While
// an exclusive range moves, it first has the incoming node import the record, so
// there every write must go through Commit. After an error, the write may or may
// not take effect.
func (r *Request) Commit(ctx context.Context, record []byte) error {
	n, term := r.node, r.running()
	if r.Op != guard.Write || n.config.Store == nil {
		return errors.New("only a request that was sent as a write can be committed, and only on a node with a Store")
	}
	// Were it applied here first, a read could see a write that a crash then keeps
	// from the next owner.
	if err := n.forward(ctx, term, r.Key, record); err != nil {
		return err
	}
	return n.config.Store.Import(ctx, bytes.NewReader(record))
}
