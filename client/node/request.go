package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/metrics"
	"github.com/ringward/ringward/ring"
)

// maxHold is how long a request is held for the node to catch up.
const maxHold = 2 * time.Second

var (
	errLapsed      = fmt.Errorf("%w: the node's lease ran out while the request ran", guard.ErrUnknown)
	errEnded       = errors.New("the request has ended or was never admitted, so nothing was stored: call Commit before Done, and before the handler returns")
	errUnstamped   = errors.New("the write has no stamp: on a shared ring Request.Stamp is the ticket's Stamp, which this caller did not send, so send it, or take the stamp from the caller's message")
	errBelowFloor  = errors.New("the write was not stored: it may be older than a delete that is gone, as it has been under way since before a purge or was not stamped by a records.Client")
	errUncommitted = errors.New("the write was not stored: Commit failed, and the handler did not answer with its error")
)

// Request is one that the guard has admitted. Until Done, its key's range is
// neither copied from under it, nor cleared, dropped or released. It is safe for
// concurrent use, and its copies all stand for the same request.
type Request struct {
	// Key is the only key that the request may touch, and Hash its position.
	Key  string
	Hash uint64
	Op   guard.Op

	// op and key are as admitted, whatever is done to the fields above.
	op guard.Op
	// endedByGuard says that Done does not end the request. Guard does, once the
	// handler has returned.
	endedByGuard bool
	key          string
	stamp        guard.Stamp
	node         *Node
	// served is nil in a Request that was never admitted.
	served *handoff.ServedSpan
	state  requestState
}

// Admit is the guard, for any protocol; Guard wraps it for HTTP. It holds a
// request briefly if the node is behind the caller. Its error is always a
// *guard.Refusal, which must reach the caller as one. Otherwise call Done.
func (n *Node) Admit(ctx context.Context, ticket guard.Ticket) (request Request, err error) {
	// This is short enough to be inlined, which spares copies of the ticket and the request.
	err = n.admit(ctx, &ticket, &request)
	return request, err
}

func (n *Node) admit(ctx context.Context, ticket *guard.Ticket, request *Request) (err error) {
	// The fields are set one by one, and ahead of the gate where they can be. A Request is
	// copied with wide loads, which stall on narrower stores that are still under way.
	request.Key = ticket.Key
	request.Op = ticket.Op
	request.op = ticket.Op
	request.key = ticket.Key
	request.stamp = ticket.Stamp
	request.node = n
	served, hash, alone := n.gate.AdmitAlone(ticket)
	if served == nil {
		served, hash, err = n.admitAfterHolding(ctx, *ticket)
		if err != nil {
			*request = Request{}
			return err
		}
	}
	request.Hash = hash
	request.served = served
	if alone {
		request.state = stateIn(&served.LoneRequest)
	} else {
		request.state = newRequestState()
	}
	if ticket.Op != guard.Forward { // the owner has counted that write
		n.load.CountNumbered(ticket.Key, hash, hash+request.state.generation)
	}
	return nil
}

func (n *Node) admitAfterHolding(ctx context.Context, ticket guard.Ticket) (served *handoff.ServedSpan, hash uint64, err error) {
	err = n.holdUntilAdmitted(ctx, func() (_ handoff.Verdict, admitted bool) {
		served, hash = n.gate.Admit(&ticket)
		if served == nil {
			return n.gate.Explain(&ticket), false
		}
		return handoff.Verdict{}, true
	})
	if err != nil {
		n.client.Count(metrics.RefusalsSent, 1)
		n.closing.lastRefusal.Store(int64(n.now()))
	}
	return served, hash, err
}

