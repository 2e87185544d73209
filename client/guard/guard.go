// Package guard is what passes between a caller and a node: the ticket that a
// request carries, the refusal that may answer it, and the stamps and fences
// that order writes. It decides nothing; client/call and client/node do.
package guard

import (
	"errors"
	"fmt"

	"github.com/ringward/ringward/ring"
)

// Op is what a request does with its key.
type Op uint8

// The ops. Applications send Read and Write; nodes send Forward to each other.
const (
	Read Op = 1 << iota
	Write
	Forward
)

func (op Op) String() string {
	switch op {
	case Read:
		return "read"
	case Write:
		return "write"
	case Forward:
		return "forward"
	}
	return fmt.Sprintf("op %d", uint8(op))
}

// Ticket says how a request was routed. The node admits the request only if its
// own ring agrees. Over HTTP, Do sends it; any other protocol must carry every
// field but Addr.
type Ticket struct {
	// UID and Node keep a request from counting on another ring or node that has
	// taken over the address.
	UID, Node string
	// Addr is where to send the request.
	Addr    string
	Key     string
	Op      Op
	Version uint64
	// Stamp is that of a write on a shared ring, for the node's Request.Stamp.
	Stamp Stamp
}

// NewTicket returns the ticket for a request to one of a key's owners.
func NewTicket(r *ring.Ring, to ring.Owner, key string, op Op) Ticket {
	return Ticket{UID: r.UID(), Node: to.ID, Addr: to.Addr, Key: key, Op: op, Version: r.Route(key).Version}
}

// Refusal means that a request had no effect, so it is safe to send again.
type Refusal struct {
	// Epoch, unless zero, is the epoch to wait for before routing again.
	Epoch  uint64
	Reason string
}

func (r *Refusal) Error() string {
	if r.Epoch == 0 {
		return "refused: " + r.Reason
	}
	return fmt.Sprintf("refused: %s; route again at epoch %d", r.Reason, r.Epoch)
}

// ErrUnknown means that a request may or may not have taken effect: its answer
// was lost, the node failed halfway, or its lease ran out before it could answer.
var ErrUnknown = errors.New("the outcome is unknown")
