package ringstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/lease"
	"github.com/ringward/ringward/transition"
)

// update turns keys that were written or deleted into new snapshots.
type update struct {
	s      *Store
	drafts map[string]*draft
	// afresh says that the keys are all there are, and owe nothing to the mirror.
	afresh bool
	// unsettledLeases says that a lease has lost one of its two keys, or came with only one.
	unsettledLeases bool
}

// draft is a snapshot in the making. It copies what it shares with the last
// snapshot before it first changes it.
type draft struct {
	Snapshot
	ownsOpen, ownsLeases, ownsLeaseKeys bool
	aborts                              map[uint64]string
	// tail is the record that the last snapshot ended with, and added the first after it.
	tail, added *Record
}

func (s *Store) newUpdate() *update { return &update{s: s, drafts: map[string]*draft{}} }

func (u *update) take(ctx context.Context, kv *mvccpb.KeyValue, deleted bool, revision int64) (err error) {
	if string(kv.Key[len(u.s.prefix):]) == pulseKey && (deleted || len(kv.Value) > 0) {
		return errRestoring
	}
	a := u.s.parse(kv.Key)
	if a.leaf == "" || a.area == logArea && deleted {
		return nil
	}
	d := u.drafts[a.ring]
	if d == nil {
		d = new(draft)
		if snap := u.s.Snapshot(a.ring); snap != nil && !u.afresh {
			d.Snapshot, d.tail = *snap, snap.Recent[len(snap.Recent)-1]
		}
		u.drafts[a.ring] = d
	}
	switch {
	case a.area == logArea:
		return u.takeDelta(ctx, d, kv, revision)
	case a.leaf == headLeaf && deleted:
		*d = draft{}
	case a.leaf == openLeaf:
		return u.takeOpen(ctx, d, kv, deleted, revision)
	case a.leaf == leaseLeaf || a.leaf == grantLeaf:
		return u.takeLease(ctx, d, kv, a, deleted, revision)
	case deleted:
	case a.leaf == headLeaf:
		d.head, _, err = decode[head](ctx, u.s.at(revision), kv)
		d.Head, d.created, d.headAt = d.head.Head, kv.CreateRevision, kv.ModRevision
	case a.leaf == lastLeaf:
		d.LastChange, _, err = decode[uint64](ctx, u.s.at(revision), kv)
		d.lastAt = kv.ModRevision
	case a.leaf == departLeaf:
		d.Departed, _, err = decode[[]transition.Departure](ctx, u.s.at(revision), kv)
	case a.leaf == abortLeaf:
		if d.aborts == nil {
			d.aborts = map[uint64]string{}
		}
		d.aborts[aborts(a.ring).number(kv.Key)], _, err = decode[string](ctx, u.s.at(revision), kv)
	}
	return err
}

func (u *update) takeDelta(ctx context.Context, d *draft, kv *mvccpb.KeyValue, revision int64) error {
	if d.Ring == nil {
		return nil // the ring is new to the mirror, and will be read whole
	}
	delta, data, err := decode[ring.Delta](ctx, u.s.at(revision), kv)
	if err != nil {
		return err
	}
	next, err := d.Ring.Apply(&delta)
	if err != nil {
		return fmt.Errorf("ring %s: %w", d.Ring.Name(), err)
	}
	record := deltaRecord(next, data)
	if d.added == nil {
		d.added = record
	} else {
		d.Recent[len(d.Recent)-1].Next = record
	}
	d.setRing(next, record)
	return nil
}

func (d *draft) setRing(r *ring.Ring, record *Record) {
	d.Ring, d.Index, d.Whole, d.Recent = r, lease.NewIndex(r), wholeRecord(r), withRecord(d.Recent, record)
}

// open returns where a change is or would be among the draft's own open changes.
func (d *draft) open(id uint64) (int, bool) {
	if !d.ownsOpen {
		d.Open, d.ownsOpen = slices.Clone(d.Open), true
	}
	return slices.BinarySearchFunc(d.Open, id, func(c transition.Change, id uint64) int { return cmp.Compare(c.ID, id) })
}

func (u *update) takeOpen(ctx context.Context, d *draft, kv *mvccpb.KeyValue, deleted bool, revision int64) error {
	i, found := d.open(series{}.number(kv.Key))
	if found {
		d.Open = slices.Delete(d.Open, i, i+1)
	}
	if deleted {
		return nil
	}
	c, _, err := decode[transition.Change](ctx, u.s.at(revision), kv)
	d.Open = slices.Insert(d.Open, i, c)
	return err
}

// snapshots finishes the drafts. A deleted ring's is nil.
func (u *update) snapshots(ctx context.Context, revision int64) (map[string]*Snapshot, error) {
	changed := make(map[string]*Snapshot, len(u.drafts))
	for name, d := range u.drafts {
		if d.headAt == 0 {
			changed[name] = nil
			continue
		}
		if d.Ring == nil {
			r, err := u.s.at(revision).replay(ctx, name, d.head.Epoch)
			if err != nil {
				return nil, fmt.Errorf("ring %s: %w", name, err)
			}
			d.setRing(r, deltaRecord(r, nil)) // only ever resumed from, never sent
		}
		if d.Ring.Epoch() != d.head.Epoch {
			return nil, fmt.Errorf("ring %s: its head is at epoch %d, and its deltas at %d", name, d.head.Epoch, d.Ring.Epoch())
		}
		for id, by := range d.aborts {
			if i, found := d.open(id); found {
				d.Open[i].Abort = by
			}
		}
		snap := d.Snapshot
		snap.superseded = make(chan struct{})
		changed[name] = &snap
	}
	return changed, nil
}

func (u *update) publish(ctx context.Context, revision int64) error {
	changed, err := u.snapshots(ctx, revision)
	if err != nil {
		return err
	}
	for _, d := range u.drafts {
		if d.added != nil {
			d.tail.Next = d.added
		}
	}
	u.s.mirror.publish(changed, revision)
	if u.unsettledLeases {
		u.s.noteLeasesChanged()
	}
	return nil
}
