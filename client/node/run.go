package node

import (
	"errors"
	"fmt"

	"github.com/ringward/ringward/client/guard"
)

// Run calls a handler for an admitted request, ends the request, and returns what to
// answer with. It is to any protocol what Guard is to HTTP. The error is the handler's,
// unless the lease has run out or a Commit has failed: it then wraps guard.ErrUnknown.
//
// The handler gets a copy whose Done only checks the lease. No error of Run may be sent
// as a refusal, not even one that the handler got from another node.
func (r *Request) Run(handler func(*Request) error) error {
	succeeded := false
	defer func() {
		if !succeeded {
			r.state.addFault(declined) // so the node fetches the write from another replica
		}
		_ = r.Done() // the lease is checked below, after the handler's last step
	}()
	handlersCopy := *r
	handlersCopy.endedByGuard = true
	err := handler(&handlersCopy)
	if lapsed := r.checkLease(); lapsed != nil {
		return lapsed
	}
	unstored := r.checkStored()
	switch {
	case unstored == nil:
		succeeded = err == nil
		return err
	case errors.Is(unstored, errUnstamped):
		return unstored
	case err == nil:
		return fmt.Errorf("%w: %w", guard.ErrUnknown, unstored)
	case errors.Is(err, guard.ErrUnknown):
		return err
	}
	return fmt.Errorf("%w: %w", guard.ErrUnknown, err)
}

// Awaited returns a channel that is closed once the node waits for an admitted request
// to end: its range has entered another phase of a move, its lease has ended, or the
// node is being closed. A request that may run for long must then end soon.
func (r *Request) Awaited() <-chan struct{} { return r.served.Closed() }

// Check says why no success may be sent for an admitted request: its lease has run out,
// or its last Commit has failed. A handler that answers in parts calls it before each.
func (r *Request) Check() error {
	if err := r.checkLease(); err != nil {
		return err
	}
	return r.checkStored()
}