// holdUntilAdmitted calls try under the lock, and again after each update while its
// verdict is to wait. After maxHold it returns the last verdict as a refusal.
func (n *Node) holdUntilAdmitted(ctx context.Context, try func() (_ handoff.Verdict, admitted bool)) error {
	ctx, cancel := context.WithTimeout(ctx, maxHold)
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

// Done ends the request. Call it before answering, and if it fails, answer with
// its error: on an exclusive ring that is guard.ErrUnknown if the lease has run
// out meanwhile. Further calls, on any copy, only check the lease again, so it can
// also be deferred.
func (r *Request) Done() error {
	if r.served == nil {
		return nil
	}
	if r.endedByGuard {
		return r.checkLease()
	}
	faults, first := r.state.end()
	if !first {
		return r.checkLease()
	}
	r.state.recycle(r.served)
	if r.op == guard.Write && faults == 0 {
		r.node.gate.Stored(r.Hash, &r.stamp)
	}
	if leaseHolds := r.node.gate.Finish(r.served); !leaseHolds {
		return errLapsed
	}
	if faults&unstamped != 0 {
		return errUnstamped
	}
	return nil
}

func (r *Request) checkLease() error {
	if !r.node.gate.LeaseHolds(r.served) {
		return errLapsed
	}
	return nil
}

// checkStored says why the request must not be answered with a success.
func (r *Request) checkStored() error {
	faults, _ := r.state.load()
	switch {
	case faults&unstamped != 0:
		return errUnstamped
	case faults&uncommitted != 0:
		return errUncommitted
	}
	return nil
}

// Ownership returns, on an exclusive ring, that of the request's key alone.
func (r *Request) Ownership() Ownership {
	return r.node.ownership(ring.Span{First: r.Hash, Last: r.Hash}, r.served.Fence())
}

// Stamp returns the stamp for a write. On an exclusive ring it is higher than any
// that the key has had. On a shared ring it is the caller's, from the ticket; if
// that has none, the write fails in Commit and in Done.
func (r *Request) Stamp() guard.Stamp {
	if r.exclusive() {
		return r.node.gate.Stamp(r.served)
	}
	if r.op == guard.Write && r.stamp.IsZero() {
		// A store would drop a record with the zero stamp, and report no error.
		r.state.addFault(unstamped)
	}
	return r.stamp
}

func (r *Request) exclusive() bool { return r.served != nil && r.served.Fence() != guard.Fence{} }

// isBelowFloor reports whether a purged delete may outrank the write. Only a shared ring has floors.
func (r *Request) isBelowFloor() bool {
	floor := r.node.floors.get().At(r.Hash)
	return floor.Sealed != 0 && !floor.Admits(r.stamp)
}

// Commit stores a write, given as a record that the Store's Import reads. While
// an exclusive range moves, it first has the incoming node import the record, so
// there every write must go through Commit, and fit in Config.MaxRecord. After an
// error, the write may or may not take effect. After Done it stores nothing.
func (r *Request) Commit(ctx context.Context, record []byte) error {
	if r.served == nil {
		return errEnded
	}
	// Done may be called meanwhile, and a handoff must still wait for this write.
	r.node.gate.Extend(r.served)
	defer r.node.gate.Finish(r.served)
	err := r.commit(ctx, record)
	if err != nil {
		r.state.addFault(uncommitted)
		return err
	}
	r.state.clearFault(uncommitted)
	if _, running := r.state.load(); !running {
		r.node.gate.Stored(r.Hash, &r.stamp) // Done may have said so before it was true
	}
	return nil
}

func (r *Request) commit(ctx context.Context, record []byte) error {
	n := r.node
	faults, running := r.state.load()
	switch {
	case !running:
		return errEnded
	case r.op != guard.Write || n.config.Store == nil:
		return errors.New("only a request that was sent as a write can be committed, and only on a node with a Store")
	case faults&unstamped != 0:
		return errUnstamped
	case r.isBelowFloor():
		return errBelowFloor
	case r.exclusive() && len(record) > n.config.MaxRecord:
		// Also while nothing moves, so that the limit is not first met in a handoff.
		return n.errRecordTooLarge()
	}
	// The next owner gets the write first. Otherwise a read here could see it, and
	// a crash could then keep it from the next owner.
	if err := n.forward(ctx, r.served, r.key, record); err != nil {
		return err
	}
	return n.config.Store.Import(ctx, bytes.NewReader(record))
}
