package ringstore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
	"github.com/ringward/ringward/ring/change"
)

// Tenures returns the nodes that reads of a hash have gone to, newest first, from the oldest
// epoch that is kept up to newest. It holds one page of deltas at a time, and needs no index.
func (s *Store) Tenures(ctx context.Context, name string, newest, hash uint64) ([]change.Tenure, error) {
	s.longReads.Add(1)
	defer s.longReads.Add(-1)
	r := s.newReader()
	found, err := r.get(ctx, checkpoints(name).prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil || len(found.Kvs) == 0 {
		return []change.Tenure{}, err
	}
	oldest := checkpoints(name).number(found.Kvs[len(found.Kvs)-1].Key)
	if oldest > newest {
		return []change.Tenure{}, nil
	}

	t := tenureTracker{hash: hash, tenures: []change.Tenure{}}
	follow := func(of series, from, end string) error {
		for kv, err := range r.keys(ctx, from, end, usualFirstPage) {
			if err := cmp.Or(err, refusal.Unavailable.Wrap(ctx.Err())); err != nil {
				return err
			}
			if err := t.read(ctx, r, kv, of.number(kv.Key)); err != nil {
				return err
			}
		}
		return nil
	}
	checkpoint := checkpoints(name).key(oldest)
	if err := follow(checkpoints(name), checkpoint, keyAfter(checkpoint)); err != nil {
		return nil, err
	}
	if len(t.tenures) > 0 {
		t.tenures[0].AtLeast = oldest > 1
	}
	if err := follow(deltas(name), deltas(name).key(oldest+1), deltas(name).key(newest+1)); err != nil {
		return nil, err
	}
	slices.Reverse(t.tenures)
	return t.tenures, nil
}

// tenureTracker follows one hash through a ring's deltas. Decoding them would take twenty
// times as long as reading them, so it looks into their JSON for the little that it needs.
type tenureTracker struct {
	hash    uint64
	finder  ring.RangeFinder
	tenures []change.Tenure
	// epoch and phase are those of the last delta. moving says that the hash's range is in cutover.
	epoch  uint64
	phase  ring.Phase
	moving bool
}

// Neither of these can be part of a JSON string, where quotes are escaped. The ranges are a delta's last field.
var (
	phaseField  = []byte(`"phase":"`)
	rangesField = []byte(`,"ranges":"`)
)

func (t *tenureTracker) read(ctx context.Context, r *reader, kv *mvccpb.KeyValue, epoch uint64) error {
	data, err := r.value(ctx, kv)
	if err != nil {
		return err
	}
	if err := t.take(data, epoch); err != nil {
		return r.undecodable(kv, err)
	}
	return nil
}

func (t *tenureTracker) take(data []byte, epoch uint64) error {
	_, rest, hasPhase := bytes.Cut(data, phaseField)
	phaseText, _, _ := bytes.Cut(rest, []byte(`"`))
	if !hasPhase || !bytes.HasSuffix(data, []byte("}")) {
		return errors.New("it is no delta")
	}
	phase := ring.Phase(phaseText)
	mayMatter := t.mayChangeReaders(epoch, phase)
	t.epoch, t.phase = epoch, phase
	if !mayMatter {
		return nil
	}
	header, packed, hasRanges := bytes.Cut(data, rangesField)
	if !hasRanges {
		return nil
	}
	rg, found, err := t.finder.Find(bytes.TrimSuffix(packed, []byte(`"}`)), t.hash)
	if err != nil || !found {
		return err
	}
	t.moving = rg.Moving
	var last []string
	if len(t.tenures) > 0 {
		last = t.tenures[len(t.tenures)-1].Owners
	}
	if slices.Equal(rg.Readers(phase), last) {
		return nil
	}
	var delta ring.Delta
	if err := json.Unmarshal(slices.Concat(header, []byte("}")), &delta); err != nil {
		return err
	}
	t.tenures = append(t.tenures, change.Tenure{Owners: append([]string{}, rg.Readers(phase)...), Epoch: epoch, Since: delta.Time})
	return nil
}

// mayChangeReaders is false for three in four of a transition's epochs. Reads go to the old
// owners until cutover, and the epoch that ends it gives no other range new owners.
func (t *tenureTracker) mayChangeReaders(epoch uint64, phase ring.Phase) bool {
	isFirstOrRestored := t.epoch == 0 || epoch != t.epoch+1
	switch {
	case isFirstOrRestored:
		return true
	case t.phase == ring.Cutover && phase == ring.Stable:
		return t.moving
	}
	return phase != ring.Announce && phase != ring.Transfer
}
