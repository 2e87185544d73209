package ringstore

import (
	"context"
	"fmt"
	"slices"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

// snapshotBuilder makes one ring's next snapshot from key events.
type snapshotBuilder struct {
	Snapshot
	name string
	// The last snapshot is never modified, so what the builder shares with it is
	// copied before its first change. These say what has been.
	copiedOpen, copiedLeases, copiedLeaseKeys bool
	// abortedBy is by change id. It is applied last, since an abort key sorts before its change's.
	abortedBy map[uint64]string
	// These two records are linked only when the snapshot is published.
	lastOldRecord, firstNewRecord *Record
	// leaseLacksKey says that a lease has lost one of its two keys, or came with only one.
	leaseLacksKey bool
	// err says why the events make no snapshot.
	err error
}

// take applies an event of a key that the mirror follows.
func (b *snapshotBuilder) take(ctx context.Context, r *reader, e keyEvent) error {
	if e.key.leaf != openLeaf && e.key.leaf != lastChangeLeaf {
		b.joinsOnly = nil
	}
	switch e.key.leaf {
	case openLeaf:
		return b.takeOpenChange(ctx, r, e)
	case abortLeaf:
		return b.takeAbort(ctx, r, e)
	case leaseLeaf, grantLeaf:
		return b.takeLease(ctx, r, e)
	}
	if e.deleted {
		return errReadFromScratch // the ring is gone, or has lost a key
	}
	if e.key.area == logArea {
		return b.takeDelta(ctx, r, e)
	}
	var err error
	switch e.key.leaf {
	case headLeaf:
		b.head, err = decode[head](ctx, r, e.kv)
		b.Head = b.head.Head
		b.createRevision = e.kv.CreateRevision
		b.headRevision = e.kv.ModRevision
	case lastChangeLeaf:
		b.LastChange, err = decode[uint64](ctx, r, e.kv)
		b.lastChangeRevision = e.kv.ModRevision
	case repairLeaf:
		b.LastRepair, err = decode[change.Repair](ctx, r, e.kv)
		b.repairRevision = e.kv.ModRevision
	case departedLeaf:
		b.Departed, err = decode[[]transition.Departure](ctx, r, e.kv)
	}
	return err
}

func (b *snapshotBuilder) takeDelta(ctx context.Context, r *reader, e keyEvent) error {
	if b.Ring == nil {
		return nil // the ring is new to the mirror, and finish reads its epoch whole
	}
	delta, data, err := decodeWithJSON[ring.Delta](ctx, r, e.kv)
	if err != nil {
		return err
	}
	next, err := b.Ring.Apply(&delta)
	if err != nil {
		return err
	}
	record := deltaRecord(next, data)
	if b.firstNewRecord == nil {
		b.firstNewRecord = record
	} else {
		b.newestRecord().Next = record
	}
	b.setRing(next, record)
	return nil
}

func (b *snapshotBuilder) setRing(r *ring.Ring, record *Record) {
	b.Ring = r
	b.Index = lease.NewIndex(r)
	b.Whole = wholeRecord(r)
	b.Recent = appendRecent(b.Recent, record)
}

func (b *snapshotBuilder) takeOpenChange(ctx context.Context, r *reader, e keyEvent) error {
	id := openChanges(b.name).number(e.kv.Key)
	i, found := b.FindOpen(id)
	if found {
		b.Open = slices.Delete(b.openToEdit(), i, i+1)
	}
	if e.deleted {
		return nil
	}
	c, err := decode[transition.Change](ctx, r, e.kv)
	if err != nil {
		return err
	}
	if c.ID != id {
		return fmt.Errorf("etcd key %s holds change %d", e.kv.Key, c.ID)
	}
	if i < len(b.Open) || b.copiedOpen {
		b.Open = slices.Insert(b.openToEdit(), i, c)
		return nil
	}
	b.AddOpen(c)
	if c.Batch.IfEpoch != 0 || len(c.Batch.Update) > 0 || !transition.OnlyDescribesNodes(&c.Batch) {
		b.joinsOnly = nil
	}
	return nil
}

func (b *snapshotBuilder) takeAbort(ctx context.Context, r *reader, e keyEvent) error {
	if e.deleted {
		return nil // together with its change
	}
	by, err := decode[string](ctx, r, e.kv)
	if err != nil {
		return err
	}
	if b.abortedBy == nil {
		b.abortedBy = map[uint64]string{}
	}
	b.abortedBy[aborts(b.name).number(e.kv.Key)] = by
	return nil
}

// openToEdit returns Open, which may then be modified.
func (b *snapshotBuilder) openToEdit() []transition.Change {
	if !b.copiedOpen {
		b.CopyOpen()
		b.copiedOpen = true
	}
	return b.Open
}

// finish returns the snapshot, or says which key is at fault.
func (b *snapshotBuilder) finish(ctx context.Context, r *reader) (*Snapshot, error) {
	if b.err != nil {
		return nil, b.err
	}
	headKey := r.s.prefix + liveKey(b.name, headLeaf)
	if b.headRevision == 0 {
		return nil, fmt.Errorf("etcd key %s is missing", headKey)
	}
	if b.Ring == nil {
		if err := b.loadEpoch(ctx, r); err != nil {
			return nil, err
		}
	}
	if err := b.checkHeadFitsEpoch(headKey); err != nil {
		return nil, err
	}
	for id, by := range b.abortedBy {
		i, found := b.FindOpen(id)
		if found {
			b.openToEdit()[i].Abort = by
		}
	}
	if b.joinsOnly == nil || b.copiedOpen {
		b.joinsOnly = new(byte)
	}
	snap := b.Snapshot
	snap.superseded = make(chan struct{})
	return &snap, nil
}

func (b *snapshotBuilder) checkHeadFitsEpoch(headKey string) error {
	if b.Ring.Epoch() != b.head.Epoch {
		return fmt.Errorf("etcd key %s is at epoch %d, and the deltas at %d", headKey, b.head.Epoch, b.Ring.Epoch())
	}
	headInTransition, epochInTransition := b.Active != nil, b.Ring.Phase() != ring.Stable
	if headInTransition != epochInTransition {
		return fmt.Errorf("etcd key %s does not fit the phase %s of epoch %d", headKey, b.Ring.Phase(), b.Ring.Epoch())
	}
	return nil
}
