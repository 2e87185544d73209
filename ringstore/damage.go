package ringstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/internal/refusal"
)

// Damage stands in the mirror for a ring whose keys cannot be read. It is the
// error that the ring's calls get. Its kind is Unavailable and not NotFound, so
// that clients and nodes keep the ring that they have, and ask again.
type Damage struct {
	Ring  string
	cause error
	// revision is the one at which the keys were read.
	revision int64
}

func (d *Damage) Error() string {
	return fmt.Sprintf("ring %s is damaged and has stopped: %v. Mend that in etcd, restore a backup, or delete the ring with 'ringward ring delete %[1]s --force'", d.Ring, d.cause)
}

func (d *Damage) Unwrap() error { return refusal.Unavailable }

// sameAs reports whether both are nil, or both have one cause.
func (d *Damage) sameAs(other *Damage) bool {
	if d == nil || other == nil {
		return d == other
	}
	return d.cause.Error() == other.cause.Error()
}

// fromEtcd tells a read that failed from one that gave something wrong.
func fromEtcd(err error) bool {
	return errors.Is(err, refusal.Unavailable) || errors.Is(err, refusal.Full)
}

// DeleteDamaged removes a damaged ring with its history. It returns ErrStale if
// the ring's head has been written since the damage was seen.
func (s *Store) DeleteDamaged(ctx context.Context, damage *Damage) error {
	name := damage.Ring
	t := s.begin(name).when(clientv3.Compare(clientv3.ModRevision(s.prefix+liveKey(name, headLeaf)), "<", damage.revision+1))
	t.deleteRing()
	// The ring may be exclusive, with owners that are still at work.
	longest, err := s.longestLease(ctx, name)
	if err == nil && longest > 0 {
		_, err = t.markDeletedFor(ctx, longest)
	}
	if err != nil {
		return err
	}
	return t.applyDeletes(ctx)
}

// longestLease returns the longest ttl among a ring's leases that can be decoded.
// Each lease has two keys, so one that is damaged hides none.
func (s *Store) longestLease(ctx context.Context, name string) (longest time.Duration, err error) {
	v := s.at(0)
	for _, prefix := range []string{leaseKey(name, ""), grantKey(name, "")} {
		for kv, err := range v.keys(ctx, prefix, after(prefix), 64) {
			if err != nil {
				return 0, err
			}
			l, err := decodeLease(ctx, v, kv)
			if fromEtcd(err) {
				return 0, err
			}
			longest = max(longest, time.Duration(l.TTL))
		}
	}
	return longest, nil
}
