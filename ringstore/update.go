package ringstore

import (
	"cmp"
	"context"
	"errors"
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
	// failed says why the keys that were taken make no snapshot.
	failed error
}

func (s *Store) newUpdate() *update { return &update{s: s, drafts: map[string]*draft{}} }

// errReadAgain fails a draft whose ring can only be judged by all of its keys.
var errReadAgain = errors.New("the ring must be read afresh")

// take returns an error only if the whole update cannot go on. A key that is
// damaged fails its own ring's draft.
func (u *update) take(ctx context.Context, kv *mvccpb.KeyValue, deleted bool, revision int64) error {
	if string(kv.Key[len(u.s.prefix):]) == pulseKey && (deleted || len(kv.Value) > 0) {
		return errRestoring
	}
	if string(kv.Key[len(u.s.prefix):]) == formatKey {
		return errFormatChanged // every commit fails until the mirror is loaded again
	}
	a := u.s.parse(kv.Key)
	if !a.mirrored() || !u.afresh && u.changesNothing(a, kv, deleted) {
		return nil
	}
	d := u.draft(a.ring)
	if d.failed == nil {
		d.failed = u.takeKey(ctx, d, a, kv, deleted, revision)
	}
	if fromEtcd(d.failed) {
		return d.failed
	}
	return nil
}

// changesNothing reports whether the mirror already shows an event, or the event
// prunes a delta that a checkpoint has replaced.
func (u *update) changesNothing(a address, kv *mvccpb.KeyValue, deleted bool) bool {
	if kv.ModRevision <= u.s.mirror.ahead[a.ring] {
		return true
	}
	snap := u.s.Snapshot(a.ring)
	return a.area == logArea && deleted && snap != nil && deltas(a.ring).number(kv.Key) <= u.newestCheckpoint(a.ring, snap)
}

func (u *update) newestCheckpoint(name string, mirrored *Snapshot) uint64 {
	if d := u.drafts[name]; d != nil {
		return d.head.Checkpoint.Epoch
	}
	return mirrored.head.Checkpoint.Epoch
}

func (u *update) draft(name string) *draft {
	if d := u.drafts[name]; d != nil {
		return d
	}
	d := new(draft)
	u.drafts[name] = d
	if u.afresh {
		return d
	}
	snap, damage := u.s.Lookup(name)
	if snap != nil {
		d.Snapshot, d.tail = *snap, snap.Recent[len(snap.Recent)-1]
	}
	if damage != nil {
		d.failed = errReadAgain
	}
	return d
}

func (u *update) takeKey(ctx context.Context, d *draft, a address, kv *mvccpb.KeyValue, deleted bool, revision int64) (err error) {
	switch {
	case a.leaf == openLeaf:
		return u.takeOpen(ctx, d, kv, deleted, revision)
	case a.leaf == leaseLeaf || a.leaf == grantLeaf:
		return u.takeLease(ctx, d, kv, a, deleted, revision)
	case a.leaf == abortLeaf && deleted:
	case deleted:
		return errReadAgain // the ring is gone, or has lost a key
	case a.area == logArea:
		return u.takeDelta(ctx, d, kv, revision)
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
		return err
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
	id := series{}.number(kv.Key)
	i, found := d.open(id)
	if found {
		d.Open = slices.Delete(d.Open, i, i+1)
	}
	if deleted {
		return nil
	}
	c, _, err := decode[transition.Change](ctx, u.s.at(revision), kv)
	if err != nil {
		return err
	}
	if c.ID != id {
		return fmt.Errorf("etcd key %s holds change %d", kv.Key, c.ID)
	}
	d.Open = slices.Insert(d.Open, i, c)
	return nil
}

// readings finishes the drafts. A ring whose events make no snapshot is read
// afresh, and is damaged only if that makes none either.
func (u *update) readings(ctx context.Context, revision int64) (map[string]reading, error) {
	readings := make(map[string]reading, len(u.drafts))
	v := u.s.at(revision)
	for name, d := range u.drafts {
		snap, err := d.finish(ctx, v, name)
		switch {
		case err == nil:
			readings[name] = reading{snap: snap}
		case fromEtcd(err):
			return nil, err
		case u.afresh:
			readings[name] = reading{damage: &Damage{Ring: name, cause: err, revision: revision}}
		default:
			d.added = nil // its chain of records ends here
			readings[name], err = v.readRing(ctx, name)
			if err != nil {
				return nil, err
			}
		}
	}
	return readings, nil
}

func (d *draft) finish(ctx context.Context, v *view, name string) (*Snapshot, error) {
	if d.failed != nil {
		return nil, d.failed
	}
	headKey := v.s.prefix + liveKey(name, headLeaf)
	if d.headAt == 0 {
		return nil, fmt.Errorf("etcd key %s is missing", headKey)
	}
	if d.Ring == nil {
		if err := v.loadEpoch(ctx, name, d); err != nil {
			return nil, err
		}
	}
	if err := d.checkHead(headKey); err != nil {
		return nil, err
	}
	for id, by := range d.aborts {
		if i, found := d.open(id); found {
			d.Open[i].Abort = by
		}
	}
	snap := d.Snapshot
	snap.superseded = make(chan struct{})
	return &snap, nil
}

func (u *update) publish(ctx context.Context, revision int64) error {
	readings, err := u.readings(ctx, revision)
	if err != nil {
		return err
	}
	for _, d := range u.drafts {
		if d.added != nil {
			d.tail.Next = d.added
		}
	}
	u.s.show(readings, revision)
	if u.unsettledLeases {
		u.s.noteLeasesChanged()
	}
	return nil
}
