package operation

import (
	"errors"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
)

// ToOwner returns the ticket for a request on an exclusive ring. In cutover
// nobody serves, and it refuses without asking.
func ToOwner(r *ring.Ring, key string, op guard.Op) (guard.Ticket, error) {
	route := r.Route(key)
	owner, ok := route.Owner()
	switch {
	case !ok:
		return guard.Ticket{}, ErrNoMembers
	case route.Moving() && r.Phase() == ring.Cutover:
		return guard.Ticket{}, &guard.Refusal{Epoch: r.Epoch() + 1, Reason: "the key is changing owner"}
	}
	return guard.NewTicket(r, owner, key, op), nil
}

// Redo reports whether a request to an owner may be sent again. A write that may
// have taken effect never is.
func Redo(op guard.Op, err error) bool {
	return Transient(err) && (op == guard.Read || !errors.Is(err, guard.ErrUnknown))
}
