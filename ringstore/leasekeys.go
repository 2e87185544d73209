package ringstore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/ring/lease"
)

// leaseKeys is what the mirror knows of the two keys of a node's lease.
type leaseKeys struct {
	// timer is the etcd lease of the lease key, or none if that key is absent.
	timer clientv3.LeaseID
	// grantedAt is the revision at which the grant key was written, or zero if it
	// is absent, and granted is the id of the lease that it names.
	grantedAt, granted int64
	// noticed is when the mirror first had the grant key without the lease key.
	noticed time.Time
	// renewed is nil if the mirror has never had the lease key.
	renewed *lastRenewal
}

// lastRenewal is when this coordinator last began to restart a timer, or else
// when it first saw the timer. All snapshots with that timer share it.
type lastRenewal struct {
	mu sync.Mutex
	at time.Time
}

func (r *lastRenewal) note() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.at = time.Now()
}

func (r *lastRenewal) time() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.at
}

// decodeLease reads either key. A first write cannot know its own revision, and
// the first version of Ringward stored no id, so those are then the key's.
func decodeLease(ctx context.Context, v *view, kv *mvccpb.KeyValue) (lease.Lease, error) {
	l, _, err := decode[lease.Lease](ctx, v, kv)
	l.ID, l.Revision = cmp.Or(l.ID, kv.Lease), cmp.Or(l.Revision, kv.CreateRevision)
	return l, err
}

// takeLease takes a lease key or a grant key that was written or deleted.
func (u *update) takeLease(ctx context.Context, d *draft, kv *mvccpb.KeyValue, a address, deleted bool, revision int64) error {
	node, err := url.PathUnescape(a.rest)
	if err != nil {
		return fmt.Errorf("etcd key %s is damaged: %w", kv.Key, err)
	}
	var stored lease.Lease
	if !deleted {
		stored, err = decodeLease(ctx, u.s.at(revision), kv)
		if err != nil {
			return err
		}
	}
	l, keys := d.Leases[node], d.leaseKeys[node]
	switch timer := clientv3.LeaseID(kv.Lease); {
	case a.leaf == grantLeaf && deleted:
		keys.grantedAt, keys.granted = 0, 0
	case a.leaf == grantLeaf:
		keys.grantedAt, keys.granted = kv.ModRevision, stored.ID
		if keys.timer == clientv3.NoLease {
			l, keys.noticed = stored, time.Now()
		}
	case deleted, timer == clientv3.NoLease && keys.timer != clientv3.NoLease:
		keys.timer, keys.noticed = clientv3.NoLease, time.Now()
	case timer == keys.timer:
		l = stored
	default:
		l, keys.timer, keys.renewed = stored, timer, u.s.lastRenewal(a.ring, node, timer)
	}
	l.Lapsed = keys.timer == clientv3.NoLease
	if a.leaf == leaseLeaf && (l.Lapsed || keys.granted != l.ID) {
		u.unsettledLeases = true
	}
	d.setLease(node, l, keys)
	return nil
}

// lastRenewal returns the one for a timer. A mirror that is read afresh keeps
// those that it had, since renewals under way still write to them.
func (s *Store) lastRenewal(ring, node string, timer clientv3.LeaseID) *lastRenewal {
	if snap := s.Snapshot(ring); snap != nil && snap.leaseKeys[node].timer == timer {
		return snap.leaseKeys[node].renewed
	}
	return &lastRenewal{at: time.Now()}
}

// setLease forgets a lease that has neither key.
func (d *draft) setLease(node string, l lease.Lease, keys leaseKeys) {
	if !d.ownsLeases {
		d.Leases, d.ownsLeases = cloneOrMake(d.Leases), true
	}
	d.Leases[node] = l
	if keys == d.leaseKeys[node] && !l.Lapsed {
		return // only the report has changed
	}
	if !d.ownsLeaseKeys {
		d.leaseKeys, d.ownsLeaseKeys = cloneOrMake(d.leaseKeys), true
	}
	d.leaseKeys[node] = keys
	if l.Lapsed && keys.grantedAt == 0 {
		delete(d.Leases, node)
		delete(d.leaseKeys, node)
	}
}

func cloneOrMake[V lease.Lease | leaseKeys](byNode map[string]V) map[string]V {
	if byNode == nil {
		return map[string]V{}
	}
	return maps.Clone(byNode)
}
