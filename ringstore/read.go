package ringstore

import (
	"context"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/ring"
)

// reading is what a ring's keys amount to. With neither field, there is no such ring.
type reading struct {
	snap   *Snapshot
	damage *Damage
}

// read reads afresh every ring whose live keys start with a prefix.
func (v *view) read(ctx context.Context, prefix string) (map[string]reading, error) {
	u, err := v.live(ctx, prefix)
	if err != nil {
		return nil, err
	}
	return u.readings(ctx, v.revision)
}

// live reads the live keys that start with a prefix, and builds no epoch yet.
func (v *view) live(ctx context.Context, prefix string) (*update, error) {
	u := v.s.newUpdate()
	u.afresh = true
	for kv, err := range v.keys(ctx, prefix, after(prefix), 64) {
		if err == nil {
			err = u.take(ctx, kv, false, v.revision)
		}
		if err != nil {
			return nil, err
		}
	}
	return u, nil
}

// readRing reads one ring afresh.
func (v *view) readRing(ctx context.Context, name string) (reading, error) {
	readings, err := v.read(ctx, liveKey(name, ""))
	return readings[name], err
}

// loadEpoch gives a draft that has only its live keys the epoch that its head names.
func (v *view) loadEpoch(ctx context.Context, name string, d *draft) error {
	r, err := v.replay(ctx, name, d.head.Epoch)
	if err != nil {
		return fmt.Errorf("epoch %d cannot be read from etcd keys %s and %s: %w", d.head.Epoch, v.s.prefix+checkpoints(name).prefix, v.s.prefix+deltas(name).prefix, err)
	}
	if r.Name() != name {
		return fmt.Errorf("etcd keys %s hold ring %s", v.s.prefix+checkpoints(name).prefix, r.Name())
	}
	d.setRing(r, deltaRecord(r, nil)) // only ever resumed from, never sent

	// Going on from an old head, or from no last change, would use numbers again.
	later, err := v.firstFrom(ctx, deltas(name), deltas(name).key(r.Epoch()+1))
	if err != nil {
		return err
	}
	if later != 0 {
		return fmt.Errorf("etcd key %s is at epoch %d, although there is an epoch %d", v.s.prefix+liveKey(name, headLeaf), r.Epoch(), later)
	}
	if d.lastAt != 0 {
		return nil
	}
	ended, err := v.firstFrom(ctx, endings(name), endings(name).prefix)
	if err == nil && (ended != 0 || len(d.Open) > 0) {
		return fmt.Errorf("etcd key %s is missing", v.s.prefix+liveKey(name, lastLeaf))
	}
	return err
}

// firstFrom returns the number of the first key of a series from one on, or zero.
func (v *view) firstFrom(ctx context.Context, of series, from string) (uint64, error) {
	found, err := v.get(ctx, from, v.s.until(of.end()), clientv3.WithLimit(1), clientv3.WithKeysOnly())
	if err != nil || len(found.Kvs) == 0 || !isNumber(string(found.Kvs[0].Key[len(v.s.prefix+of.prefix):])) {
		return 0, err
	}
	return of.number(found.Kvs[0].Key), nil
}

// checkHead requires that a head and the epoch that it names tell one story.
func (d *draft) checkHead(key string) error {
	if d.Ring.Epoch() != d.head.Epoch {
		return fmt.Errorf("etcd key %s is at epoch %d, and the deltas at %d", key, d.head.Epoch, d.Ring.Epoch())
	}
	if (d.Active == nil) != (d.Ring.Phase() == ring.Stable) {
		return fmt.Errorf("etcd key %s does not fit the phase %s of epoch %d", key, d.Ring.Phase(), d.Ring.Epoch())
	}
	return nil
}
