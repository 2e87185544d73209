package purge

import (
	"context"
	"errors"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/ring"
)

// Delete is one stored delete.
type Delete struct {
	Hash  uint64      `json:"hash,string"`
	Key   []byte      `json:"key"`
	Stamp guard.Stamp `json:"stamp"`
}

// Action is what a Request asks of an owner.
type Action string

// The actions, in the order of a Round.
const (
	Advise Action = "advise" // durably raise Floor.Advised to Count
	Seal   Action = "seal"   // durably raise Floor.Sealed to Count
	Keep   Action = "keep"   // merge Deletes like any records
	Remove Action = "remove" // remove those of Deletes that are still their keys' records
)

// Request is what the leader of a Round sends to each owner, itself included.
type Request struct {
	Action Action `json:"action"`
	// Spans are whole ranges, and hold all of Deletes.
	Spans   ring.Spans `json:"spans"`
	Count   uint64     `json:"count,string"`
	Deletes []Delete   `json:"deletes,omitempty"`
	// Order is the id of the repair that the round is part of, or zero.
	Order uint64 `json:"order,string"`
}

// Floors returns what an Advise or a Seal raises an owner's floors to.
func (r *Request) Floors() (floors Floors) {
	floor := Floor{Advised: r.Count}
	if r.Action == Seal {
		floor.Sealed = r.Count
	}
	for _, span := range r.Spans {
		floors = append(floors, SpanFloor{Span: span, Floor: floor})
	}
	return floors
}

// StillComparing is the reason with which an owner refuses a request while it compares
// for a repair. A delete that went from one side meanwhile would look like damage.
const StillComparing = "the node is still comparing its replicas"

// ErrTakesNoPart is the answer of an owner that keeps no floors.
var ErrTakesNoPart = errors.New("it takes no part in purging")

// Store is what a node.Store implements to take part. Its handlers and callers must also
// carry floors, which only package records does.
type Store interface {
	// Purges reports whether every caller of the store heeds floors, where it has to.
	Purges(ring.Handoff) bool
	// NextDeletes returns some of the deletes in the spans, by hash and then by key, and
	// none only if there are no more. Unless after is nil, it starts past that one.
	NextDeletes(ctx context.Context, spans ring.Spans, after *Delete) ([]Delete, error)
	// KeepDeletes and RemoveDeletes carry out a Keep and a Remove. Nothing else writes to
	// the ranges of a Remove while it runs. It returns how many deletes are gone.
	KeepDeletes(ctx context.Context, deletes []Delete) error
	RemoveDeletes(ctx context.Context, deletes []Delete) (int, error)
}
