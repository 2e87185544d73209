// Package placement decides a ring's cuts and owners: it turns the ring as it
// is and the members that are wanted into a target. It is deterministic, does
// no I/O and reads no clock, and never decides when anything moves.
package placement

import (
	"errors"

	"github.com/ringward/ringward/ring"
)

// Request asks where a ring's ranges should be.
type Request struct {
	// Ring is a stable epoch. Its settings choose the placement.
	Ring *ring.Ring
	// Nodes are the wanted members, sorted by id. One that is not Up keeps what
	// it has and is given nothing, unless the placement is an adopted one.
	Nodes []ring.Node
	// Replicas is the wanted number of owners, which may differ from Ring's.
	Replicas int
	// Heirs maps a node that leaves to the new node that takes over its ranges.
	Heirs map[string]string
	// Pinned are whole ranges of Ring that keep their owners, in order. None of
	// them has an owner that leaves.
	Pinned ring.Spans
	// Load has each partition's rate on a ring that is balanced by load, and is
	// nil while none is known.
	Load []float64
}

// Target is where the ranges should be.
type Target struct {
	// Ranges cover the hash space and have only Span and Owners set.
	Ranges []ring.Range
	// Least is a lower bound for the fraction of replicas that must be copied.
	Least float64
	// Constrained says that down nodes or pinned ranges kept the target from
	// being what it would be without them.
	Constrained bool
	// Notes tell an operator what could not be had, and why.
	Notes []string
}

// Check says why a ring with these settings could not have these members. It is
// cheap next to Place, which fails for no other reason once a member is up.
func Check(settings ring.Settings, nodes []ring.Node) error {
	return nil
}

// Place computes the target.
func Place(req Request) (Target, error) {
	return Target{}, errors.New("not written yet")
}
