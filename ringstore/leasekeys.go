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
	// timer is the lease key's, or NoLease if that key is absent.
	timer clientv3.LeaseID
	// grantRevision is when the grant key was written, or zero if it is absent.
	grantRevision int64
	// grantedID is the id of the lease that the grant key names.
	grantedID int64
	// lapseNoticed is when the mirror first had the grant key without the lease key.
	lapseNoticed time.Time
	// renewed is nil if the mirror has never had the lease key.
	renewed *lastRenewal
}

func (k leaseKeys) hasTimer() bool { return k.timer != clientv3.NoLease }

// lastRenewal is when this coordinator last began to restart a timer, or else
// when it first saw the timer. All snapshots with that timer share it.
type lastRenewal struct {
	mu sync.Mutex
	at time.Time
}

func (r *lastRenewal) setToNow() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.at = time.Now()
}

func (r *lastRenewal) time() time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.at
}

// lastRenewalOf returns the one for a timer. A ring that is read from scratch keeps
// those that it had, since renewals under way still write to them.
func (s *Store) lastRenewalOf(ring, node string, timer clientv3.LeaseID) *lastRenewal {
	if snap := s.Snapshot(ring); snap != nil && snap.leaseKeys[node].timer == timer {
		return snap.leaseKeys[node].renewed
	}
	return &lastRenewal{at: time.Now()}
}

// decodeLease reads either key.
func decodeLease(ctx context.Context, r *reader, kv *mvccpb.KeyValue) (lease.Lease, error) {
	l, err := decode[lease.Lease](ctx, r, kv)
	l.ID = cmp.Or(l.ID, kv.Lease)                      // the first version of Ringward stored no id
	l.Revision = cmp.Or(l.Revision, kv.CreateRevision) // a grant cannot know its own revision
	return l, err
}

// takeLease applies an event of a lease key or a grant key.
func (b *snapshotBuilder) takeLease(ctx context.Context, r *reader, e keyEvent) error {
	node, err := url.PathUnescape(e.key.rest)
	if err != nil {
		return fmt.Errorf("etcd key %s is damaged: %w", e.kv.Key, err)
	}
	var stored lease.Lease
	if !e.deleted {
		stored, err = decodeLease(ctx, r, e.kv)
		if err != nil {
			return err
		}
	}

	l, keys := b.Leases[node], b.leaseKeys[node]
	timer := clientv3.LeaseID(e.kv.Lease)
	// Writing a lease key by hand detaches it from its timer.
	detached := keys.hasTimer() && timer == clientv3.NoLease
	switch {
	case e.key.leaf == grantLeaf && e.deleted:
		keys.grantRevision = 0
		keys.grantedID = 0
	case e.key.leaf == grantLeaf:
		keys.grantRevision = e.kv.ModRevision
		keys.grantedID = stored.ID
		if !keys.hasTimer() { // otherwise the lease key says more, since it has the report
			l = stored
			keys.lapseNoticed = time.Now()
		}
	case e.deleted || detached:
		keys.timer = clientv3.NoLease
		keys.lapseNoticed = time.Now()
	case timer == keys.timer: // a new report
		l = stored
	default: // a lease that was granted or reinstated
		l = stored
		keys.timer = timer
		keys.renewed = r.s.lastRenewalOf(b.name, node, timer)
	}
	l.Lapsed = !keys.hasTimer()

	// A transaction writes the grant key first, so both are known at the lease key's event.
	if e.key.leaf == leaseLeaf && (l.Lapsed || keys.grantedID != l.ID) {
		b.leaseLacksKey = true
	}
	b.setLease(node, l, keys)
	return nil
}

// setLease forgets a lease that has neither key.
func (b *snapshotBuilder) setLease(node string, l lease.Lease, keys leaseKeys) {
	if !b.copiedLeases {
		b.Leases = cloneOrMake(b.Leases)
		b.copiedLeases = true
	}
	b.Leases[node] = l
	if keys == b.leaseKeys[node] && !l.Lapsed {
		return // only the report has changed
	}
	if !b.copiedLeaseKeys {
		b.leaseKeys = cloneOrMake(b.leaseKeys)
		b.copiedLeaseKeys = true
	}
	b.leaseKeys[node] = keys
	if l.Lapsed && keys.grantRevision == 0 {
		delete(b.Leases, node)
		delete(b.leaseKeys, node)
	}
}

func cloneOrMake[V lease.Lease | leaseKeys](byNode map[string]V) map[string]V {
	if byNode == nil {
		return map[string]V{}
	}
	return maps.Clone(byNode)
}
