package node

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
	"github.com/ringward/ringward/client/metrics"
	"github.com/ringward/ringward/ring"
)

// ReadRange is the guard for a ticket from call.Many.ReadRange. It calls read with
// consecutive spans, from a hash to the end of that hash's range, until read returns
// false or an error. While read runs, its span is neither cleared, dropped nor released.
//
// After an error, what was read must not be sent: answer with the error.
func (n *Node) ReadRange(ticket guard.Ticket, from uint64, read func(ring.Span) (more bool, err error)) error {
	for {
		served, rangeLast, verdict := n.gate.AdmitAt(&ticket, from)
		if served == nil {
			n.client.Count(metrics.RefusalsSent, 1)
			return &verdict.Refusal
		}
		span := ring.Span{First: from, Last: min(served.Last, rangeLast)}
		more, err := n.readAdmitted(served, span, read)
		if err != nil || !more || span.Last == rangeLast {
			return err
		}
		from = span.Last + 1
	}
}

// readAdmitted ends the admitted read, also if read panics.
func (n *Node) readAdmitted(served *handoff.ServedSpan, span ring.Span, read func(ring.Span) (bool, error)) (more bool, err error) {
	defer func() {
		if leaseHolds := n.gate.Finish(served); !leaseHolds {
			err = errLapsed
		}
	}()
	return read(span)
}

// maxForwards is how many writes of one CommitMany are forwarded at once.
const maxForwards = 16

// CommitMany is Commit for many writes, none of which may be Done before it returns.
// It returns an error for each.
//
// A write to an exclusive range that is moving away goes through Commit, as the
// record that encode returns for its index. All the others are stored by one call of
// store, which must keep the higher stamp durably, as Import does.
func CommitMany(ctx context.Context, requests []Request, encode func(index int) []byte, store func(indexes []int) error) []error {
	errs := make([]error, len(requests))
	local := make([]int, 0, len(requests))
	var commits errgroup.Group
	commits.SetLimit(maxForwards)
	for i := range requests {
		if requests[i].needsOnlyStoring() {
			// The fault stays if store fails or panics.
			requests[i].state.addFault(uncommitted)
			local = append(local, i)
			continue
		}
		commits.Go(func() error {
			errs[i] = requests[i].Commit(ctx, encode(i))
			return nil
		})
	}
	_ = commits.Wait()
	if len(local) == 0 {
		return errs
	}
	err := store(local)
	for _, i := range local {
		errs[i] = err
		if err == nil {
			requests[i].state.clearFault(uncommitted)
		}
	}
	return errs
}

// needsOnlyStoring reports whether Commit would neither refuse nor forward the write.
func (r *Request) needsOnlyStoring() bool {
	if r.served == nil || r.op != guard.Write || r.isBelowFloor() {
		return false
	}
	faults, running := r.state.load()
	_, forwarded, _ := r.node.gate.Forward(r.served, r.key)
	return running && faults&unstamped == 0 && !forwarded && r.checkLease() == nil
}
