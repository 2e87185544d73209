package operation

import (
	"errors"
	"slices"

	"github.com/ringward/ringward/client/guard"
	"github.com/ringward/ringward/client/internal/purge"
)

// This file is a caller's part in purging deletes. Where no replica gives a floor, none
// of it has any effect.

// errOvertaken is why a write is given up that may be older than a purged delete.
var errOvertaken = errors.New("deletes were purged while the write was under way")

// NoteFloor takes the floor that came with the answer to a Send. Call it before Answer.
func (q *Quorum[V]) NoteFloor(s Send[V], floor purge.Floor) {
	if rep := q.awaited(s); rep != nil {
		rep.floor = floor
		q.floor = q.floor.Max(floor)
	}
}

// mustReadFloorsAgain reports whether a write whose range has changed starts by reading.
// A new owner takes writes before its copy has brought the floor, so it could not refuse
// one that a purged delete has outranked.
func (q *Quorum[V]) mustReadFloorsAgain() bool { return q.HeedsFloors && q.op == guard.Write }

// doubtsValue reports whether a read's value may have been deleted. One replica can give
// it just before it gets the delete, and another answer just after the delete is purged.
//
// By then no owner has the value any more. So it is believed if the next round finds it again.
func (q *Quorum[V]) doubtsValue() bool {
	foundAgain := !q.doubted.IsZero() && !q.doubted.After(q.Stamp)
	mayHavePurgedIt := func(rep replica) bool {
		return rep.state == answered && q.Stamp.After(rep.stamp) && !rep.floor.Admits(q.Stamp)
	}
	return !q.isWrite && !foundAgain && slices.ContainsFunc(q.replicas, mayHavePurgedIt)
}

// readAgain forgets all that a read has found.
func (q *Quorum[V]) readAgain() []Send[V] {
	var nothing V
	q.doubted = q.Stamp
	q.Value, q.Stamp, q.highest = nothing, guard.Stamp{}, guard.Stamp{}
	q.begin()
	return q.ask()
}
