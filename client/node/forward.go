package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/handoff"
)

// forward sends an exclusive owner's write to the node that its range moves to. It
// returns once that node has the write, or at once if no node needs it.
func (n *Node) forward(ctx context.Context, served *handoff.ServedSpan, key string, record []byte) error {
	pause := n.newBackOff()
	for {
		ticket, needed, last := n.gate.Forward(served, key)
		if !n.gate.LeaseHolds(served) {
			return errLapsed
		}
		if !needed {
			return nil
		}
		attempt, endAttempt := n.forwardAttempt(ctx, served, ticket)
		body, err := n.postToPeer(attempt, ticket, forwardPath, record)
		if err == nil {
			body.Close()
			endAttempt()
			return nil
		}
		final := last || peerStatus(err) == http.StatusRequestEntityTooLarge
		if !final {
			sleep(attempt, pause.NextBackOff())
		}
		endAttempt()
		if final || ctx.Err() != nil || n.open.Err() != nil {
			// Only the text: the peer's refusal must not pass for this node's.
			return fmt.Errorf("%w: forwarding to node %s: %s", guard.ErrUnknown, ticket.Node, err.Error())
		}
	}
}

// forwardAttempt returns the context for one attempt and the pause after it. That
// ends early once the ticket is out of date, as after an abort, or the lease has run out.
// A node that is being closed lets it finish, so that the write is not left in doubt.
func (n *Node) forwardAttempt(ctx context.Context, served *handoff.ServedSpan, ticket guard.Ticket) (_ context.Context, end func()) {
	ctx, cancel := context.WithTimeout(ctx, maxHold+n.leaseTTL())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer cancel()
		_ = n.await(ctx, func() bool {
			current, _, _ := n.gate.Forward(served, ticket.Key)
			return current != ticket || !n.gate.LeaseHolds(served)
		})
	})
	return ctx, func() {
		cancel()
		watcher.Wait()
	}
}

// serveForward is the incoming node's side of forward.
func (n *Node) serveForward(w http.ResponseWriter, r *http.Request) {
	// It is read whole, since a record that is cut short must not reach the store.
	record, err := readBody(w, r, int64(n.config.MaxRecord))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, n.errRecordTooLarge().Error(), http.StatusRequestEntityTooLarge)
		return
	}
	if err == nil && n.config.Store != nil {
		err = n.importForwarded(r.Context(), record)
	}
	if err != nil {
		guard.WriteError(w, err)
	}
}

func (n *Node) importForwarded(ctx context.Context, record []byte) (err error) {
	n.core.Forwards.Begin()
	defer func() { n.core.Forwards.End(err) }() // also if the store panics
	return n.config.Store.Import(ctx, bytes.NewReader(record))
}

// readBody reads nothing of a body that says it is over the limit.
func readBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	if r.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	return io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
}

func (n *Node) errRecordTooLarge() error {
	return fmt.Errorf("the record is over the limit of %d bytes: write less, or raise Config.MaxRecord on every node", n.config.MaxRecord)
}
