package lease

import (
	"errors"
	"fmt"

	"github.com/ringward/ringward/ring"
)

// ErrTooFewOwners means that a range has fewer owners than a write needs.
var ErrTooFewOwners = errors.New("too few nodes to store a write")

// WriteQuorum is how many of a range's owners must store a write on a shared
// ring: a majority of them, and never fewer than a majority of replicas. With
// three replicas and one owner so far it is two, so no write is acknowledged.
//
// While the range moves, the owners that count are the old ones: an abort would
// take away the copies on the others.
func WriteQuorum(owners, replicas int) int { return Majority(max(owners, replicas)) }

// Writable reports whether a range with that many owners can take writes.
func Writable(r *ring.Ring, owners int) bool {
	settings := r.Settings()
	return settings.Handoff != ring.Shared || owners >= WriteQuorum(owners, settings.Replicas)
}

// Owners returns the owners of a route that WriteQuorum counts.
func Owners(route ring.Route) []ring.Owner {
	if route.Moving() {
		return route.Old()
	}
	return route.Read()
}

// RaisedQuorum returns the WriteQuorum of a route if that is more than a majority
// of its owners, and otherwise zero.
func RaisedQuorum(r *ring.Ring, route ring.Route) int {
	settings, owners := r.Settings(), len(Owners(route))
	quorum := WriteQuorum(owners, settings.Replicas)
	if settings.Handoff != ring.Shared || quorum == Majority(owners) {
		return 0
	}
	return quorum
}

// TooFewOwners returns the error for a write that its RaisedQuorum keeps from
// being acknowledged.
func TooFewOwners(r *ring.Ring, route ring.Route) error {
	replicas, owners := r.Settings().Replicas, len(Owners(route))
	return fmt.Errorf("%w: with replicas %d it needs %d, and the key is on %d: add nodes, or lower replicas with: ringward ring set %s --replicas %d",
		ErrTooFewOwners, replicas, WriteQuorum(owners, replicas), owners, r.Name(), owners)
}
