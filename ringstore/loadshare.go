package ringstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ringward/ringward/internal/refusal"
	"github.com/ringward/ringward/ring"
)

// A report is shared as load/UID/REPORTER, under an etcd lease of its own. One
// that says nothing new only renews that lease, which adds nothing to etcd's
// history. The mirror does not watch these keys.
const loadArea = "load/"

// maxLoadHistory is how many bytes of reports a coordinator may have written
// that etcd has not compacted.
const maxLoadHistory = 64 << 20

func loadPrefix(uid string) string { return loadArea + uid + "/" }

func (l *Loads) share(ctx context.Context, r *ring.Ring, e entry) error {
	uid := r.UID()
	if err := l.refresh(ctx, uid, false); err != nil {
		return err
	}
	found, err := l.s.get(ctx, loadPrefix(uid)+e.Reporter)
	if err == nil {
		err = l.cache(uid, found.Kvs)
	}
	if err != nil {
		return err
	}
	l.mu.Lock()
	last := l.ledger(uid).entries[e.Reporter]
	keep, err := l.admits(uid, e.LoadReport)
	l.mu.Unlock()
	if !keep {
		return err
	}
	var held int64
	if len(found.Kvs) > 0 && last.LoadReport != nil {
		if held = found.Kvs[0].Lease; !e.Differs(last.LoadReport, r) {
			if err := l.s.keepAlive(ctx, held); !errors.Is(err, ErrLeaseEnded) {
				return err
			}
		}
	}
	return l.write(ctx, uid, e, held)
}

// write stores a report under the lease that is held, if that still lasts. A
// report that cannot be stored renews nothing, so the outdated one expires.
func (l *Loads) write(ctx context.Context, uid string, e entry, held int64) error {
	value, err := json.Marshal(e.storedLoad)
	if err != nil {
		return err
	}
	const overhead = 512 // the key, twice with its deletion, and etcd's own
	if err := l.afford(ctx, len(value)+overhead); err != nil {
		return err
	}
	lease := clientv3.LeaseID(held)
	if held == 0 || l.s.keepAlive(ctx, held) != nil {
		if lease, err = l.s.grant(ctx, l.life()); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stored, err := l.s.etcd.Put(ctx, l.s.prefix+loadPrefix(uid)+e.Reporter, string(value), clientv3.WithLease(lease))
	if err != nil {
		return explain(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	e.revision = stored.Header.Revision
	l.history.add(len(value)+overhead, e.revision)
	l.set(uid, e)
	return nil
}

// refresh makes a ledger what etcd holds. It fetches only the reports that it lacks.
func (l *Loads) refresh(ctx context.Context, uid string, force bool) error {
	l.mu.Lock()
	now, g := time.Now(), l.ledger(uid)
	if !force && now.Sub(g.read) < l.period {
		l.mu.Unlock()
		return nil
	}
	g.read = now
	l.mu.Unlock()

	prefix := loadPrefix(uid)
	listed, err := l.s.get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return err
	}
	oldest := l.reconcile(uid, listed)
	if oldest == 0 {
		return nil
	}
	found, err := l.s.get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithMinModRev(oldest))
	if err != nil {
		return err
	}
	return l.cache(uid, found.Kvs)
}

// reconcile keeps the entries that are listed, and returns the oldest revision
// that the ledger lacks, or zero.
func (l *Loads) reconcile(uid string, listed *clientv3.GetResponse) (oldest int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	g, present := l.ledger(uid), make(map[string]bool, len(listed.Kvs))
	for _, kv := range listed.Kvs {
		reporter := string(kv.Key[len(l.s.prefix+loadPrefix(uid)):])
		present[reporter] = true
		if e := g.entries[reporter]; e.revision == kv.ModRevision {
			l.set(uid, e)
		} else if oldest == 0 || kv.ModRevision < oldest {
			oldest = kv.ModRevision
		}
	}
	for reporter, e := range g.entries {
		if !present[reporter] && e.revision <= listed.Header.Revision {
			l.drop(uid, reporter)
		}
	}
	return oldest
}

// cache takes in what was read.
func (l *Loads) cache(uid string, kvs []*mvccpb.KeyValue) error {
	for _, kv := range kvs {
		e := entry{revision: kv.ModRevision}
		if err := json.Unmarshal(kv.Value, &e.storedLoad); err != nil || e.LoadReport == nil {
			return errors.Join(fmt.Errorf("etcd key %q is damaged", kv.Key), err)
		}
		l.mu.Lock()
		l.set(uid, e)
		l.mu.Unlock()
	}
	return nil
}

// history is what this coordinator's reports take in etcd until it is
// compacted, in batches from the oldest.
type history struct {
	limit, bytes int
	batches      []batch
}

type batch struct {
	bytes int
	last  int64 // revision
}

func (h *history) add(bytes int, revision int64) {
	if n := len(h.batches); n == 0 || h.batches[n-1].bytes >= h.limit/64 {
		h.batches = append(h.batches, batch{})
	}
	newest := &h.batches[len(h.batches)-1]
	newest.bytes, newest.last, h.bytes = newest.bytes+bytes, max(newest.last, revision), h.bytes+bytes
}

// afford refuses a write that would pass the limit, after taking off what etcd has compacted.
func (l *Loads) afford(ctx context.Context, bytes int) error {
	for h := &l.history; ; {
		l.mu.Lock()
		if h.bytes+bytes <= h.limit || len(h.batches) == 0 {
			l.mu.Unlock()
			return nil
		}
		oldest := h.batches[0]
		l.mu.Unlock()
		switch _, err := l.s.get(ctx, formatKey, clientv3.WithRev(oldest.last)); {
		case err == nil:
			return refusal.Limit.Errorf("load reports have filled the %d MiB that they may take of etcd's history: "+
				"compact etcd, best with its --auto-compaction-retention=1h", h.limit>>20)
		case !errors.Is(err, rpctypes.ErrCompacted) && !errors.Is(err, rpctypes.ErrFutureRev):
			return err
		}
		l.mu.Lock()
		if len(h.batches) > 0 && h.batches[0] == oldest {
			h.batches, h.bytes = h.batches[1:], h.bytes-oldest.bytes
		}
		l.mu.Unlock()
	}
}
