package coordinator

import (
	"context"

	"github.com/ringward/ringward/coordinator/workqueue"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/transition"
)

// largeSize is the ranges times replicas above which work is large. Placing this
// many takes up to 30 MB. A default ring stays below it with up to four replicas.
const largeSize = 1 << 16

// longDuties is the number of ranges and spans above which a node's duties wait for room.
const longDuties = 1 << 14

// About how many bytes a result holds for each of its parts.
const (
	bytesPerNode    = 256
	bytesPerToken   = 8
	bytesPerRange   = 128
	bytesPerReplica = 48
	bytesPerRecord  = 1024 // a change, a line of history or a tenure
)

// Limiter returns the queues in which all costly work waits.
func (c *Coordinator) Limiter() *workqueue.Limiter { return c.limiter }

func hasManyRanges(r *ring.Ring) bool { return r.NumRanges()*r.Settings().Replicas > largeSize }

// isLarge reports whether planning a batch is large work. A rollback reads a
// past epoch, whose size is not known until it has been read.
func isLarge(s *transition.State, batch change.Batch) bool {
	return batch.Rollback != 0 || s.Size(batch) > largeSize
}

// backupTurn waits for a turn to build a ring for a backup, which has begun and cannot be refused.
func (c *Coordinator) backupTurn(ctx context.Context, name string) (done func(), err error) {
	snap := c.store.Snapshot(name)
	turn, err := c.limiter.Enter(ctx, workqueue.Job{Large: snap == nil || hasManyRanges(snap.Ring), NeverRefused: true})
	if err != nil {
		return nil, err
	}
	return turn.Release, nil
}

func nodeBytes(r *ring.Ring) (bytes int64) {
	for _, n := range r.Nodes() {
		bytes += bytesPerNode + bytesPerToken*int64(len(n.Tokens))
	}
	return bytes
}

func ringBytes(r *ring.Ring) int64 {
	return nodeBytes(r) + int64(r.NumRanges())*int64(bytesPerRange+bytesPerReplica*r.Settings().Replicas)
}

func planBytes(plan change.Plan) int64 {
	return int64(len(plan.Nodes)*bytesPerNode + len(plan.AtRisk)*bytesPerRange)
}

func entryBytes(entry change.Entry) int64 {
	const bytesPerString = 16
	bytes := bytesPerRecord
	for _, id := range entry.Nodes {
		bytes += len(id) + bytesPerString
	}
	for _, cause := range entry.Changes {
		bytes += len(cause.Summary) + len(cause.Reason)
	}
	return int64(bytes)
}
